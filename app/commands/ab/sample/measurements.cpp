#include "app/commands/ab/sample/measurements.h"

#include <spdlog/fmt/fmt.h>

#include <sstream>

#include "app/commands/ab/sample/optional_json.h"

namespace tarn::ab {

// nlohmann's JSON finds these by argument-dependent lookup.

static void to_json(nlohmann::json& json, const Footprint& footprint) {
  json = {{"rss_bytes", footprint.rss_bytes}, {"live_bytes", footprint.live_bytes}};
  write_optional(json, "held_bytes", footprint.held_bytes);
}

static void from_json(const nlohmann::json& json, Footprint& footprint) {
  footprint = {json.at("rss_bytes"), json.at("live_bytes")};
  read_optional(json, "held_bytes", footprint.held_bytes);
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TimelinePoint, seconds, memory)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PhaseCost, phase, calls, allocator_seconds, longest_call_seconds, page_faults)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Profile, timeline, phases)

namespace {

// A plug-in may have printed anything before the result.
constexpr std::string_view kResultStart = "\n{\"seconds\"";

}  // namespace

// Every build of tarn sends the time, the hash and the counts.
std::string Sample::serialize() const {
  nlohmann::json details = {{"first_token_seconds", first_token_seconds},
                            {"token_seconds", token_seconds},
                            {"profile", profile},
                            {"block_map", block_map}};
  write_optional(details, "peak", peak);
  write_optional(details, "idle", idle);
  write_optional(details, "trimmed", trimmed);
  const OrderedJson json = {{"seconds", seconds}, {"hash", hash}, {"counts", counts}, {"details", details}};
  return fmt::format("\n{}\n", json.dump());
}

std::optional<Sample> Sample::parse(std::string_view output) try {
  const size_t start = output.rfind(kResultStart);
  if (start == std::string_view::npos) return {};
  OrderedJson json;
  std::istringstream(std::string(output.substr(start))) >> json;
  Sample sample = {json.at("seconds"), json.at("hash"), json.at("counts")};
  if (!json.contains("details")) return sample;
  const nlohmann::json details = json["details"];
  details.at("first_token_seconds").get_to(sample.first_token_seconds);
  details.at("token_seconds").get_to(sample.token_seconds);
  details.at("profile").get_to(sample.profile);
  details.at("block_map").get_to(sample.block_map);
  read_optional(details, "peak", sample.peak);
  read_optional(details, "idle", sample.idle);
  read_optional(details, "trimmed", sample.trimmed);
  return sample;
} catch (const nlohmann::json::exception&) {
  return {};
}

}  // namespace tarn::ab
