#include "models/hub/hub_name.h"

#include <array>
#include <cctype>
#include <span>

#include "core/error.h"
#include "core/strings.h"
#include "models/hub/http.h"
#include "models/hub/hub_settings.h"

namespace tarn {
namespace {

bool skip_prefix(std::string_view& text, std::string_view prefix) {
  if (ascii_lower(text.substr(0, prefix.size())) != ascii_lower(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// What follows the host, if this is an address on the hub.
std::optional<std::string_view> after_hub_host(std::string_view text) {
  if (skip_prefix(text, "hf://models/") || skip_prefix(text, "hf://") || skip_prefix(text, hub_endpoint() + "/"))
    return text;
  if (!skip_prefix(text, "https://")) skip_prefix(text, "http://");
  skip_prefix(text, "www.");
  if (skip_prefix(text, "huggingface.co/") || skip_prefix(text, "hf.co/")) return text;
  return {};
}

std::optional<HubName> parse_repo(std::string_view owner, std::string_view repo_and_tag) {
  const std::vector<std::string_view> parts = split(repo_and_tag, ':');
  const bool is_file = parts[0].ends_with(".gguf") || parts[0].ends_with(".safetensors");
  if (is_file || parts.size() > 2 || !is_hub_word(owner) || !std::ranges::all_of(parts, is_hub_word)) return {};
  HubName name = {std::string(owner), std::string(parts[0])};
  name.asks_for_default = parts.size() == 2 && ascii_lower(parts[1]) == "latest";
  if (parts.size() == 2 && !name.asks_for_default) name.quant = parts[1];
  return name;
}

void require_main(std::string_view revision) {
  if (revision == "main") return;
  throw Error(fmt::format("tarn downloads only the branch main, and this address names '{:.80}'", revision),
              "write main in its place, or get that revision with `hf download` and give its path");
}

// The sidebar that shows a GGUF's header leaves the file's name in the query.
std::string_view file_in_query(std::string_view query) {
  for (std::string_view parameter : split(query, '&')) {
    if (skip_prefix(parameter, "show_file_info=")) return parameter;
  }
  return {};
}

// owner/repo[@REVISION][/blob|resolve|raw|tree/REVISION][/PATH][?QUERY][#FRAGMENT]
std::optional<HubName> parse_address(std::string_view address) {
  const std::vector<std::string_view> halves = split(address.substr(0, address.find('#')), '?');
  std::vector<std::string_view> parts = split(halves[0], '/');
  std::erase(parts, "");
  if (parts.size() < 2 || contains(std::array{"datasets", "spaces", "collections"}, parts[0])) return {};
  const std::vector<std::string_view> repo_and_revision = split(parts[1], '@');
  std::optional<HubName> name = parse_repo(parts[0], repo_and_revision[0]);
  if (!name) return {};
  if (repo_and_revision.size() > 1) require_main(repo_and_revision[1]);

  std::span<const std::string_view> rest = std::span(parts).subspan(2);
  const bool is_folder = !rest.empty() && rest[0] == "tree";
  if (rest.size() >= 2 && contains(std::array{"blob", "resolve", "raw", "tree"}, rest[0])) {
    require_main(rest[1]);
    rest = rest.subspan(2);
  }
  for (const std::string_view part : rest) name->path += (name->path.empty() ? "" : "/") + percent_decode(part);
  if (const std::string_view file = file_in_query(halves.back()); !file.empty()) name->path = percent_decode(file);
  if (!name->path.empty() && !name->quant.empty()) return {};

  // A file such as config.json or model.safetensors stands for the model that it lies beside.
  const auto has_ending = [&](const char* ending) { return name->path.ends_with(ending); };
  if (!is_folder && !contains(name->path, '/') &&
      std::ranges::any_of(std::array{".safetensors", ".json", ".md", ".jinja", ".model"}, has_ending)) {
    name->path.clear();
    name->asks_for_default = true;
  }
  return name;
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view text) {
  text = trim(text);
  if (const std::optional<std::string_view> address = after_hub_host(text)) return parse_address(*address);
  // Anything longer is more likely a mistyped path, which the hub need not hear of.
  if (text.ends_with('/')) text.remove_suffix(1);
  const std::vector<std::string_view> parts = split(text, '/');
  return parts.size() == 2 ? parse_repo(parts[0], parts[1]) : std::nullopt;
}

std::string HubName::text() const {
  if (!path.empty()) return fmt::format("hf://{}/{}", id(), percent_encode(path));
  return quant.empty() ? id() : id() + ":" + quant;
}

bool is_hub_word(std::string_view text) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  return !text.empty() && text.size() <= 96 && text[0] != '.' && std::ranges::all_of(text, fits);
}

}  // namespace tarn
