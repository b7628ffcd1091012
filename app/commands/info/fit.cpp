#include "app/commands/info/fit.h"

#include <array>
#include <nlohmann/json.hpp>

#include "core/strings.h"
#include "core/units.h"
#include "models/service/memory_plan.h"

namespace tarn::info {
namespace {

Fit::Verdict verdict_of(const Checkpoint& checkpoint, const MemoryPlan& plan) {
  using enum Fit::Verdict;
  const LoadOptions& load = plan.options();
  const Index context = plan.longest_context();
  if (context < std::min(load.min_context, load.engine.context)) return kTooLarge;
  if (plan.has_limited_weights() && !matrices_left_in_file(checkpoint, load.runner.weights).empty())
    return kWeightsOnDisk;
  return context < load.engine.context ? kShorterContext : kFits;
}

std::string verdict_in_words(const Fit& fit) {
  switch (fit.verdict) {
    using enum Fit::Verdict;
    case kFits: return "The model fits.";
    case kShorterContext:
      return fmt::format("The model fits only with a shorter context, which tarn would lower to {}.",
                         count_of(fit.context, "token"));
    case kWeightsOnDisk: return "The model does not fit, so it would run slowly, with some weights read from disk.";
    case kTooLarge: break;
  }
  return "The model does not fit.";
}

std::string summarize_fit(const Fit& fit, const LoadOptions& load, Index limit) {
  std::string summary = fmt::format(
      "{} With a context of {} it needs {} beside the program itself, and {}.", verdict_in_words(fit),
      count_of(load.engine.context, "token"), format_bytes(fit.needed_bytes),
      load.memory_limit == limit ? "the limit is " + format_bytes(limit) : format_bytes(limit) + " is available");
  if (load.shares_kv_cache && fit.verdict != Fit::Verdict::kTooLarge)
    summary += " The sequences share the KV cache, and wait for each other when it is full.";
  return summary;
}

}  // namespace

Fit judge_fit(const Checkpoint& checkpoint, const cli::EngineFlags& flags, const LoadOptions& load) {
  const MemoryPlan plan(checkpoint, load);
  Fit fit;
  fit.verdict = verdict_of(checkpoint, plan);
  fit.context = fit.verdict == Fit::Verdict::kTooLarge ? 0 : plan.longest_context();
  fit.needed_bytes = plan.needed_bytes();
  if (fit.verdict != Fit::Verdict::kFits) {
    LoadOptions unlimited = load;  // so that the plan gives up nothing but an optional MTP layer
    unlimited.memory_limit = kMaxBytes;
    unlimited.runner.mtp = plan.options().runner.mtp;
    fit.needed_bytes = MemoryPlan(checkpoint, unlimited).needed_bytes();
    fit.advice = advise(checkpoint, flags, load, plan.limit());
    if (load.memory_limit && fit.needed_bytes <= load.allocator.device->available_bytes()) {
      fit.advice.push_back({{"--memory-limit", fmt::format("{}MiB", ceil_div(fit.needed_bytes, kMiB))},
                            "more of the memory that is available"});
    }
  }
  fit.summary = summarize_fit(fit, load, plan.limit());
  return fit;
}

OrderedJson fit_json(const Fit& fit) {
  constexpr std::array kVerdictNames = {"fits", "shorter_context", "weights_on_disk", "too_large"};
  OrderedJson advice = OrderedJson::array();
  for (const Advice& way : fit.advice) advice.push_back({{"flags", way.flags}, {"effect", way.effect}});
  return {{"verdict", kVerdictNames[static_cast<size_t>(fit.verdict)]},
          {"summary", fit.summary},
          {"context", fit.context},
          {"needed_bytes", fit.needed_bytes},
          {"advice", advice}};
}

std::string fit_text(const Fit& fit) {
  std::string text = replace_all(fit.summary, ". ", ".\n") + "\n";
  if (fit.verdict == Fit::Verdict::kFits) return text;
  if (fit.advice.empty()) return text + "Free some memory, or use a smaller or more quantized model.\n";
  const auto flags_of = [](const Advice& way) { return fmt::format("{}", fmt::join(way.flags, " ")); };
  size_t width = 0;
  for (const Advice& way : fit.advice) width = std::max(width, flags_of(way).size());
  text += fit.advice.size() == 1 ? "It fits with this:\n" : "It fits with any one of these:\n";
  for (const Advice& way : fit.advice) text += fmt::format("  {:<{}}  {}\n", flags_of(way), width, way.effect);
  return text;
}

}  // namespace tarn::info
