#include "app/commands/batch/output/stamp.h"

#include "core/error.h"
#include "core/strings.h"

namespace tarn::batch {
namespace {

constexpr std::string_view kPrefix = "batch_req_tarn";
constexpr int kVersion = 1;

}  // namespace

std::string Stamp::id(std::uint64_t key) const {
  return fmt::format("{}{}_{}_{:016x}_{:016x}_{:016x}", kPrefix, kVersion, date, model, settings, key);
}

std::optional<std::pair<Stamp, std::uint64_t>> Stamp::read(std::string_view id) {
  if (!id.starts_with(kPrefix)) return {};
  const std::vector<std::string_view> parts = split(id.substr(kPrefix.size()), '_');
  if (number_in<int>(parts[0]) > kVersion) throw Error("a newer tarn wrote it", "upgrade tarn");
  if (parts.size() != 5) return {};
  const auto hash = [&](size_t part) { return std::strtoull(std::string(parts[part]).c_str(), nullptr, 16); };
  return std::pair(Stamp{std::string(parts[1]), hash(2), hash(3)}, hash(4));
}

std::string Stamp::difference_from(const Stamp& other) const {
  if (model != other.model) return "another model, --weights, --lora, --device or cache type";
  if (settings == other.settings) return "";
  return date == other.date ? "other settings" : fmt::format("other settings, or the date {}", other.date);
}

}  // namespace tarn::batch
