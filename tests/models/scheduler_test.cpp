#include <doctest/doctest.h>

#include "tests/models/tiny_model.h"

namespace tarn::test {
namespace {

// What a step takes on an imaginary machine, in seconds. It is not the sum that the scheduler assumes.
struct MachineSpeed {
  double reading_weights = 0.01;
  double per_row = 0.002;
  double per_key = 1e-6;  // that a row attends to

  double seconds(const Batch& step) const {
    double attention = 0;
    for (const Index position : step.positions) attention += per_key * static_cast<double>(position);
    return std::hypot(reading_weights, per_row * static_cast<double>(step.rows())) + attention;
  }
};

// An engine that favors latency, with a clock that runs as on that machine, give or take a tenth.
struct Simulation {
  struct Step {
    Index rows;
    double seconds;
  };

  Simulation(const ModelRunner& model, const EngineOptions& options, MachineSpeed speed = {})
      : engine(model, with_clock(options)) {
    engine.set_progress_callback([this, speed](const Batch& step, double share_done) {
      if (share_done > 0) return;
      steps.push_back(
          {step.rows(), slowdown * speed.seconds(step) * (0.9 + static_cast<double>(random() % 200) / 1000)});
      now += steps.back().seconds;
    });
  }

  EngineOptions with_clock(EngineOptions options) {
    options.step_clock = [this] { return now; };
    options.favors_latency = true;
    return options;
  }

  // Prompts with different first tokens share nothing.
  RequestId submit(Index size, Index new_tokens, Token first) {
    EngineRequest request = request_of(size, new_tokens);
    request.score_prompt = false;
    request.prompt[0] = first;
    return engine.submit(request);
  }

  bool has_begun(RequestId id) const { return recorder.traces.contains(id); }

  std::vector<Step> run(Index count) {
    steps.clear();
    for (Index i = 0; i < count; ++i) engine.step(recorder);
    return steps;
  }

  std::vector<Step> run_until_first_token(RequestId id) {
    steps.clear();
    while (!has_begun(id)) REQUIRE(engine.step(recorder));
    return steps;
  }

  double now = 0;
  double slowdown = 1;
  std::mt19937 random{1};
  std::vector<Step> steps;
  Recorder recorder;
  Engine engine;
};

double seconds_at(std::vector<Simulation::Step> steps, double quantile) {
  std::ranges::sort(steps, {}, &Simulation::Step::seconds);
  return steps[static_cast<size_t>(quantile * static_cast<double>(steps.size() - 1))].seconds;
}

}  // namespace

TEST_CASE_FIXTURE(Fixture, "a stream keeps flowing during a long prompt, whose chunks fill their time") {
  for (const MachineSpeed speed : {MachineSpeed{}, {0.1, 0.01, 2e-6}, {0.002, 5e-5, 2e-8}}) {
    CAPTURE(speed.reading_weights);
    Simulation simulation(model, {.context = 4100, .max_num_seqs = 2, .drafts = true}, speed);
    simulation.run_until_first_token(simulation.submit(5, 4000, 0));
    const double usual = seconds_at(simulation.run(30), 0.5);
    const auto steps = simulation.run_until_first_token(simulation.submit(4000, 1, 1));
    CHECK(seconds_at(steps, 0.99) < 5 * usual);
    CHECK(seconds_at(steps, 0.5) > 2.5 * usual);
    const auto largest = [](auto some) { return std::ranges::max(some, {}, &Simulation::Step::rows).rows; };
    CHECK(largest(std::span(steps).subspan(10, 5)) > largest(std::span(steps).last(5)));
  }
}

TEST_CASE_FIXTURE(Fixture, "chunks regain their size after the machine was busy") {
  Simulation simulation(model, {.context = 8100, .max_num_seqs = 2}, {0.01, 0.002, 0});
  simulation.run_until_first_token(simulation.submit(5, 4000, 0));
  const double usual = seconds_at(simulation.run(30), 0.5);
  simulation.submit(8000, 1, 1);
  for (int i = 0; i < 150; ++i) {
    simulation.slowdown = 1 + i / 30.0 + (i % 20 < 10 ? 0 : 1);
    simulation.run(1);
  }
  simulation.slowdown = 1;
  simulation.run(150);
  const auto steps = simulation.run(50);
  CHECK(seconds_at(steps, 1) < 5 * usual);
  CHECK(seconds_at(steps, 0.5) > 2.5 * usual);
}

TEST_CASE_FIXTURE(Fixture, "chunks are larger while several prompts wait") {
  const auto chunk_with = [&](Token prompts) {
    Simulation simulation(model, {.context = 1000, .max_num_seqs = 8});
    simulation.run_until_first_token(simulation.submit(5, 900, 0));
    simulation.run(10);
    for (Token i = 1; i <= prompts; ++i) simulation.submit(900, 1, i);
    return simulation.run(10).back().rows;
  };
  CHECK(chunk_with(4) > 2 * chunk_with(1));
}

TEST_CASE_FIXTURE(Fixture, "with nobody decoding, a step takes about a second at any depth") {
  Simulation simulation(model, {.context = 4100}, {0.02, 0.004, 4e-6});
  const auto steps = simulation.run_until_first_token(simulation.submit(4000, 1, 0));
  CHECK(seconds_at(steps, 1) < 1.5);
  CHECK(seconds_at(steps, 0.25) > 0.75);
}

TEST_CASE_FIXTURE(Fixture, "a short prompt passes long ones, which would fill the slots or the cache") {
  for (const EngineOptions& limits : {EngineOptions{.context = 2100, .max_num_seqs = 2},
                                      EngineOptions{.context = 2100, .max_num_seqs = 8, .cache_blocks = 40}}) {
    Simulation simulation(model, limits);
    for (Token i = 0; i < 3; ++i) simulation.submit(2000, 5, i);
    simulation.run(2);
    const auto steps = simulation.run_until_first_token(simulation.submit(20, 5, 3));
    CHECK(steps.size() == 1);
    CHECK(steps[0].seconds < 0.2);  // the long prompt does not fill that step up to a second
    CHECK(simulation.engine.load().running == 2);
    CHECK(simulation.engine.load().waiting == 2);
  }
}

TEST_CASE_FIXTURE(Fixture, "a long prompt that is mostly cached counts as a short one") {
  Simulation simulation(model, {.context = 1000, .prefix_cache = true});
  simulation.run_until_first_token(simulation.submit(900, 1, 0));
  const RequestId shorter = simulation.submit(100, 1, 1);
  simulation.run_until_first_token(simulation.submit(900, 1, 0));
  CHECK(!simulation.has_begun(shorter));
}

TEST_CASE_FIXTURE(Fixture, "short prompts that never stop coming do not starve a long one") {
  for (const Index blocks : {13, 100}) {
    for (const Index slots : {1, 4}) {
      CAPTURE(blocks);
      CAPTURE(slots);
      Simulation simulation(model, {.context = 800, .max_num_seqs = slots, .cache_blocks = blocks});
      simulation.submit(40, 20, 0);
      const RequestId id = simulation.submit(700, 1, 1);
      for (int step = 0; step < 200 && !simulation.has_begun(id); ++step) {
        while (simulation.engine.load().waiting < 6) simulation.submit(70, 2, 2);
        simulation.run(1);
      }
      CHECK(simulation.has_begun(id));
      CHECK(simulation.has_begun(id + 1));
    }
  }
}

TEST_CASE_FIXTURE(Fixture, "short prompts are not held up while a long one waits for an older answer's blocks") {
  Simulation simulation(model, {.context = 800, .max_num_seqs = 4, .cache_blocks = 13});
  simulation.run_until_first_token(simulation.submit(300, 100, 0));
  const RequestId long_one = simulation.submit(700, 1, 1);
  for (Token i = 2; i < 10; ++i) CHECK(simulation.run_until_first_token(simulation.submit(5, 1, i)).size() == 1);
  CHECK(!simulation.has_begun(long_one));
}

TEST_CASE("favoring latency changes no result, with shared prefixes, drafts and a tight cache") {
  for (const Layers layers : {Layers::kFullAttention, Layers::kSlidingWindow, Layers::kRecurrent}) {
    const ModelWith weights(layers);
    Memory memory(choose_allocator("malloc"));
    const ModelRunner model(weights.checkpoint, weights.options, memory);
    const EngineOptions limits = {.context = 448,
                                  .max_num_batched_tokens = 100,
                                  .max_num_seqs = 4,
                                  .prefix_cache = true,
                                  .drafts = true,
                                  .cache_blocks = layers == Layers::kFullAttention ? 9 : 15};
    Simulation simulation(model, limits);
    std::mt19937 random(2);
    std::vector<EngineRequest> requests;
    for (int i = 0; i < 16; ++i) {
      EngineRequest request = request_of(static_cast<Index>(1 + random() % 300), static_cast<Index>(random() % 140));
      request.penalties.biases = {{3, 14}, {4, 12}};  // so that the answer repeats itself, and is drafted
      if (i % 3 > 0) std::ranges::fill(std::span(request.prompt).first(request.prompt.size() / 2), 7);
      simulation.engine.submit(requests.emplace_back(request));
      simulation.run(static_cast<Index>(random() % 12));
    }
    simulation.engine.finish(simulation.recorder);
    for (RequestId id = 0; id < std::ssize(requests); ++id)
      CHECK(simulation.recorder.traces[id] == run_alone(model, requests[id]));
    CHECK(simulation.engine.draft_counts().accepted > 0);
    CHECK(simulation.engine.cache().available_blocks() == limits.max_blocks());
  }
}

TEST_CASE_TEMPLATE("prompts that wait their turn still compute a common prefix once", T, Fixture, RecurrentFixture) {
  const T fixture;
  Simulation simulation(fixture.model, {.context = 2000, .max_num_seqs = 4, .prefix_cache = true});
  for (Token own = 10; own < 16; ++own) {
    EngineRequest request = request_of(641, 1);
    request.prompt.back() = own;
    request.prompt.insert(request.prompt.end(), 600, own);
    simulation.engine.submit(request);
  }
  Index rows = 0;
  for (const Simulation::Step& step : simulation.run(100)) rows += step.rows;
  CHECK(rows == 640 + 6 * 601);
}

TEST_CASE_FIXTURE(Fixture, "a preempted answer goes on before a new one begins, and the load says so") {
  Simulation simulation(model, {.context = 384, .max_num_seqs = 2, .cache_blocks = 6});
  simulation.submit(11, 250, 0);
  const RequestId preempted = simulation.submit(13, 250, 1);
  simulation.run(200);
  const RequestId newcomer = simulation.submit(3, 1, 2);
  const RequestId cancelled = simulation.submit(3, 1, 3);
  simulation.engine.cancel(cancelled);
  simulation.run(10);
  const EngineLoad load = simulation.engine.load();
  CHECK(std::tuple(load.running, load.waiting, load.preemptions) == std::tuple(1, 2, 1));
  CHECK(!simulation.has_begun(newcomer));
  simulation.engine.finish(simulation.recorder);
  CHECK(simulation.recorder.traces[preempted].size() == 250);
  CHECK(!simulation.has_begun(cancelled));
}

TEST_CASE_FIXTURE(TinyModel, "where people wait, the scratch of one prompt is kept for the next") {
  Memory memory(choose_allocator("arena"));
  const ModelRunner model(checkpoint, options, memory);
  Simulation simulation(model, {.context = 1000}, {1e-4, 1e-5, 0});
  const auto steps = simulation.run_until_first_token(simulation.submit(900, 5, 0));
  REQUIRE(std::ranges::max(steps, {}, &Simulation::Step::rows).rows == 512);
  const Index reserved = memory.usage(Pool::kTemporaries).reserved.live_bytes;
  simulation.run(4);
  CHECK(memory.usage(Pool::kTemporaries).reserved.live_bytes == reserved);
}

}  // namespace tarn::test
