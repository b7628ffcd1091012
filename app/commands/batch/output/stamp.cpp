#include "app/commands/batch/output/stamp.h"

#include <array>

#include "core/error.h"
#include "core/hash/checksum.h"
#include "core/strings.h"
#include "models/service/settings.h"

namespace tarn::batch {
namespace {

constexpr std::string_view kPrefix = "batch_req_tarn";
constexpr std::string_view kNoLimit = "-1";

// A digest has these in this order, and then the settings. Outputs store it, so a new flag must come after them all.
constexpr auto kModelFlags = std::to_array<std::string_view>({"kv", "weights"});
constexpr auto kPromptFlags = std::to_array<std::string_view>(
    {"chat-template-file", "system-prompt", "raw", "special", "no-bos", "prompt", "choices", "schema-in-prompt"});

std::vector<std::string_view> digested_flags() {
  std::vector<std::string_view> flags(kModelFlags.begin(), kModelFlags.end());
  flags.insert(flags.end(), kPromptFlags.begin(), kPromptFlags.end());
  for (const Setting& setting : all_settings()) flags.push_back(setting.alias);
  return flags;
}

// Those of the model, or else the others.
std::string changed_flags(const Stamp& one, const Stamp& other, bool of_model) {
  if (!one.details || !other.details) return "";
  const std::string& a = one.details->digest;
  const std::string& b = other.details->digest;
  std::string names;
  for (size_t at = 0; const std::string_view flag : digested_flags()) {
    const bool differs = at < std::min(a.size(), b.size()) && a.substr(at, 2) != b.substr(at, 2);
    at += 2;
    if (!differs || contains(kModelFlags, flag) != of_model) continue;
    names += names.empty() ? "" : " and ";
    if (flag == "prompt") {
      names += "another prompt template (-p or -f)";
    } else if (flag == "kv") {
      names += "another cache type (--kv)";
    } else {
      names += flag == "date" ? "the date " + other.date : fmt::format("another --{}", flag);
    }
  }
  return names;
}

std::string limit_text(Index tokens) { return tokens == kUnlimited ? std::string(kNoLimit) : std::to_string(tokens); }

std::uint64_t hash_in(std::string_view text) { return std::strtoull(std::string(text).c_str(), nullptr, 16); }

}  // namespace

std::string TokenLimits::flags_unlike(const TokenLimits& other) const {
  const std::string first = max_tokens == other.max_tokens ? "" : "-n " + limit_text(max_tokens);
  return context == other.context ? first : fmt::format("{}{}-c {}", first, first.empty() ? "" : " and ", context);
}

TokenLimits TokenLimits::raised_to(const TokenLimits& other) const {
  return {std::max(max_tokens, other.max_tokens), std::max(context, other.context)};
}

std::string Stamp::id(std::uint64_t key) const {
  std::string id = fmt::format("{}{}_{}_{:016x}_{:016x}_{:016x}", kPrefix, details ? 2 : 1, date, model, settings, key);
  if (!details) return id;
  return fmt::format("{}_{}_{}_{:016x}_{}", id, limit_text(details->limits.max_tokens), details->limits.context,
                     details->settings, details->digest);
}

std::optional<std::pair<Stamp, std::uint64_t>> Stamp::read(std::string_view id) {
  if (!id.starts_with(kPrefix)) return {};
  const std::vector<std::string_view> parts = split(id.substr(kPrefix.size()), '_');
  const std::optional<int> version = number_in<int>(parts[0]);
  if (version > 2) throw Error("a newer tarn wrote it", "upgrade tarn");
  if (parts.size() != (version == 2 ? 9 : 5)) return {};
  Stamp stamp = {std::string(parts[1]), hash_in(parts[2]), hash_in(parts[3])};
  if (version == 2) {
    const std::optional<Index> max_tokens = parts[5] == kNoLimit ? kUnlimited : number_in<Index>(parts[5]);
    const std::optional<Index> context = number_in<Index>(parts[6]);
    if (!max_tokens || !context) return {};
    stamp.details = {hash_in(parts[7]), {*max_tokens, *context}, std::string(parts[8])};
  }
  return std::pair(stamp, hash_in(parts[4]));
}

std::string Stamp::difference_from(const Stamp& other) const {
  const bool has_same_settings =
      details && other.details ? details->settings == other.details->settings : settings == other.settings;
  if (model == other.model && has_same_settings) return "";
  if (std::string flags = changed_flags(*this, other, model != other.model); !flags.empty()) return flags;
  if (model != other.model)
    return details && other.details ? "another model, --lora or --device"
                                    : "another model, --weights, --lora, --device or cache type";
  return date == other.date ? "other settings" : fmt::format("other settings, or the date {}", other.date);
}

void Stamp::absorb(const Stamp& other) {
  if (!details) details = other.details;
  if (other.details) details->limits = details->limits.raised_to(other.details->limits);
}

std::string digest_of(const std::map<std::string, std::string>& values) {
  std::string digest;
  for (const std::string_view flag : digested_flags()) {
    const auto found = values.find(std::string(flag));
    digest += fmt::format("{:02x}", found == values.end() ? 0 : Checksum().add(found->second).value() % 256);
  }
  return digest;
}

}  // namespace tarn::batch
