#include <doctest/doctest.h>

#include <map>
#include <random>

#include "core/strings.h"
#include "models/labels/label_scorer.h"
#include "tests/models/tiny_model.h"

namespace tarn::test {
namespace {

constexpr Token kEndOfLabel = 0;

// Of few different tokens, so that many begin alike, and some are the start of others.
std::vector<Label> random_labels(std::mt19937& random, Index count, Index longest) {
  std::vector<Label> labels(count);
  for (Label& label : labels) {
    label.tokens.resize(1 + random() % longest);
    for (Token& token : label.tokens) token = static_cast<Token>(1 + random() % 3);
  }
  return labels;
}

bool one_starts_another(const std::vector<Label>& labels) {
  for (const Label& one : labels) {
    for (const Label& other : labels) {
      if (&one != &other && common_prefix(one.tokens, other.tokens) == std::ssize(one.tokens)) return true;
    }
  }
  return false;
}

struct LayersFixture : ModelWith {
  explicit LayersFixture(Layers layers) : ModelWith(layers) {}

  // Of the label and its end, scored as the end of a prompt of their own.
  const std::vector<double>& logprobs_of(const Label& label, const std::vector<Token>& prompt) {
    std::vector<double>& logprobs = known[{prompt, label.tokens}];
    if (!logprobs.empty()) return logprobs;
    EngineRequest whole = {.prompt = prompt, .score_prompt = true};
    whole.prompt.insert(whole.prompt.end(), label.tokens.begin(), label.tokens.end());
    whole.prompt.push_back(kEndOfLabel);
    const Trace trace = run_alone(model, whole);
    for (size_t i = prompt.size() - 1; i < trace.size(); ++i) logprobs.push_back(std::get<double>(trace[i]));
    return logprobs;
  }

  UnreliableMemory system;
  Memory memory{system.under("malloc")};
  ModelRunner model{checkpoint, options, memory};
  std::map<std::pair<std::vector<Token>, std::vector<Token>>, std::vector<double>> known;
};

// Requests with labels, in one engine.
class Labelling {
 public:
  Labelling(const ModelRunner& model, const EngineOptions& options) : engine(model, options) {
    engine.set_progress_callback(
        [this](const Batch& step, double share_done) { rows += share_done == 0 ? step.rows() : 0; });
  }

  void submit(Index prompt_size, const std::vector<Label>& labels) {
    const LabelScorer scorer(labels, {kEndOfLabel});
    EngineRequest request = {.prompt = request_of(1001, 0).prompt, .continuations = scorer.continuations()};
    request.prompt.resize(prompt_size);
    requests_.emplace(engine.submit(request), Submitted{request.prompt, scorer});
  }

  void finish() {
    engine.finish([&](const TokenEvent& event) {
      Submitted& request = requests_.at(event.request);
      request.scorer.add(event.continuation, event.position - std::ssize(request.prompt), event.distribution);
      request.ends += event.finish == Finish::kNotYet ? 0 : 1;
    });
  }

  void check(LayersFixture& fixture) const {
    for (const auto& entry : requests_) {
      const Submitted& request = entry.second;
      CHECK(request.ends == 1);
      const std::vector<Label>& labels = request.scorer.labels();
      for (const Label& label : labels) {
        std::vector<double> expected = fixture.logprobs_of(label, request.prompt);
        if (!one_starts_another(labels)) expected.pop_back();
        CHECK(label.logprobs == expected);
      }
    }
  }

  Engine engine;
  Index rows = 0;

 private:
  struct Submitted {
    std::vector<Token> prompt;
    LabelScorer scorer;
    int ends = 0;
  };

  std::map<RequestId, Submitted> requests_;
};

}  // namespace

TEST_CASE("labels are scored as if each ended a prompt of its own, whatever the steps and the cache") {
  for (const Layers layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
    LayersFixture fixture(layers);
    for (int round = 0; round < 12; ++round) {
      CAPTURE(layers);
      CAPTURE(round);
      Labelling job(fixture.model, {.context = 256,
                                    .max_num_batched_tokens = std::array{3, 20, 512}[round % 3],
                                    .max_num_seqs = 3,
                                    .prefix_cache = round % 2 == 0,
                                    .drafts = true,
                                    .cache_blocks = round % 4 < 2 ? 4 : kUnlimited,
                                    .step_clock = nullptr,
                                    .favors_latency = round >= 9});
      std::mt19937 random(1);
      for (const Index prompt_size : {1, 60, 63, 64, 126})
        job.submit(prompt_size, random_labels(random, 5, prompt_size == 60 ? 125 : 6));
      job.finish();
      job.check(fixture);
    }
  }
}

TEST_CASE("a sequence that is preempted among its labels goes on from there") {
  const std::vector<Label> labels = {{"", {1}}, {"", {1, 1}}, {"", std::vector<Token>(90, 2)}, {"", {2, 3}}, {"", {3}}};
  for (const Layers layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
    LayersFixture fixture(layers);
    // Both prompts fit, but not both with the long label.
    Labelling job(fixture.model,
                  {.context = 640, .max_num_batched_tokens = 1024, .max_num_seqs = 2, .cache_blocks = 18});
    for (const Index prompt_size : {500, 501}) job.submit(prompt_size, labels);
    job.finish();
    job.check(fixture);
    CHECK(job.engine.load().preemptions > 0);
  }
}

TEST_CASE("the prompt of labels is computed once, even without the prefix cache") {
  std::vector<Label> labels;
  for (const std::vector<Token>& tokens : {std::vector<Token>{5}, {5, 6, 7, 8}, {5, 6, 9}, {4}})
    labels.push_back({"", tokens});
  for (const Layers layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
    const LayersFixture fixture(layers);
    for (const Index max_num_batched_tokens : {5, 512}) {
      Labelling job(fixture.model,
                    {.context = 256, .max_num_batched_tokens = max_num_batched_tokens, .max_num_seqs = 2});
      for (const Index prompt_size : {126, 70}) job.submit(prompt_size, labels);
      job.finish();
      // A row for each different prefix, but that recurrent layers go back to the prompt's end.
      CHECK(job.rows == 126 + 70 + 2 * (layers == Layers::kRecurrent ? 8 : 6));
    }
  }
}

TEST_CASE("whichever allocation fails, the scoring of labels goes on from its last event") {
  std::mt19937 random(2);
  const std::vector<Label> labels = random_labels(random, 4, 5);
  for (const Layers layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
    LayersFixture fixture(layers);
    for (Index call = 1;; call += 17) {
      Labelling job(fixture.model, {.context = 256, .max_num_seqs = 2, .prefix_cache = true});
      for (const Index prompt_size : {3, 62}) job.submit(prompt_size, labels);
      fixture.system.calls = 0;
      fixture.system.first_failing_call = call;
      fixture.system.last_failing_call = UnreliableMemory::kNever;
      try {
        job.finish();
        CHECK(call > 100);
        break;
      } catch (const std::bad_alloc&) {
        fixture.system.first_failing_call = UnreliableMemory::kNever;
        job.finish();
        job.check(fixture);
      }
    }
  }
}

}  // namespace tarn::test
