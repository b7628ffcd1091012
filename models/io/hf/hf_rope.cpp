#include "models/io/hf/hf_rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/portable_math.h"

namespace tarn {
namespace {

std::vector<double> numbers_in(const Json& object, std::string_view key) {
  std::vector<double> numbers;
  for (const Json& value : member(object, key)) numbers.push_back(value_as<double>(value, key));
  if (numbers.empty())
    throw Error(fmt::format(R"("{}" is missing or empty)", key), "correct it, or download the model again");
  return numbers;
}

// Llama 3 scales only the low frequencies, which complete few periods within its original context.
void read_llama3_scaling(const Json& scaling, RopeConfig& rope) {
  const auto low = field<double>(scaling, "low_freq_factor");
  const auto high = field<double>(scaling, "high_freq_factor");
  for (Index pair = 0; pair < rope.rotary_dim / 2; ++pair) {
    const double periods = static_cast<double>(rope.original_context) * rope.frequency(pair) / (2 * std::numbers::pi);
    const double kept = std::clamp((periods - low) / (high - low), 0.0, 1.0);
    rope.freq_factors.push_back(1 / (kept + (1 - kept) / field<double>(scaling, "factor")));
  }
}

// Only the highest frequencies rotate, but their dimensions pair up across the whole head.
void read_proportional_scaling(const Json& scaling, RopeConfig& rope) {
  constexpr double kNoRotation = 1e30;  // the divisor that GGUF files have for the rest
  const double rotated_pairs =
      std::floor(field<double>(scaling, "partial_rotary_factor", 1) * static_cast<double>(rope.rotary_dim) / 2);
  for (Index pair = 0; pair < rope.rotary_dim / 2; ++pair)
    rope.freq_factors.push_back(static_cast<double>(pair) < rotated_pairs ? 1 : kNoRotation);
  rope.factor = field<double>(scaling, "factor", 1);
}

void read_scaling(const Json& scaling, Index context, RopeConfig& rope) {
  const auto type = field<std::string>(scaling, "rope_type", field<std::string>(scaling, "type", "default"));
  const auto original = static_cast<double>(rope.original_context);
  const auto factor = field<double>(scaling, "factor", static_cast<double>(context) / original);
  if (type == "linear") {
    rope.factor = field<double>(scaling, "factor");
  } else if (type == "proportional") {
    read_proportional_scaling(scaling, rope);
  } else if (type == "llama3") {
    read_llama3_scaling(scaling, rope);
  } else if (type == "longrope" || type == "su" || (type == "yarn" && scaling.contains("long_factor"))) {
    rope.freq_factors = numbers_in(scaling, "short_factor");
    rope.long_freq_factors = numbers_in(scaling, "long_factor");
    const double usual = factor > 1 ? std::sqrt(1 + portable::log(factor) / portable::log(original)) : 1;
    rope.attention_factor = field<double>(scaling, "attention_factor", usual);
  } else if (type == "yarn") {
    rope.factor = factor;
    rope.yarn = {field<double>(scaling, "beta_fast", 32), field<double>(scaling, "beta_slow", 1),
                 field<bool>(scaling, "truncate", true)};
    const auto mscale = field<double>(scaling, "mscale", 0);
    const auto mscale_all_dim = field<double>(scaling, "mscale_all_dim", 0);
    const double usual = mscale != 0 && mscale_all_dim != 0
                             ? rope.default_attention_factor(mscale) / rope.default_attention_factor(mscale_all_dim)
                             : rope.default_attention_factor();
    rope.attention_factor = field<double>(scaling, "attention_factor", usual);
  } else if (type != "default") {
    throw Error(fmt::format("the RoPE scaling '{:.80}' is not supported", type), "use the model's version without it");
  }
}

// Version 5 of transformers moved the base and the scaling under rope_parameters, and there under the type of layer.
// The older rope_scaling replaces rope_parameters, or if that is by type, adds to full attention's.
Json rope_parameters(const Json& config, bool is_local) {
  const Json& all = member(config, "rope_parameters");
  const bool is_by_type = all.contains("full_attention") || all.contains("sliding_attention");
  if (is_local && !is_by_type && !all.empty())
    throw Error("rope_parameters is not given for each type of layer", "correct it, or download the model again");
  if (is_local) return member(all, "sliding_attention");
  const Json& older = member(config, "rope_scaling");
  if (older.contains("full_attention")) return older["full_attention"];
  if (!is_by_type) return older.empty() ? all : older;
  Json merged = member(all, "full_attention");
  if (!older.empty()) merged.merge_patch(older);
  return merged;
}

}  // namespace

RopeConfig read_hf_rope(const Json& config, const HfRopeRequest& request) {
  const Json parameters = rope_parameters(config, request.is_local);
  constexpr std::string_view kPartial = "partial_rotary_factor";
  const double fraction = member(parameters, "rope_type") == "proportional"
                              ? 1
                              : field<double>(parameters, kPartial, field<double>(config, kPartial, 1));
  if (fraction != 1 && !(request.options.allows_partial && fraction > 0 && fraction < 1))
    throw Error(fmt::format("a partial_rotary_factor of {} is not supported in this family", fraction),
                "use another model");

  RopeConfig rope;
  const auto older_theta = field<double>(config, request.is_local ? "rope_local_base_freq" : "rope_theta", 1e4);
  rope.theta = field<double>(parameters, "rope_theta", older_theta);
  rope.rotary_dim = static_cast<Index>(static_cast<double>(request.head_dim) * fraction);
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  rope.original_context = field<Index>(config, kOriginal, field<Index>(parameters, kOriginal, request.context));
  require_sound(rope.original_context > 1, "the original context", rope.original_context);
  if (request.options.has_temperature)
    rope.temperature_scale = field<double>(parameters, keys::kTemperatureScale.hf, 0);
  rope.check(request.head_dim);
  read_scaling(parameters, request.context, rope);
  return rope;
}

}  // namespace tarn
