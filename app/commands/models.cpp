#include <nlohmann/json.hpp>

#include "app/options.h"
#include "app/terminal/progress.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/log.h"
#include "core/utf8.h"
#include "models/hub/hub.h"
#include "models/hub/hub_inventory.h"
#include "models/hub/hub_settings.h"

namespace tarn {
namespace {

std::string_view state_name(CachedModel::State state) {
  constexpr std::array kNames = {"ready", "unchecked", "unfinished", "other-revision"};
  return kNames[static_cast<size_t>(state)];
}

void list_models(bool as_json) {
  const std::vector<CachedModel> models = list_cached_models();
  size_t width = 0;
  for (const CachedModel& model : models) width = std::max(width, model.name.text().size());
  JsonOutput document = JsonOutput::array();
  std::string table;
  for (const auto& [name, state, bytes, path] : models) {
    document.push_back(
        {{"name", name.text()}, {"bytes", bytes}, {"state", state_name(state)}, {"path", path.string()}});
    table += fmt::format("{:<{}}  {:>10}  {:<14}  {}\n", name.text(), width, format_bytes(bytes), state_name(state),
                         escape_controls(path.string()));
  }
  if (as_json) return write_json(document);
  if (models.empty())
    log::info("no models in {}; get one with `tarn models fetch owner/repo`", hub_cache_folder().string());
  write_output(table);
}

void fetch_models(const std::vector<HubName>& names, bool as_json) {
  JsonOutput document = JsonOutput::array();
  for (const HubName& name : names) {
    ProgressBar bar;
    const auto show = [&](std::string_view file, Index done, Index total) { bar.show_transfer(file, done, total); };
    const std::string path = at_place(name.text(), [&] { return update_from_hub(name, show); });
    document.push_back({{"name", name.text()}, {"path", path}});
    if (!as_json) write_output(escape_controls(path) + "\n");
  }
  if (as_json) write_json(document);
}

void remove_models(const std::vector<HubName>& names, bool as_json) {
  JsonOutput document = JsonOutput::array();
  for (const HubName& name : names) {
    const Index bytes = at_place(name.text(), [&] { return remove_cached_model(name); });
    document.push_back({{"name", name.text()}, {"freed_bytes", bytes}});
    if (!as_json) write_output(fmt::format("removed {}, which freed {}\n", name.text(), format_bytes(bytes)));
  }
  if (as_json) write_json(document);
}

std::vector<HubName> hub_names(const Options& options) {
  std::vector<std::string> texts = options.models.names;
  if (!options.model.empty()) texts.push_back(options.model);
  if (texts.empty())
    throw UsageError(fmt::format("models {} needs a name", options.models.action), "give it owner/repo[:QUANT]");
  std::vector<HubName> names;
  for (const std::string& text : texts) {
    const std::optional<HubName> name = HubName::parse(text);
    if (!name) throw UsageError(fmt::format("'{}' is not a name on the hub", text), "write it as owner/repo[:QUANT]");
    names.push_back(*name);
  }
  return names;
}

}  // namespace

void models_command(const Options& options) {
  const std::string& action = options.models.action;
  if (action == "fetch" || action == "pull") return fetch_models(hub_names(options), options.json);
  if (action == "remove" || action == "rm") return remove_models(hub_names(options), options.json);
  if (action != "list")
    throw UsageError(fmt::format("'{}' is not an action of models", action), "choose from list, fetch, remove");
  if (!options.models.names.empty() || !options.model.empty())
    throw UsageError("models list takes no name", "leave it out, or see `tarn info -m NAME`");
  list_models(options.json);
}

}  // namespace tarn
