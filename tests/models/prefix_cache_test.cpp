#include <doctest/doctest.h>

#include "models/runtime/memory_estimate.h"
#include "tests/models/tiny_model.h"

namespace tarn::test {
namespace {

// Counts the rows that an engine computes.
struct Counted {
  Counted(const ModelRunner& model, const EngineOptions& options) : engine(model, options) {
    engine.set_progress_callback(
        [this](const Batch& step, double share_done) { rows += share_done == 0 ? step.rows() : 0; });
  }

  Engine engine;
  Index rows = 0;
};

EngineRequest continuing(std::vector<Token> prompt, Index size, std::mt19937& random) {
  // Few distinct tokens, so that prompts also agree by chance.
  while (std::ssize(prompt) < size) prompt.push_back(static_cast<Token>(random() % 3));
  prompt.resize(size);
  return {
      .prompt = prompt, .max_new_tokens = static_cast<Index>(1 + random() % 70), .sampling = {.seed = random() % 2}};
}

// Requests that share prefixes, and come while others are under way.
void check_against_lone_runs(const ModelRunner& model, const EngineOptions& limits) {
  std::mt19937 random(limits.cache_blocks);
  Engine engine(model, limits);
  const Recorder recorder;
  std::vector<EngineRequest> requests;
  const Index longest = limits.context - 80;
  for (int i = 0; i < 24; ++i) {
    std::vector<Token> start = i == 0 ? std::vector<Token>() : requests[random() % i].prompt;
    if (random() % 3 == 0) start.resize(random() % (start.size() + 1));
    const Index size = random() % 2 == 0 ? 1 + random() % longest : 64 * (1 + random() % (longest / 64)) + random() % 2;
    engine.submit(requests.emplace_back(continuing(start, size, random)));
    for (auto steps = random() % 30; steps > 0; --steps) engine.step(recorder);
  }
  engine.finish(recorder);
  for (RequestId id = 0; id < std::ssize(requests); ++id) CHECK(recorder.traces[id] == run_alone(model, requests[id]));
  CHECK(engine.kv_bytes() <= cache_bytes(model.config(), limits));
  CHECK(engine.cache().available_blocks() == limits.max_blocks());
}

}  // namespace

TEST_CASE_FIXTURE(Fixture, "neither shared prefixes nor a tight cache change a result") {
  for (const Index blocks : {5, 9, 100}) {
    CAPTURE(blocks);
    check_against_lone_runs(model, {.context = 320,
                                    .max_num_batched_tokens = 100,
                                    .max_num_seqs = 4,
                                    .prefix_cache = true,
                                    .cache_blocks = blocks});
  }
}

TEST_CASE_FIXTURE(Fixture, "nor do they where layers slide") {
  for (const auto [window, blocks] : {std::pair(1, 16), {30, 17}, {64, 100}, {130, 20}}) {
    const std::string setting = "a window of " + std::to_string(window) + " in " + std::to_string(blocks) + " blocks";
    INFO(setting);
    slide(window, blocks == 17);
    check_against_lone_runs(ModelRunner(checkpoint, options, memory), {.context = 1000,
                                                                       .max_num_batched_tokens = 100,
                                                                       .max_num_seqs = 4,
                                                                       .prefix_cache = true,
                                                                       .drafts = true,
                                                                       .cache_blocks = blocks,
                                                                       .step_clock = nullptr});
  }
}

TEST_CASE_FIXTURE(RecurrentFixture, "nor with recurrent layers") {
  for (const Index blocks : {7, 15, 100}) {
    CAPTURE(blocks);
    check_against_lone_runs(model, {.context = 448,
                                    .max_num_batched_tokens = 100,
                                    .max_num_seqs = 4,
                                    .prefix_cache = true,
                                    .drafts = true,
                                    .cache_blocks = blocks,
                                    .step_clock = nullptr});
  }
}

TEST_CASE_FIXTURE(RecurrentFixture, "a state is kept within a block of where a next turn is likely to part") {
  for (const Index prompt : {125, 129, 131, 145, 191}) {
    for (const Index kept : {prompt - 4, prompt + 200}) {
      Engine engine(model, {.context = 1000, .prefix_cache = true});
      EngineRequest request = request_of(prompt, 200);
      engine.submit(request);
      engine.finish([&](const TokenEvent& event) { request.prompt.push_back(event.token); });
      request.prompt.resize(kept);
      request.prompt.insert(request.prompt.end(), 30, 1);
      engine.submit(request);
      Index reused = 0;
      engine.finish([&](const TokenEvent& event) { reused = event.reused; });
      CHECK(reused >= kept - kBlockTokens);
    }
  }
}

TEST_CASE_FIXTURE(RecurrentFixture,
                  "with recurrent layers, wave after wave of requests computes a common prefix once") {
  Counted counted(model, {.context = 2000, .max_num_seqs = 4, .prefix_cache = true});
  for (Token own = 10; own < 22; ++own) {
    EngineRequest request = request_of(601, 70);
    request.prompt.insert(request.prompt.end(), 110, own);  // so that each leaves three states
    counted.engine.submit(request);
  }
  counted.engine.finish(Recorder());
  CHECK(counted.rows == 576 + 12 * (25 + 110 + 69));
}

TEST_CASE_FIXTURE(Fixture, "the windows that later requests start from are kept, and no others") {
  slide(100, true);
  const ModelRunner sliding(checkpoint, options, memory);
  Engine engine(sliding, {.context = 100'000, .max_num_batched_tokens = 64, .prefix_cache = true});
  const auto reused = [&](Index shared, Token own, Index answer = 1) {
    EngineRequest request = request_of(701, answer);
    request.prompt.resize(shared);
    request.prompt.insert(request.prompt.end(), 400, own);
    engine.submit(request);
    Index tokens = 0;
    engine.finish([&](const TokenEvent& event) { tokens = event.reused; });
    return tokens;
  };
  CHECK(reused(701, 1, 300) == 0);
  CHECK(engine.kv_bytes() < 11 * engine.cache().sliding_bytes());  // of 22 blocks
  CHECK(reused(701, 1) == 1100);                                   // as when an answer is asked for again
  CHECK(reused(300, 5) == 0);
  CHECK(reused(300, 6) == 300);  // as when requests share their instructions
}

TEST_CASE_FIXTURE(Fixture, "where layers slide, requests in flight compute a common prefix at most twice") {
  slide(30, true);
  const ModelRunner sliding(checkpoint, options, memory);
  Counted counted(sliding, {.context = 2000, .max_num_seqs = 8, .prefix_cache = true});
  for (Token own = 10; own < 18; ++own) {
    EngineRequest request = request_of(601, 3);
    request.prompt.insert(request.prompt.end(), 300, own);
    counted.engine.submit(request);
  }
  counted.engine.finish(Recorder());
  CHECK(counted.rows <= 2 * 601 + 8 * (kBlockTokens + 302));
}

TEST_CASE_FIXTURE(Fixture, "a request does not wait for a shared start whose window has gone") {
  slide(30, true);
  const ModelRunner sliding(checkpoint, options, memory);
  Engine engine(sliding, {.context = 2000, .max_num_batched_tokens = 64, .max_num_seqs = 2, .prefix_cache = true});
  const Recorder recorder;
  EngineRequest request = request_of(901, 500);
  engine.submit(request);
  for (int step = 0; step < 20; ++step) engine.step(recorder);
  request.prompt.resize(400);
  const RequestId second = engine.submit(request);
  bool has_begun = false;
  for (int step = 0; step < 20; ++step)
    engine.step([&](const TokenEvent& event) { has_begun |= event.request == second; });
  CHECK(has_begun);
}

TEST_CASE_TEMPLATE("a sequence that is preempted goes on as if it had not been", T, Fixture, RecurrentFixture) {
  const T fixture;
  const ModelRunner& model = fixture.model;
  Counted counted(model, {.context = 768, .max_num_seqs = 2, .cache_blocks = 20});
  const std::vector<EngineRequest> requests = {request_of(11, 700), request_of(13, 700)};
  for (const EngineRequest& request : requests) counted.engine.submit(request);
  const Recorder recorder;
  counted.engine.finish(recorder);
  CHECK(counted.rows > 710 + 712);
  for (RequestId id : {0, 1}) CHECK(recorder.traces[id] == run_alone(model, requests[id]));
}

TEST_CASE_FIXTURE(Fixture, "a common prefix is computed once, to the token, also among requests in flight") {
  Counted counted(model, {.context = 1000, .max_num_seqs = 8, .prefix_cache = true});
  for (Token own = 0; own < 20; ++own) {
    EngineRequest request = request_of(151, 1);
    request.prompt.insert(request.prompt.end(), 5, own);
    counted.engine.submit(request);
  }
  counted.engine.finish([](const TokenEvent& event) { CHECK(event.reused == (event.request == 0 ? 0 : 151)); });
  CHECK(counted.rows == 151 + 20 * 5);
}

TEST_CASE_FIXTURE(Fixture, "old prefixes take bounded memory") {
  Engine engine(model, {.context = 1'000'000, .prefix_cache = true});
  for (Token first = 0; first < 300; ++first) {
    engine.submit({.prompt = {first % 100, first / 100, 0}, .max_new_tokens = 1});
    engine.finish(Recorder());
  }
  CHECK(engine.kv_bytes() / engine.cache().block_bytes() * kBlockTokens == 8192);
}

TEST_CASE("with retained blocks, many conversations each resume where their last prompt ended") {
  for (const Layers layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
    CAPTURE(layers);
    const ModelWith weights(layers);
    Memory memory(choose_allocator(kDefaultAllocator));
    const ModelRunner model(weights.checkpoint, weights.options, memory);
    const EngineOptions limits = {.context = 320, .prefix_cache = true, .retained_blocks = 200};
    Engine engine(model, limits);
    const auto reused = [&](Token conversation, Index kept) {
      EngineRequest request = {.prompt = std::vector<Token>(kept, conversation), .max_new_tokens = 2};
      request.prompt.resize(270, 100);
      engine.submit(request);
      Index tokens = 0;
      engine.finish([&](const TokenEvent& event) { tokens = event.reused; });
      return tokens;
    };
    for (Token conversation = 0; conversation < 30; ++conversation) reused(conversation, 270);
    for (Token conversation = 0; conversation < 30; ++conversation) CHECK(reused(conversation, 266) >= 256);

    for (Token conversation = 30; conversation < 42; ++conversation) reused(conversation, 270);
    CHECK(reused(0, 266) < 256);
    CHECK(engine.kv_bytes() <= cache_bytes(model.config(), limits));
  }
}

TEST_CASE_TEMPLATE("a cache that is refused memory evicts instead", T, Fixture, RecurrentFixture) {
  const T fixture;
  const EngineOptions limits = {.context = 1000, .prefix_cache = true, .retained_blocks = 1000};
  const KvLayout layout = limits.kv_layout(fixture.model.config());
  Memory memory(choose_allocator("malloc"), {.cache_limit = 6 * layout.block_bytes() + 4 * layout.state_bytes});
  const ModelRunner model(fixture.checkpoint, fixture.options, memory);
  Engine engine(model, limits);
  const Recorder recorder;
  for (Index size = 131; size < 151; size += 2) {
    const RequestId id = engine.submit(request_of(size, 2));
    engine.finish(recorder);
    CHECK(recorder.traces[id] == run_alone(fixture.model, request_of(size, 2)));
  }
}

TEST_CASE_TEMPLATE("a step that the progress callback abandons loses nothing", T, Fixture, RecurrentFixture) {
  const T fixture;
  const ModelRunner& model = fixture.model;
  Engine engine(model, {.context = 1000, .max_num_batched_tokens = 50, .prefix_cache = true});
  int calls = 0;
  engine.set_progress_callback([&](const Batch& /*step*/, double /*share_done*/) {
    if (++calls % 4 == 0) throw std::exception();
  });
  engine.submit(request_of(131, 5));
  const Recorder recorder;
  while (recorder.traces[0].size() < 5) {
    CHECK(engine.step(recorder));
    if (recorder.traces[0].size() < 5) CHECK_THROWS(engine.step(recorder));
  }
  CHECK(recorder.traces[0] == run_alone(model, request_of(131, 5)));
}

}  // namespace tarn::test
