#include <doctest/doctest.h>

#include <deque>

#include "tests/ops/backend_checks.h"

namespace tarn::test {
namespace {

struct EveryIsa {
  EveryIsa() {
    for (const cpu::Kernels* kernels : all_kernels()) {
      const int threads = rigs.size() % 2 == 0 ? 3 : 1;
      targets.push_back(rigs.emplace_back(*kernels, threads).target());
    }
  }

  void check_each(void (*check)(const Target&)) const {
    for (const Target& target : targets) {
      INFO(target.name);
      check(target);
    }
  }

  std::deque<Rig> rigs;
  std::vector<Target> targets;
};

}  // namespace

TEST_CASE_FIXTURE(EveryIsa, "MoE matches double precision") { check_moe(targets); }
TEST_CASE_FIXTURE(EveryIsa, "LoRA matches double precision") { check_lora(targets); }
TEST_CASE_FIXTURE(EveryIsa, "the gated delta rule matches double precision") { check_gated_delta_rule(targets); }
TEST_CASE_FIXTURE(EveryIsa, "the short convolution matches double precision") { check_gated_short_conv(targets); }
TEST_CASE_FIXTURE(EveryIsa, "the queries' scale matches double precision") { check_query_scaling(targets); }
TEST_CASE_FIXTURE(EveryIsa, "sinks in attention match double precision") { check_attention_sinks(targets); }

TEST_CASE_FIXTURE(EveryIsa, "a NaN stays in its row") { check_each(check_nan_stays_in_its_row); }
TEST_CASE_FIXTURE(EveryIsa, "a NaN stays in its sequence") { check_each(check_nan_stays_in_its_sequence); }
TEST_CASE_FIXTURE(EveryIsa, "a NaN stays in its adapter") { check_each(check_nan_stays_in_its_adapter); }

}  // namespace tarn::test
