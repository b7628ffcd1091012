#include <doctest/doctest.h>

#include <random>

#include "app/commands/ab/analysis/recommendation.h"

namespace tarn::ab {
namespace {

struct SimulatedArm {
  double time = 1;
  double tail = 1;
  Index idle_mib = 100;
};

Comparison with_arms(size_t count) {
  Comparison comparison;
  for (size_t i = 0; i < count; ++i) {
    const std::string name(1, static_cast<char>('A' + i));
    comparison.arms.push_back({.name = name, .label = name, .hashes = {7}});
  }
  return comparison;
}

// A machine whose speed drifts from round to round, with 3% of noise, and a stall in one sample of twenty.
void add_round(std::mt19937& random, const std::vector<SimulatedArm>& costs, Comparison& comparison) {
  const double drift = std::lognormal_distribution(0.0, 0.2)(random);
  const auto noisy = [&](double cost) {
    return cost * drift * (random() % 20 == 0 ? 1.5 : 1) * std::lognormal_distribution(0.0, 0.03)(random);
  };
  for (size_t i = 0; i < costs.size(); ++i) {
    const Index idle_bytes = costs[i].idle_mib * kMiB + static_cast<Index>(random() % 16) * 4096;
    comparison.arms[i].samples.push_back(
        {.seconds = noisy(costs[i].time),
         .counts = {{"page_faults", costs[i].time > 1 ? 90000 : 100}, {"upstream_calls", 5}},
         .first_token_seconds = {noisy(1)},
         .token_seconds = {noisy(costs[i].tail)},
         .idle = Footprint{idle_bytes}});
  }
  ++comparison.rounds;
}

Comparison simulate(std::mt19937& random, const std::vector<SimulatedArm>& costs, int rounds) {
  Comparison comparison = with_arms(costs.size());
  while (comparison.rounds < rounds) add_round(random, costs, comparison);
  comparison.judge();
  return comparison;
}

Comparison simulate_until_precise(std::mt19937& random, const std::vector<SimulatedArm>& costs) {
  Comparison comparison = simulate(random, costs, 1);
  while (!comparison.is_precise()) {
    add_round(random, costs, comparison);
    comparison.judge();
  }
  return comparison;
}

std::string_view time_verdict(const Arm& arm) {
  return verdict_of(Metric::kTime, arm.difference(Metric::kTime).value_or(Difference()));
}

}  // namespace

TEST_CASE("equal arms have no winner about 19 times in 20, however many arms and rounds there are") {
  std::mt19937 random(1);
  for (const size_t arms : {2, 5}) {
    for (const int rounds : {5, 12}) {
      int alarms = 0;
      for (int trial = 0; trial < 200; ++trial)
        alarms += recommend(simulate(random, std::vector<SimulatedArm>(arms), rounds)).winner != nullptr ? 1 : 0;
      CHECK_MESSAGE(alarms <= 18, arms, " arms, ", rounds, " rounds");
    }
  }
}

TEST_CASE("sampling until the intervals are narrow finds no more false differences, and leaves no tie inconclusive") {
  std::mt19937 random(4);
  int alarms = 0;
  for (int trial = 0; trial < 60; ++trial) {
    const Comparison comparison = simulate_until_precise(random, {{}, {}});
    alarms += recommend(comparison).winner != nullptr ? 1 : 0;
    CHECK(!recommend(comparison).conclusion.starts_with("Inconclusive"));
  }
  CHECK(alarms <= 6);
  CHECK(simulate_until_precise(random, {{}, {.time = 3, .tail = 3}}).rounds <= 12);
}

TEST_CASE("a narrow tie in time does not hide a wide one in the tail") {
  std::mt19937 random(5);
  Comparison comparison = simulate(random, {{}, {}}, 10);
  comparison.arms[1].samples = comparison.arms[0].samples;
  for (size_t i = 0; i < 10; ++i) comparison.arms[1].samples[i].token_seconds[0] *= i % 2 == 0 ? 2 : 0.5;
  comparison.judge();
  const std::string conclusion = recommend(comparison).conclusion;
  CHECK(conclusion.starts_with("There is no measurable difference"));
  CHECK(conclusion.find("The p99 between tokens is inconclusive") != std::string::npos);
  CHECK(conclusion.find("first token") == std::string::npos);
}

TEST_CASE("a cost of a tenth is found, whichever arm has it") {
  std::mt19937 random(2);
  int found = 0;
  for (int trial = 0; trial < 100; ++trial) {
    if (time_verdict(simulate(random, {{}, {.time = 1.1}}, 20).arms[1]) == "slower") ++found;
    if (time_verdict(simulate(random, {{.time = 1.1}, {}}, 20).arms[1]) == "faster") ++found;
  }
  CHECK(found >= 190);
}

TEST_CASE("the conclusion names the arm to use, why, and at what cost") {
  std::mt19937 random(3);
  const auto conclusion = [&](const std::vector<SimulatedArm>& costs, int rounds = 30) {
    return recommend(simulate(random, costs, rounds)).conclusion;
  };
  const std::string gain = conclusion({{.time = 2}, {.time = 1.5}, {}});
  CHECK(gain.starts_with("Use C: its time is "));
  CHECK(gain.ends_with("with 100 page faults against 90000."));
  CHECK(conclusion({{}, {.tail = 2}}).starts_with("Use A: its p99 between tokens is "));
  CHECK(conclusion({{.idle_mib = 150}, {}, {}}).find(" (or ") == 5);

  const std::string trade = conclusion({{.idle_mib = 300}, {.time = 1.2}});
  CHECK(trade.starts_with("Use B: its idle RSS is 66.7% lower than that of A (100"));
  CHECK(trade.find("But its time is") != std::string::npos);

  CHECK(conclusion({{}, {.time = 100}}, 3).starts_with("3 rounds are too few"));
  CHECK(conclusion({{}, {}}, 2).starts_with("Inconclusive"));
}

}  // namespace tarn::ab
