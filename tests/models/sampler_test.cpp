#include "models/runtime/sampler.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "ops/cpu/isa.h"
#include "tests/ops/support.h"

namespace tarn::test {
namespace {

std::vector<Token> likeliest_first(const std::vector<float>& logits) {
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](Token token) { return logits[token]; });
  return order;
}

// Straight from the definitions, with a full sort.
std::vector<double> probabilities(const std::vector<float>& logits, const Sampling& sampling) {
  std::vector<Token> order = likeliest_first(logits);
  if (sampling.top_k > 0) order.resize(std::min<size_t>(order.size(), sampling.top_k));
  std::vector<double> p(logits.size());
  const auto normalize = [&] {
    const double total = std::accumulate(p.begin(), p.end(), 0.0);
    for (double& share : p) share /= total;
  };
  for (const Token token : order) p[token] = std::exp(logits[token] / sampling.temperature);
  normalize();
  double before = 0;
  for (const Token token : order) {
    const bool dropped = token != order[0] && (before >= sampling.top_p || p[token] < sampling.min_p * p[order[0]]);
    before += p[token];
    if (dropped) p[token] = 0;
  }
  normalize();
  return p;
}

// Rounded, so that there are ties, and with a stretch that is ruled out, as by a grammar.
std::vector<float> large_vocabulary(std::mt19937& random, Index size) {
  std::vector<float> logits = random_floats(random, size, 8);
  for (float& logit : logits) logit = std::round(logit) / 4;
  std::fill_n(logits.begin() + size / 4, size / 2, -INFINITY);
  return logits;
}

}  // namespace

TEST_CASE("samples follow the definition of each filter") {
  int draws = 10000;
  std::mt19937 random(1);
  std::vector<float> logits = random_floats(random, 50, 1.5F);
  SUBCASE("in a small vocabulary") {}
  SUBCASE("with ties, spread over a larger one") {
    draws = 2000;
    const std::vector<float> few = std::exchange(logits, std::vector<float>(2100, -INFINITY));
    for (size_t i = 0; i < few.size(); ++i) logits[i * 42] = std::round(few[i]);
  }
  const Distribution distribution(logits, cpu::best_kernels());
  for (const Sampling sampling : {Sampling{1, 0, 1, 0},
                                  {0.5, 0, 1, 0},
                                  {1, 5, 1, 0},
                                  {2, 0, 0.7, 0},
                                  {1, 0, 1, 0.2},
                                  {1, 999, 0, 0},
                                  {1.5, 20, 0.8, 0.1},
                                  {1.5, 20, 1, 0.4},
                                  {1, 0, 0.9, 0.1},
                                  {1, 0, 1, 1}}) {
    INFO(sampling.temperature, " ", sampling.top_k, " ", sampling.top_p, " ", sampling.min_p);
    std::vector<double> counts(logits.size());
    for (int draw = 0; draw < draws; ++draw) {
      Sampling seeded = sampling;
      seeded.seed = draw / 100;
      ++counts[distribution.sample(seeded, draw % 100, system_heap())];
    }
    const std::vector<double> p = probabilities(logits, sampling);
    for (size_t token = 0; token < p.size(); ++token) {
      const double expected = draws * p[token];
      if (counts[token] == expected) continue;
      CHECK(std::abs(counts[token] - expected) <= (expected == 0 ? 0 : 4.5 * std::sqrt(expected) + 1));
    }
  }
}

TEST_CASE("a large vocabulary's softmax and top tokens match double precision and a full sort") {
  std::mt19937 random(3);
  for (const Index size : {129, 2049, 9000, 140001}) {
    CAPTURE(size);
    const std::vector<float> logits = large_vocabulary(random, size);
    const Distribution distribution(logits, cpu::best_kernels());
    double total = 0;
    for (const double logit : logits) total += std::exp(logit);
    CHECK(distribution.logprob(0) == doctest::Approx(logits[0] - std::log(total)).epsilon(1e-6));
    const std::vector<Token> order = likeliest_first(logits);
    CHECK(distribution.likeliest() == order[0]);
    for (const Index count : {1, 2, 17, 40, 2000}) {
      CAPTURE(count);
      CHECK(std::ranges::equal(distribution.top(count), std::span(order).first(std::min(count, size))));
    }
  }
}

TEST_CASE("sampling gives the same bits on any threads and instruction set") {
  std::mt19937 random(4);
  const std::vector<float> logits = large_vocabulary(random, 9000);
  const Penalties penalties = {1.3};
  const auto outcomes = [&](const cpu::Kernels& kernels, Backend* backend) {
    std::vector<float> penalized(logits.size());
    penalties.apply(logits, std::array<Token, 2>{5, 8999}, 1, penalized, backend);
    const Distribution distribution(penalized, kernels, backend);
    std::vector<double> all = {distribution.logprob(8999)};
    for (const Sampling sampling : {Sampling{}, {1, 0, 1, 0}, {1, 0, 0.3, 0}, {2, 0, 0.9, 0.05}}) {
      for (Index position = 0; position < 5; ++position)
        all.push_back(distribution.sample(sampling, position, system_heap()));
    }
    return all;
  };
  const std::vector<double> expected = outcomes(cpu::best_kernels(), nullptr);
  for (const cpu::Kernels* kernels : all_kernels()) {
    INFO(std::string_view(kernels->isa));
    CHECK(outcomes(*kernels, Rig(*kernels, 3).backend.get()) == expected);
  }
}

TEST_CASE("penalties follow their definitions") {
  std::mt19937 random(2);
  const std::vector<float> logits = random_floats(random, 30, 2);
  std::vector<Token> tokens(25);
  std::ranges::generate(tokens, [&] { return random() % 20; });
  constexpr Index kPrompt = 10;
  for (const Penalties& penalties : {Penalties{1.5}, {1, 0.7}, {1, 0, -0.3}, {0.8, 1, 2, {{tokens[0], 3}, {29, -9}}}}) {
    std::vector<float> changed(logits.size());
    penalties.apply(logits, tokens, kPrompt, changed);
    CHECK(!penalties.change_nothing());
    for (Token token = 0; token < std::ssize(logits); ++token) {
      const auto said = static_cast<double>(std::count(tokens.begin() + kPrompt, tokens.end(), token));
      double expected = logits[token];
      if (std::ranges::count(tokens, token) > 0) expected *= std::pow(penalties.repeat, expected < 0 ? 1 : -1);
      expected -= std::min(said, 1.0) * penalties.presence + said * penalties.frequency;
      for (const auto& [biased, bias] : penalties.biases) expected += biased == token ? bias : 0;
      CHECK(changed[token] == doctest::Approx(expected));
    }
  }
}

TEST_CASE("ties go to the lower id, and the least temperature is greedy") {
  const std::vector<float> logits = {0, 3, 3, 1, 3};
  const Distribution distribution(logits, cpu::best_kernels());
  CHECK(distribution.sample({.temperature = 0}, 0, system_heap()) == 1);
  CHECK(distribution.logprob(3) == doctest::Approx(1 - std::log(1 + std::exp(1) + 3 * std::exp(3))));
  for (Index position = 0; position < 100; ++position) {
    CHECK(distribution.sample({1, 1, 1, 0}, position, system_heap()) == 1);
    CHECK(distribution.sample({1, 2, 1, 0}, position, system_heap()) <= 2);
    CHECK(logits[distribution.sample({1e-320, 0, 0.99, 0}, position, system_heap())] == 3);
  }
}

TEST_CASE("logits that are no numbers are an error") {
  for (const float bad : {NAN, INFINITY}) {
    std::vector<float> among_ruled_out(5000, -INFINITY);
    among_ruled_out.front() = 1;
    among_ruled_out.back() = bad;
    for (const cpu::Kernels* kernels : all_kernels()) {
      CHECK_THROWS_AS(Distribution(std::array{1.0F, bad, 2.0F}, *kernels), Error);
      CHECK_THROWS_AS(Distribution(among_ruled_out, *kernels), Error);
    }
  }
  CHECK_THROWS_AS(Distribution(std::array{-INFINITY, -INFINITY}, cpu::best_kernels()), Error);
}

}  // namespace tarn::test
