#include "app/commands/ab/analysis/comparison.h"

#include <doctest/doctest.h>

#include <random>

namespace tarn::ab {
namespace {

// A machine whose speed drifts from round to round, with 3% of noise, and a stall in one sample of twenty.
Comparison simulate(std::mt19937& random, const std::vector<double>& costs, int rounds) {
  Comparison comparison;
  for (size_t i = 0; i < costs.size(); ++i)
    comparison.arms.push_back({.allocator = std::string(1, static_cast<char>('A' + i)), .hashes = {7}});
  for (int round = 0; round < rounds; ++round) {
    const double drift = std::lognormal_distribution(0.0, 0.2)(random);
    for (size_t i = 0; i < costs.size(); ++i) {
      const double stall = random() % 20 == 0 ? 1.5 : 1;
      comparison.arms[i].seconds.push_back(costs[i] * drift * stall * std::lognormal_distribution(0.0, 0.03)(random));
      comparison.arms[i].counts.push_back({{"page_faults", costs[i] > 1 ? 90000 : 100}, {"upstream_calls", 5}});
    }
  }
  comparison.judge();
  return comparison;
}

}  // namespace

TEST_CASE("equal arms all tie about 19 times in 20, however many arms and rounds there are") {
  std::mt19937 random(1);
  for (const size_t arms : {2, 7}) {
    for (const int rounds : {1, 3, 8, 30}) {
      int alarms = 0;
      for (int trial = 0; trial < 400; ++trial) {
        const Comparison comparison = simulate(random, std::vector<double>(arms, 1), rounds);
        if (comparison.conclusion().find("no measurable difference") == std::string::npos) ++alarms;
      }
      CHECK_MESSAGE(alarms <= 32, arms, " arms, ", rounds, " rounds");
    }
  }
}

TEST_CASE("a cost of a tenth is found, whichever arm has it") {
  std::mt19937 random(2);
  int found = 0;
  for (int trial = 0; trial < 100; ++trial) {
    if (simulate(random, {1, 1.1}, 20).arms[1].verdict == "slower") ++found;
    if (simulate(random, {1.1, 1}, 20).arms[1].verdict == "faster") ++found;
  }
  CHECK(found >= 190);
}

TEST_CASE("the conclusion names the arm to use, and why") {
  std::mt19937 random(3);
  const std::string gain = simulate(random, {2, 1.5, 1}, 30).conclusion();
  CHECK(gain.starts_with("Use C: "));
  CHECK(gain.ends_with("less time than A, with 100 page faults against 90000."));
  CHECK(simulate(random, {1, 2}, 30).conclusion().starts_with("Use A: B takes"));
}

}  // namespace tarn::ab
