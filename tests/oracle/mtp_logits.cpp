// mtp_logits MODEL START DRAFT_TOKEN ID...
//
// Writes the logits of drafts of two tokens from a model's MTP layer, as floats. The layer is shown the model's hidden
// states from position START on, three at a time, with a draft after each three. Its first token is DRAFT_TOKEN.

#include <cstdio>
#include <numeric>

#include "models/io/open.h"
#include "models/runtime/model_runner.h"
#include "models/runtime/speculative/mtp_proposer.h"
#include "ops/cpu/cpu_backend.h"
#include "ops/cpu/isa.h"
#include "tests/models/scripted_draft.h"

namespace tarn {
namespace {

constexpr Index kRowsInStep = 3;

Floats hidden_states(const ModelRunner& model, const std::vector<Token>& tokens) {
  const Index count = std::ssize(tokens);
  const KvLayout layout = model.config().kv_layout(DType::kF32, DType::kF32);
  KvCache cache(layout, {count, count, count, false}, model.memory());
  BlockTable table;
  cache.grow(table, count);
  std::vector<Index> all(count);
  std::iota(all.begin(), all.end(), 0);
  const Batch::Run run = {0, count, 0, table.blocks().data(), nullptr, table.state(), table.next_state()};
  Floats hidden = model.decoder().forward({layout, tokens, all, {run}, all}, [](Index /*layer*/) {});
  cache.release(table);
  return hidden;
}

void write_drafts(const Checkpoint& checkpoint, Index start, Token draft_token, const std::vector<Token>& tokens) {
  const RunnerOptions options = {cpu::make_backend_factory(cpu::best_kernels(), 1)};
  Memory memory(choose_allocator("malloc"));
  const ModelRunner model(checkpoint, options, memory);
  const MtpDecoder mtp(checkpoint, options.weights, model.decoder(), model.decoder().backend());
  MtpProposer proposer(mtp, {DType::kF32, DType::kF32, std::ssize(tokens), 1}, memory);
  const Floats hidden = hidden_states(model, tokens);
  for (Index first = start; first + kRowsInStep < std::ssize(tokens); first += kRowsInStep) {
    const Batch::Run run = {first, kRowsInStep + 1, first, nullptr};  // with a row that counts as rejected
    const std::span<const Token> known = std::span(tokens).first(first + kRowsInStep + 1);
    proposer.observe(hidden, std::array{VerifiedRun{0, run, known, kRowsInStep}});
    test::ScriptedDraft draft(0, known, draft_token, 2);
    proposer.propose(std::array<Draft*, 1>{&draft});
    if (std::fwrite(draft.logits.data(), sizeof(float), draft.logits.size(), stdout) != draft.logits.size())
      throw std::runtime_error("the logits cannot be written");
  }
}

}  // namespace
}  // namespace tarn

int main(int argc, char** argv) try {
  if (argc < 4) return 2;
  const tarn::Checkpoint checkpoint = tarn::open_checkpoint(argv[1]);
  if (!checkpoint.mtp) throw std::runtime_error("no MTP layer");
  std::vector<tarn::Token> tokens;
  for (const char* id : std::span(argv + 4, argv + argc)) tokens.push_back(std::stoi(id));
  tarn::write_drafts(checkpoint, std::stoi(argv[2]), std::stoi(argv[3]), tokens);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
