#include <doctest/doctest.h>

#include "core/error.h"
#include "tests/heap_count.h"
#include "tests/models/tiny_model.h"

namespace tarn::test {

TEST_CASE_FIXTURE(Fixture, "a request's results depend on no other request, step size or allocator") {
  const std::vector<EngineRequest> requests = {request_of(1, 70), request_of(130, 9), request_of(64, 0),
                                               request_of(7, 20), request_of(600, 3)};
  for (const std::string& name : all_allocators()) {
    CAPTURE(name);
    Memory other_memory(system.under(name));
    const ModelRunner other(checkpoint, {cpu::make_backend_factory(cpu::best_kernels(), 3), options.weights},
                            other_memory);
    for (const Index max_num_batched_tokens : {2, 37, 512}) {
      Engine engine(other, {.context = 1000, .max_num_batched_tokens = max_num_batched_tokens, .max_num_seqs = 3});
      const Recorder recorder;
      for (const EngineRequest& request : requests) {
        engine.submit(request);
        engine.step(recorder);
      }
      engine.finish(recorder);
      for (RequestId id = 0; id < std::ssize(requests); ++id)
        CHECK(recorder.traces[id] == run_alone(model, requests[id]));
    }
  }
}

TEST_CASE_TEMPLATE("speculative decoding changes no event, and puts no rejected token in the prefix cache", T, Fixture,
                   RecurrentFixture) {
  const T fixture;
  const ModelRunner& model = fixture.model;
  // Two tokens are far likelier than the rest, so the text repeats itself, now for longer and now for shorter.
  std::vector<EngineRequest> requests;
  for (const double temperature : {0.0, 0.6, 1.5}) {
    EngineRequest& request = requests.emplace_back(request_of(5 + 2 * std::ssize(requests), 150));
    request.sampling.temperature = temperature;
    request.penalties.biases = {{3, 14}, {4, 12}};
  }
  for (const Index max_num_seqs : {1, 3}) {
    for (const Index max_num_batched_tokens : {4, 512}) {
      Engine engine(model, {.context = 1000,
                            .max_num_batched_tokens = max_num_batched_tokens,
                            .max_num_seqs = max_num_seqs,
                            .prefix_cache = true,
                            .drafts = true,
                            .step_clock = nullptr});
      const Recorder recorder;
      for (const EngineRequest& request : requests) engine.submit(request);
      engine.finish(recorder);
      CHECK(engine.draft_counts().accepted > 30);
      CHECK(engine.draft_counts().drafted > engine.draft_counts().accepted + 5);

      for (RequestId id = 0; id < std::ssize(requests); ++id) {
        CHECK(recorder.traces[id] == run_alone(model, requests[id]));
        EngineRequest sequel = {.prompt = requests[id].prompt, .max_new_tokens = 2};
        for (const auto& event : recorder.traces[id]) sequel.prompt.push_back(std::get<Token>(event));
        const RequestId sequel_id = engine.submit(sequel);
        engine.finish(recorder);
        CHECK(recorder.traces[sequel_id] == run_alone(model, sequel));
      }
    }
  }
}

TEST_CASE_FIXTURE(Fixture, "a sequence ends at its limit, at the context, or at an end token") {
  EngineRequest request = request_of(5, 12);
  const Trace limited = run_alone(model, request);
  REQUIRE(limited.size() == 12);
  CHECK(std::get<Finish>(limited[10]) == Finish::kNotYet);
  CHECK(std::get<Finish>(limited[11]) == Finish::kLength);
  CHECK(run_alone(model, request_of(995, kUnlimited)).size() == 5);

  request.end_tokens = {std::get<Token>(limited[0])};
  const Trace ended = run_alone(model, request);
  REQUIRE(ended.size() == 1);
  CHECK(std::get<Finish>(ended[0]) == Finish::kEndToken);

  CHECK_THROWS_AS(run_alone(model, request_of(1000, 1)), Error);
  CHECK_THROWS_AS(run_alone(model, request_of(0, 1)), Error);
  CHECK_THROWS_AS(run_alone(model, {.prompt = {kVocabulary}, .max_new_tokens = 1}), Error);
}

TEST_CASE_FIXTURE(Fixture, "the cache grows with the tokens held, and a cancelled request's blocks are used again") {
  const EngineOptions limits = {.context = 1'000'000};
  const Index block = limits.kv_layout(checkpoint.config).block_bytes();
  Engine engine(model, limits);
  const RequestId first = engine.submit(request_of(130, 500));
  int events = 0;
  engine.step([&](const TokenEvent& /*event*/) {
    if (++events == 3) engine.cancel(first);
  });
  CHECK(events == 3);
  CHECK(engine.kv_bytes() == 3 * block);

  const RequestId second = engine.submit(request_of(191, 2));
  const Recorder recorder;
  engine.finish(recorder);
  CHECK(recorder.traces == std::map<RequestId, Trace>{{second, run_alone(model, request_of(191, 2))}});
  CHECK(engine.kv_bytes() == 3 * block);
}

TEST_CASE_FIXTURE(Fixture, "whichever call upstream fails, the engine says so, leaks nothing, and can go on") {
  const EngineRequest request = request_of(66, 2);
  const Trace expected = run_alone(model, request);
  for (const std::string& name : all_allocators()) {
    CAPTURE(name);
    // Returns whether the engine reported a failure, if it got as far as that call.
    const auto run_failing = [&](Index first, Index last) -> std::optional<bool> {
      UnreliableMemory upstream;
      Memory failing(upstream.under(name));
      const ModelRunner other(checkpoint, options, failing);
      failing.trim();
      upstream.calls = 0;
      upstream.first_failing_call = first;
      upstream.last_failing_call = last;
      Engine engine(other, {.context = 1000});
      engine.submit(request);
      const Recorder recorder;
      bool reported = false;
      try {
        engine.finish(recorder);
      } catch (const std::bad_alloc&) {
        reported = true;
        upstream.first_failing_call = UnreliableMemory::kNever;
        engine.finish(recorder);
      }
      REQUIRE(recorder.traces[0] == expected);
      engine.trim();
      REQUIRE(upstream.live_blocks == 0);
      return upstream.calls > first ? std::optional(reported) : std::nullopt;
    };
    Index call = 0;
    for (; const std::optional<bool> reported = run_failing(call, UnreliableMemory::kNever); ++call) {
      REQUIRE(*reported);
      REQUIRE(run_failing(call, call) == false);  // after one refusal it trims, and asks again
    }
    CHECK(call >= 2);
  }
}

TEST_CASE_FIXTURE(TinyModel, "the scratch of a long prefill is given back before decoding") {
  for (const std::string& name : all_allocators()) {
    CAPTURE(name);
    Memory memory(choose_allocator(name));
    const ModelRunner model(checkpoint, options, memory);
    Engine engine(model, {.context = 1000});
    engine.submit(request_of(801, 5));
    engine.finish(Recorder(), 801);
    CHECK(memory.usage(Pool::kTemporaries).reserved.live_bytes == 0);
    CHECK(memory.usage(Pool::kCache).requested.live_bytes == engine.kv_bytes());
  }
}

TEST_CASE_FIXTURE(TinyModel, "a forward pass never touches the heap, as its context grows") {
  for (const std::string& name : all_allocators()) {
    CAPTURE(name);
    Memory memory(choose_allocator(name));
    const ModelRunner model(checkpoint, options, memory);
    const KvLayout layout = EngineOptions().kv_layout(checkpoint.config);
    const Buffer<std::byte> block(memory.cache(), 1, layout.block_bytes());
    std::ranges::fill(block.span(), std::byte{0});
    const std::vector<std::byte*> table(100, block.data());
    for (Index position = 0; position < 6400; position += 300) {
      const Batch batch = {layout, {5}, {position}, {{0, 1, position, table.data()}}, {0}};
      const Index requests_before = memory.usage().requested.calls;
      const Index before = heap_calls();
      model.decoder().logits(model.decoder().forward(batch, [](Index /*layer*/) {}));
      REQUIRE(heap_calls() == before);
      REQUIRE(memory.usage().requested.calls > requests_before);
    }
  }
}

}  // namespace tarn::test
