#include <doctest/doctest.h>

#include "models/runtime/draft_model.h"
#include "tests/models/tiny_model.h"

namespace tarn::test {
namespace {

// Two tokens are far likelier than the rest, so the text repeats itself, now for longer and now for shorter.
EngineRequest repetitive_request(std::mt19937& random) {
  EngineRequest request = request_of(1 + 2 * static_cast<Index>(random() % 90), 40 + static_cast<Index>(random() % 50));
  request.sampling.temperature = std::array{0.0, 0.6, 1.5}[random() % 3];
  request.penalties.biases = {{3, 9}, {4, 8}};
  request.penalties.frequency = random() % 2 == 0 ? 0 : 0.2;
  return request;
}

// With its sequel, which finds the answer in the prefix cache.
void check_against_plain_decoding(Engine& engine, const ModelRunner& model, std::mt19937& random) {
  std::map<RequestId, EngineRequest> requests;
  const Recorder recorder;
  for (int i = 0; i < 3; ++i) {
    const EngineRequest request = repetitive_request(random);
    requests[engine.submit(request)] = request;
    engine.step(recorder);
  }
  engine.finish(recorder);
  EngineRequest sequel = requests[0];
  for (const auto& event : recorder.traces[0]) sequel.prompt.push_back(std::get<Token>(event));
  requests[engine.submit(sequel)] = sequel;
  engine.finish(recorder);
  for (const auto& [id, request] : requests) CHECK(recorder.traces[id] == run_alone(model, request));
}

// Knows the answer, and is right with a given chance. Its work takes simulated time.
class SimulatedProposer final : public Proposer {
 public:
  struct Traits {
    double time_per_token;
    std::function<double(Index position)> accuracy;
  };

  SimulatedProposer(std::vector<Token> text, Traits traits, double& now)
      : text_(std::move(text)), traits_(std::move(traits)), now_(now) {}

  void propose(std::span<Draft* const> drafts) override {
    for (Draft& draft = *drafts[0]; draft.wants_more(); now_ += traits_.time_per_token) {
      const Index position = std::ssize(draft.tokens());
      const bool is_right = std::bernoulli_distribution(traits_.accuracy(position))(random_);
      draft.add((text_[position] + (is_right ? 0 : 1)) % kVocabulary, 0.7);
    }
  }
  double cost() const override { return 0.1; }

 private:
  std::vector<Token> text_;
  Traits traits_;
  double& now_;
  std::mt19937 random_{3};
};

// Over plain decoding, on a machine where each further row adds this share of a step.
double simulated_speedup(const ModelRunner& model, double time_per_row, SimulatedProposer::Traits traits) {
  constexpr Index kTokens = 400;
  EngineRequest request = request_of(1, kTokens);
  request.sampling = {.temperature = 100, .top_k = 0, .top_p = 1, .min_p = 0};  // so that lookup is of no use
  std::vector<Token> text = request.prompt;
  for (const auto& event : run_alone(model, request)) text.push_back(std::get<Token>(event));

  double now = 0;
  Engine engine(model, {.context = 1000, .drafts = true, .step_clock = [&] { return now; }},
                std::make_unique<SimulatedProposer>(text, std::move(traits), now));
  engine.set_progress_callback([&](const Batch& step, double share_done) {
    if (share_done == 0) now += 1 + time_per_row * static_cast<double>(step.rows() - 1);
  });
  engine.submit(request);
  engine.finish(Recorder());
  return kTokens / now;
}

// Leviathan et al.'s expected speed-up, at the best fixed length.
double best_fixed_speedup(double accuracy, double time_per_draft_token) {
  double best = 1;
  for (int length = 1; length < kMaxSpeculativeRows; ++length)
    best = std::max(best, (1 - std::pow(accuracy, length + 1)) / (1 - accuracy) / (1 + length * time_per_draft_token));
  return best;
}

}  // namespace

TEST_CASE("drafts of a model change no event, whatever the layers of the two and the limits") {
  std::mt19937 random(7);
  for (const Layers layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
    for (const Layers draft_layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
      const EngineOptions limits = {.context = 400,
                                    .max_num_batched_tokens = std::array{7, 100}[random() % 2],
                                    .max_num_seqs = std::array{1, 3}[random() % 2],
                                    .prefix_cache = random() % 3 > 0,
                                    .drafts = true,
                                    .cache_blocks = std::array{7, 100}[random() % 2],
                                    .step_clock = nullptr};
      INFO("layers ", static_cast<int>(layers), " and ", static_cast<int>(draft_layers));
      const ModelWith target(layers);
      const ModelWith small(draft_layers);
      Memory memory(choose_allocator(kDefaultAllocator));
      const ModelRunner model(target.checkpoint, target.options, memory);
      const QuantPreset& coarser = *std::ranges::find(quant_presets(), "q4_0", &QuantPreset::name);
      const ModelRunner draft(small.checkpoint, {small.options.backend, {&coarser}}, memory);
      Engine engine(model, limits, make_draft_model_proposer(draft, limits, 0.02));
      check_against_plain_decoding(engine, model, random);
      CHECK(engine.draft_counts().accepted > 20);
      CHECK(engine.draft_counts().drafted > engine.draft_counts().accepted);
    }
  }
}

TEST_CASE("a model that drafts for itself is always right, since its cache and its random numbers are the target's") {
  for (const Layers layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
    CAPTURE(static_cast<int>(layers));
    const ModelWith tiny(layers);
    Memory memory(choose_allocator(kDefaultAllocator));
    const ModelRunner model(tiny.checkpoint, tiny.options, memory);
    const EngineOptions limits = {
        .context = 1000, .max_num_seqs = 2, .prefix_cache = true, .drafts = true, .step_clock = nullptr};
    Engine engine(model, limits, make_draft_model_proposer(model, limits, 0.02));
    for (const Index prompt_size : {301, 5}) {
      EngineRequest request = request_of(prompt_size, 90);
      request.sampling.temperature = 2;
      request.penalties.presence = 100;  // no token recurs, so lookup finds next to nothing
      engine.submit(request);
    }
    engine.finish(Recorder());
    CHECK(engine.draft_counts().accepted > 120);
    CHECK(engine.draft_counts().accepted == engine.draft_counts().drafted);
  }
}

TEST_CASE_FIXTURE(Fixture, "a draft token that the model does not have is never computed") {
  struct BeyondTheVocabulary final : Proposer {
    void propose(std::span<Draft* const> drafts) override {
      if (drafts[0]->wants_more()) drafts[0]->add(kVocabulary, 1);
    }
  };
  Engine engine(model, {.context = 100, .drafts = true, .step_clock = nullptr},
                std::make_unique<BeyondTheVocabulary>());
  engine.set_progress_callback(
      [](const Batch& step, double /*share_done*/) { REQUIRE(std::ranges::max(step.tokens) < kVocabulary); });
  engine.submit(request_of(5, 10));
  engine.finish(Recorder());
}

TEST_CASE_FIXTURE(Fixture, "whichever allocation fails while a model drafts, the engine goes on and leaks nothing") {
  const EngineRequest request = request_of(61, 12);
  const Trace expected = run_alone(model, request);
  const EngineOptions limits = {.context = 1000, .drafts = true, .step_clock = nullptr};
  for (Index call = 0;; call += 17) {
    Engine engine(model, limits, make_draft_model_proposer(model, limits, 0.02));
    engine.submit(request);
    const Recorder recorder;
    system.first_failing_call = system.calls + call;
    system.last_failing_call = UnreliableMemory::kNever;
    bool has_failed = false;
    try {
      engine.finish(recorder);
    } catch (const std::bad_alloc&) {
      has_failed = true;
    }
    system.first_failing_call = UnreliableMemory::kNever;
    engine.finish(recorder);
    REQUIRE(recorder.traces[0] == expected);
    engine.trim();
    REQUIRE(memory.usage().requested.live_bytes == 0);
    if (has_failed) continue;
    CHECK(engine.draft_counts().accepted > 5);
    CHECK(call > 100);
    break;
  }
}

TEST_CASE_FIXTURE(Fixture, "drafts are about as long as is best for the machine") {
  for (const auto& [time_per_row, accuracy] : {std::pair(0.02, 0.9), {0.25, 0.9}, {0.1, 0.7}}) {
    const std::string setting = "rows of " + std::to_string(time_per_row) + ", accuracy " + std::to_string(accuracy);
    INFO(setting);
    const double speedup =
        simulated_speedup(model, time_per_row, {0.05, [chance = accuracy](Index) { return chance; }});
    CHECK(speedup > 0.85 * best_fixed_speedup(accuracy, time_per_row + 0.05));
  }
}

TEST_CASE_FIXTURE(Fixture, "drafts that do not pay lose under 3%, and are taken up again when they do") {
  CHECK(simulated_speedup(model, 0.25, {0.15, [](Index) { return 0.0; }}) > 0.97);
  CHECK(simulated_speedup(model, 0.25, {0.15, [](Index) { return 0.3; }}) > 0.97);
  CHECK(simulated_speedup(model, 1, {0.15, [](Index) { return 0.9; }}) > 0.97);
  CHECK(simulated_speedup(model, 0.1, {1, [](Index) { return 0.9; }}) > 0.97);
  CHECK(simulated_speedup(model, 0.1, {0.1, [](Index position) { return position < 100 ? 0 : 0.95; }}) > 1.3);
}

TEST_CASE_FIXTURE(Fixture, "a draft model that is too large to pay does not read the prompt") {
  const auto kv_bytes_with = [&](const ModelRunner* draft, double cost) {
    double now = 0;
    const StepClock clock = [&] { return now; };
    const EngineOptions limits = {.context = 1000, .prefix_cache = true, .drafts = true, .step_clock = clock};
    Engine engine(model, limits, draft != nullptr ? make_draft_model_proposer(*draft, limits, cost) : nullptr);
    engine.set_progress_callback([&](const Batch& /*step*/, double share_done) { now += share_done == 0 ? 1 : 0; });
    EngineRequest request = request_of(50, 160);
    request.penalties.presence = 100;  // so that lookup is of no use
    engine.submit(request);
    const Recorder recorder;
    engine.finish(recorder);
    CHECK(recorder.traces[0] == run_alone(model, request));
    return engine.kv_bytes();
  };
  const Index alone = kv_bytes_with(nullptr, 0);
  CHECK(kv_bytes_with(&model, 0.1) > alone);
  CHECK(kv_bytes_with(&model, 1) == alone);
}

TEST_CASE_FIXTURE(Fixture, "lookup fills whole steps with a text that repeats, across the ends of blocks") {
  EngineRequest request = request_of(5, 400);
  request.penalties.biases = {{3, 100}};
  Engine engine(model, {.context = 1000, .drafts = true, .step_clock = nullptr});
  Index crossings = 0;
  engine.set_progress_callback([&](const Batch& step, double share_done) {
    if (share_done == 0 && step.rows() == kMaxSpeculativeRows)
      crossings += step.positions.back() / kBlockTokens - step.positions.front() / kBlockTokens;
  });
  engine.submit(request);
  const Recorder recorder;
  engine.finish(recorder);
  CHECK(recorder.traces[0] == run_alone(model, request));
  CHECK(engine.draft_counts().accepted > 350);
  CHECK(crossings > 0);
}

TEST_CASE_FIXTURE(Fixture, "the text that a grammar forces is drafted in its longest tokens") {
  std::vector<std::string> spellings = {"", "ab", "abc", "a"};
  for (char letter = 'a'; letter <= 'z'; ++letter) spellings.emplace_back(1, letter);
  grammar::Grammar rules;
  const grammar::Rule root =
      rules.sequence({rules.literal("abcab"), rules.one_of("xy"), rules.literal("defghijklmnopqrstuvw")});
  rules.mark_possible();
  const grammar::GrammarMatcher matcher(std::make_shared<grammar::CompiledGrammar>(
      std::make_shared<grammar::TokenTrie>(spellings, std::vector<Token>{0}), std::move(rules), root));
  CHECK(matcher.forced_tokens() == std::vector<Token>{2, 1});

  EngineRequest request = request_of(1, 100);
  request.constraint = matcher;
  Engine engine(model, {.context = 1000, .drafts = true, .step_clock = nullptr});
  engine.submit(request);
  const Recorder recorder;
  engine.finish(recorder);
  CHECK(recorder.traces[0] == run_alone(model, request));
  CHECK(engine.draft_counts().accepted >= 15);
}

}  // namespace tarn::test
