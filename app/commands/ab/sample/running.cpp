#include "app/commands/ab/sample/running.h"

#include <thread>

#include "alloc/system.h"
#include "app/commands/ab/sample/batch_file.h"
#include "app/commands/ab/sample/clients.h"

namespace tarn::ab {
namespace {

// The traffic's KV cache holds this many of its longest sequences, so old prefixes are evicted.
constexpr Index kSequencesInCache = 4;
constexpr Index kStepsBeforeGivingUp = 3;
// A server trims the C library's heap once a second, which is about this many steps of a small model.
constexpr Index kStepsBetweenHeapTrims = 64;
// Long enough for the worker threads to fall asleep.
constexpr std::chrono::milliseconds kIdleGap(100);

EngineRequest greedy(std::vector<Token> prompt, Index new_tokens) {
  return {.prompt = std::move(prompt), .max_new_tokens = new_tokens, .sampling = {.temperature = 0}};
}

void configure_server(LoadOptions& load, const Model& model) {
  EngineOptions& engine = load.engine;
  engine.favors_latency = true;
  engine.cache_blocks = kSequencesInCache * ceil_div(engine.context, kBlockTokens);
  // With a clock, an arm that is slower would get other steps.
  engine.step_clock = nullptr;
  engine.relative_cost = static_cast<double>(model.checkpoint().parameters()) / kTypicalParameters;
}

void run_all_at_once(const Workload& workload, Clients& clients) {
  for (const Workload::Item& item : workload.items) clients.submit(greedy(item.prompt, item.new_tokens));
  clients.wait_for_all();
}

void run_conversation(const Workload& workload, Service& service, Clients& clients) {
  std::vector<Token> history;
  const auto keep = [&](const TokenEvent& event) {
    history.push_back(event.token);
    return true;
  };
  for (const Workload::Item& item : workload.items) {
    if (!history.empty()) service.trim();  // while the user would type
    history.insert(history.end(), item.prompt.begin(), item.prompt.end());
    clients.submit(greedy(history, item.new_tokens), keep);
    clients.wait_for_all();
  }
}

void run_traffic(const Workload& workload, Service& service, Clients& clients, MemoryMeter& meter) {
  Index steps = 0;
  const auto step = [&] {
    if (++steps % kStepsBetweenHeapTrims == 0) clients.wait_during([] { system_heap().trim(); });
    return clients.step();
  };
  const auto go_idle = [&] {
    while (step()) {
    }
    system_heap().trim();
    meter.mark();
    std::this_thread::sleep_for(kIdleGap);
  };
  for (const Workload::Item& item : workload.items) {
    if (item.follows_idle_gap) {
      go_idle();
      service.trim();
    }
    for (Index i = 0; i < item.steps_before; ++i) step();
    EngineRequest request = greedy(item.prompt, item.new_tokens);
    if (item.cancel_after == 0) {
      clients.submit_and_abandon(std::move(request), kStepsBeforeGivingUp);
    } else {
      clients.submit(std::move(request), [left = item.cancel_after](const TokenEvent&) mutable { return --left > 0; });
    }
  }
  go_idle();
}

void run_batch_file(BatchFile& file, Index parallel, Clients& clients) {
  for (std::vector<PreparedRequest> requests; !(requests = file.next()).empty();) {
    for (PreparedRequest& request : requests) {
      if (request.engine.max_new_tokens == 0 && !request.labels) continue;
      const auto until_stop_string = [output = std::move(request.output)](const TokenEvent& event) mutable {
        if (event.finish == Finish::kNotYet) output.add(event.token, [](Event&& /*text*/) {});
        return !output.found_stop_string();
      };
      const bool is_all_sampled = !request.labels && !request.engine.score_prompt;
      clients.submit(std::move(request.engine), is_all_sampled ? until_stop_string : Clients::Reader());
    }
    while (clients.waiting() >= parallel && clients.step()) {
    }
  }
  clients.wait_for_all();
}

}  // namespace

LoadOptions load_options_for(const Workload& workload, SettingFlags& flags, const Model& model,
                             AllocatorChoice allocator) {
  LoadOptions load = flags.engine.load_options(model, std::move(allocator));
  flags.drafts.apply(model, load);
  EngineOptions& engine = load.engine;
  engine.max_num_seqs = workload.parallel;
  const bool shares_prefixes = workload.is_conversation || workload.is_traffic || workload.batch_file;
  engine.prefix_cache = shares_prefixes && !flags.engine.no_prefix_cache;
  if (workload.batch_file) {
    load.shares_kv_cache = true;
    return load;
  }
  const Index longest = workload.longest_sequence();
  if (longest > engine.context) {
    throw Error(fmt::format("the workload needs a context of {} tokens, and has {}", longest, engine.context),
                "raise -c, or lower -n, or give a shorter text or another workload");
  }
  load.min_context = engine.context = longest;
  if (workload.is_traffic) configure_server(load, model);
  return load;
}

Sample run_workload(const Workload& workload, const Model& model, const LoadOptions& load, Service& service,
                    MemoryMeter& meter) {
  Clients clients(service.engine());
  if (workload.batch_file) {
    BatchFile file(*workload.batch_file, model, load);
    run_batch_file(file, workload.parallel, clients);
  } else if (workload.is_traffic) {
    run_traffic(workload, service, clients, meter);
  } else if (workload.is_conversation) {
    run_conversation(workload, service, clients);
  } else {
    run_all_at_once(workload, clients);
  }
  meter.measure_idle([&] { service.trim(); });
  return clients.finish();
}

}  // namespace tarn::ab
