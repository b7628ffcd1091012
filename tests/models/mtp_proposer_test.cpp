#include "models/runtime/speculative/mtp_proposer.h"

#include <doctest/doctest.h>

#include <cmath>

#include "models/runtime/dry_run_backend.h"
#include "models/runtime/fingerprint.h"
#include "tests/models/scripted_draft.h"
#include "tests/models/tiny_model.h"

namespace tarn::test {
namespace {

struct ModelWithMtp : TinyModel {
  ModelWithMtp() { add_mtp(); }
};

// The proposer is shown random hidden states. Fresh memory is full of NaN, so reading any would spoil the logits.
struct MtpFixture : FixtureOf<ModelWithMtp> {
  static constexpr Index kLength = 200;
  static constexpr Index kDraftTokens = 3;

  // A sequence's rows from `first` to `end` are accepted, and two more are rejected.
  struct Rows {
    RequestId id;
    Index first;
    Index end;
  };

  static MtpCacheOptions limits(Index blocks = 12) { return {DType::kQ8_0, DType::kQ8_0, blocks, 3}; }
  std::span<const Token> tokens_of(Rows rows) const { return std::span(tokens).subspan(rows.id, rows.end + 1); }

  void observe(MtpProposer& proposer, std::initializer_list<Rows> step) {
    runs.clear();
    verified.clear();
    for (const Rows rows : step) runs.push_back({rows.id + rows.first, rows.end - rows.first + 2, rows.first, nullptr});
    for (Index i = 0; const Rows rows : step)
      verified.push_back({rows.id, runs[i++], tokens_of(rows), rows.end - rows.first});
    proposer.observe({hidden.data(), kLength, 64, 64}, verified);
  }

  ScriptedDraft draft_after(Rows rows, Index length = kDraftTokens) const {
    return {rows.id, tokens_of(rows), 5, length};
  }

  std::vector<float> propose(MtpProposer& proposer, Rows rows, Index length = kDraftTokens) const {
    ScriptedDraft draft = draft_after(rows, length);
    proposer.propose(std::array<Draft*, 1>{&draft});
    return draft.logits;
  }

  // From a new proposer that sees these rows in one step.
  std::vector<float> logits_alone(Rows rows, Index length = kDraftTokens) {
    MtpProposer proposer(mtp, limits(), memory);
    observe(proposer, {rows});
    std::vector<float> logits = propose(proposer, rows, length);
    REQUIRE(std::ssize(logits) == length * kVocabulary);
    REQUIRE(std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }));
    return logits;
  }

  MtpDecoder mtp{checkpoint, options.weights, model.decoder(), model.decoder().backend()};
  std::mt19937 random{2};
  std::vector<float> hidden = random_floats(random, kLength * 64);
  std::vector<Token> tokens = request_of(kLength, 0).prompt;
  std::vector<Batch::Run> runs;
  std::vector<VerifiedRun> verified;
};

}  // namespace

TEST_CASE_FIXTURE(MtpFixture, "MTP's drafts do not depend on steps, rejected drafts or other sequences") {
  MtpProposer proposer(mtp, limits(), memory);
  Rows one = {0, 0, 0};
  Rows other = {1, 70, 70};
  while (one.end < 70) {
    for (Rows* rows : {&one, &other}) {
      const Index repeated = std::min<Index>(rows->end - rows->first, static_cast<Index>(random() % 3));
      *rows = {rows->id, rows->end - repeated, rows->end + 1 + static_cast<Index>(random() % 6)};
    }
    observe(proposer, {one, other});
    ScriptedDraft short_draft = draft_after(one, 1);
    ScriptedDraft long_draft = draft_after(other);
    proposer.propose(std::array<Draft*, 2>{&short_draft, &long_draft});
    REQUIRE(short_draft.logits == logits_alone({0, 0, one.end}, 1));
    REQUIRE(long_draft.logits == logits_alone({1, 70, other.end}));
  }
}

TEST_CASE_FIXTURE(MtpFixture, "MTP drafts from the hidden states that it has seen since the last gap") {
  MtpProposer proposer(mtp, limits(), memory);
  CHECK(propose(proposer, {0, 0, 10}).empty());
  observe(proposer, {{0, 0, 10}});
  CHECK(propose(proposer, {0, 0, 12}).empty());
  observe(proposer, {{0, 12, 20}});
  CHECK(propose(proposer, {0, 12, 20}) == logits_alone({0, 12, 20}));
  CHECK(propose(proposer, {0, 12, 20}) != logits_alone({0, 0, 20}));

  proposer.release(0);  // as at a preemption
  CHECK(propose(proposer, {0, 12, 20}).empty());
  observe(proposer, {{0, 0, 20}});
  CHECK(propose(proposer, {0, 0, 20}) == logits_alone({0, 0, 20}));
  proposer.release(0);
  proposer.trim();
  CHECK(proposer.kv_bytes() == 0);
  CHECK(memory.usage(Pool::kCache).requested.live_bytes == 0);
}

TEST_CASE_FIXTURE(MtpFixture, "MTP drafts less when its blocks run out") {
  MtpProposer proposer(mtp, limits(2), memory);
  observe(proposer, {{0, 0, 63}, {1, 0, 100}, {2, 0, 10}});
  CHECK(propose(proposer, {0, 0, 63}) == logits_alone({0, 0, 63}, 2));
  CHECK(propose(proposer, {1, 0, 100}).empty());
  observe(proposer, {{2, 10, 70}, {1, 100, 101}});
  CHECK(propose(proposer, {2, 0, 70}).empty());
  CHECK(propose(proposer, {1, 100, 101}) == logits_alone({1, 100, 101}));
  CHECK(proposer.kv_bytes() <= MtpProposer::max_kv_bytes(mtp.config(), limits(2)));
}

TEST_CASE_FIXTURE(MtpFixture, "a call of the MTP proposer that runs out of memory can be repeated") {
  const std::vector<float> expected = logits_alone({0, 0, 64});
  bool has_failed = true;
  for (Index call = 0; has_failed; ++call) {
    MtpProposer proposer(mtp, limits(), memory);
    observe(proposer, {{0, 0, 60}});
    system.first_failing_call = system.calls + call;
    const auto step = [&] {
      observe(proposer, {{0, 60, 64}, {1, 0, 5}});
      return propose(proposer, {0, 0, 64});
    };
    try {
      has_failed = false;
      step();
      CHECK(call > 10);
    } catch (const std::bad_alloc&) {
      has_failed = true;
    }
    system.first_failing_call = UnreliableMemory::kNever;
    REQUIRE(step() == expected);
  }
}

TEST_CASE_FIXTURE(MtpFixture, "MTP's memory is in the estimate") {
  DryRunBackend dry(*options.backend);
  WeightOptions sizes_only = options.weights;
  sizes_only.is_dry_run = true;
  const Decoder dry_target(checkpoint, sizes_only, dry);
  const MtpDecoder dry_mtp(checkpoint, sizes_only, dry_target, dry);
  CHECK(dry.weight_bytes() == memory.weights_bytes());

  for (const Index rows : {1, 60}) {
    memory.reset_counts();
    MtpProposer proposer(mtp, limits(), memory);
    observe(proposer, {{0, 0, rows}, {1, 0, rows}, {2, 0, rows}});
    std::array drafts = {draft_after({0, 0, rows}), draft_after({1, 0, rows}), draft_after({2, 0, rows})};
    proposer.propose(std::array<Draft*, 3>{drafts.data(), &drafts[1], &drafts[2]});
    CHECK(dry.measure({kLength, 12}, [&] { MtpProposer::dry_run(dry_mtp, limits(), 3 * rows); }) >=
          memory.usage(Pool::kTemporaries).requested.peak_bytes);
    CHECK(proposer.kv_bytes() == memory.usage(Pool::kCache).requested.live_bytes);
  }
}

TEST_CASE_FIXTURE(ModelWithMtp, "an MTP layer is no part of the fingerprint") {
  CHECK(fingerprint(checkpoint, options, {}).value() == fingerprint(TinyModel().checkpoint, options, {}).value());
}

}  // namespace tarn::test
