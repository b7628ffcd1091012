#include "app/commands/info/advice.h"

#include <functional>
#include <optional>

#include "app/cli/parsers.h"
#include "core/units.h"
#include "models/checkpoint/quant_preset.h"
#include "models/service/memory_plan.h"

namespace tarn::info {
namespace {

// Below this, other savings are worth their cost too.
constexpr Index kUsefulContext = 2048;
constexpr Index kContextMultiple = 256;

struct Saving {
  Advice advice;
  std::function<void(LoadOptions&)> apply;
};

// The values of one setting, from the mildest.
using Savings = std::vector<Saving>;

Savings shorter_steps(const LoadOptions& load) {
  Savings savings;
  for (const Index tokens : {128, 32}) {
    if (tokens >= load.engine.max_num_batched_tokens) continue;
    savings.push_back({{{"-ub", std::to_string(tokens)}, "a slower prefill"},
                       [tokens](LoadOptions& trial) { trial.engine.max_num_batched_tokens = tokens; }});
  }
  return savings;
}

Savings smaller_kv_types(const cli::EngineFlags& flags, const LoadOptions& load) {
  Savings savings;
  for (const DType type : {DType::kQ8_0, DType::kQ4_0}) {
    const auto is_as_small = [type](DType given) { return given == type || given == DType::kQ4_0; };
    if (is_as_small(load.engine.key_type) && is_as_small(load.engine.value_type)) continue;
    const std::string name(cli::kv_type_name(type));
    std::vector<std::string> words = {"--kv", name};
    if (flags.key_type || flags.value_type) words = {"-ctk", name, "-ctv", name};  // --kv would not override them
    savings.push_back({{words, "a less exact KV cache"},
                       [type](LoadOptions& trial) { trial.engine.key_type = trial.engine.value_type = type; }});
  }
  return savings;
}

Savings smaller_weight_types(const Checkpoint& checkpoint, const LoadOptions& load) {
  const auto weights_bytes = [&](const QuantPreset* preset) {
    RunnerOptions runner = load.runner;
    runner.weights.preset = preset;
    return MemoryEstimator(checkpoint, runner).estimate(load.engine, /*scoring=*/false).weights;
  };
  Savings savings;
  Index smallest = weights_bytes(load.runner.weights.preset);
  for (const QuantPreset& preset : quant_presets()) {
    const Index bytes = weights_bytes(&preset);
    if (bytes >= smallest) continue;
    smallest = bytes;
    savings.push_back({{{"--weights", std::string(preset.name)}, "less exact weights"},
                       [&preset](LoadOptions& trial) { trial.runner.weights.preset = &preset; }});
  }
  return savings;
}

// The last resort.
Savings weights_on_disk(const LoadOptions& load) {
  if (!load.runner.backend->can_map_weights()) return {};
  Savings savings;
  for (const Index mebibytes : {*load.memory_limit / 2 / kMiB, Index{0}}) {
    savings.push_back(
        {{{"--resident-weights", fmt::format("{}MiB", mebibytes)}, "weights read from disk, slowly"},
         [mebibytes](LoadOptions& trial) { trial.runner.weights.max_resident_bytes = mebibytes * kMiB; }});
  }
  return savings;
}

Advice combined(Advice first, const Advice& second) {
  first.flags.insert(first.flags.end(), second.flags.begin(), second.flags.end());
  first.effect += (first.effect.empty() || second.effect.empty() ? "" : "; ") + second.effect;
  return first;
}

class Adviser {
 public:
  // `load` has a memory limit, so that the plan leaves no weights on disk by itself.
  Adviser(const Checkpoint& checkpoint, const LoadOptions& load) : checkpoint_(checkpoint), load_(load) {}

  // In round numbers, unless it is the whole one.
  Index context_with(const LoadOptions& trial) const {
    const Index context = MemoryPlan(checkpoint_, trial).longest_context();
    return context == load_.engine.context ? context : context / kContextMultiple * kContextMultiple;
  }

  // The mildest that makes room for the whole context.
  std::optional<Advice> alone(const Savings& savings) const {
    for (const Saving& saving : savings) {
      LoadOptions trial = load_;
      saving.apply(trial);
      if (context_with(trial) == load_.engine.context) return saving.advice;
    }
    return {};
  }

  // A shorter context, with as many of these settings as a useful one takes, in their order.
  std::optional<Advice> with_shorter_context(const std::vector<Savings>& settings) const {
    Trial best = {load_, {}, context_with(load_)};
    for (const Savings& savings : settings) {
      const Trial before = best;
      for (const Saving& saving : savings) {
        if (best.context >= std::min(kUsefulContext, load_.engine.context)) break;
        Trial trial = {before.load, combined(before.advice, saving.advice)};
        saving.apply(trial.load);
        trial.context = context_with(trial.load);
        if (trial.context > best.context || best.context == 0) best = trial;
      }
    }
    if (best.context == 0) return {};
    if (best.context == load_.engine.context) return best.advice;
    return combined({{"-c", std::to_string(best.context)}, "a shorter context"}, best.advice);
  }

 private:
  struct Trial {
    LoadOptions load;
    Advice advice;
    Index context = 0;
  };

  const Checkpoint& checkpoint_;
  const LoadOptions& load_;
};

}  // namespace

std::vector<Advice> advise(const Checkpoint& checkpoint, const cli::EngineFlags& flags, const LoadOptions& load,
                           Index limit) {
  LoadOptions capped = load;
  if (load.memory_limit != limit) capped.memory_limit = limit - limit / 32;  // what is available varies from run to run
  const Adviser adviser(checkpoint, capped);
  const std::vector<Savings> settings = {shorter_steps(load), smaller_weight_types(checkpoint, load),
                                         smaller_kv_types(flags, load)};

  std::vector<Advice> advice;
  const auto add = [&](const std::optional<Advice>& way) {
    if (way && std::ranges::count(advice, way->flags, &Advice::flags) == 0) advice.push_back(*way);
  };
  add(adviser.with_shorter_context({}));
  for (const Savings& savings : settings) add(adviser.alone(savings));
  add(adviser.with_shorter_context(settings));
  if (advice.empty()) add(adviser.with_shorter_context({shorter_steps(load), weights_on_disk(capped)}));
  return advice;
}

}  // namespace tarn::info
