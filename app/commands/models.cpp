#include <nlohmann/json.hpp>

#include "app/cli/common_flags.h"
#include "app/commands/commands.h"
#include "app/terminal/progress.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/log.h"
#include "core/utf8.h"
#include "models/hub/hub.h"
#include "models/hub/hub_inventory.h"
#include "models/hub/hub_settings.h"
#include "models/hub/ollama_store.h"

namespace tarn {
namespace {

std::string_view state_name(CachedModel::State state) {
  constexpr std::array kNames = {"ready", "unchecked", "unfinished", "other-revision"};
  return kNames[static_cast<size_t>(state)];
}

void list_models(bool as_json) {
  const std::vector<CachedModel> models = list_cached_models();
  size_t width = 0;
  for (const CachedModel& model : models) width = std::max(width, model.name.size());
  OrderedJson document = OrderedJson::array();
  std::string table;
  for (const auto& [name, state, bytes, path] : models) {
    document.push_back({{"name", name}, {"bytes", bytes}, {"state", state_name(state)}, {"path", path.string()}});
    table += fmt::format("{:<{}}  {:>10}  {:<14}  {}\n", escape_controls(name), width, format_bytes(bytes),
                         state_name(state), escape_controls(path.string()));
  }
  if (as_json) return write_json(document);
  if (models.empty())
    log::info("no models in {}; get one with `tarn models fetch owner/repo`", hub_cache_folder().string());
  write_output(table);
}

void fetch_models(const std::vector<HubName>& names, bool as_json) {
  OrderedJson document = OrderedJson::array();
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
  OrderedJson document = OrderedJson::array();
  for (const HubName& name : names) {
    const Index bytes = at_place(name.text(), [&] { return remove_cached_model(name); });
    document.push_back({{"name", name.text()}, {"freed_bytes", bytes}});
    if (!as_json) write_output(fmt::format("removed {}, which freed {}\n", name.text(), format_bytes(bytes)));
  }
  if (as_json) write_json(document);
}

class ModelsCommand final : public cli::Command {
  Description describe() const override {
    return {"models",
            "List, fetch and remove downloaded models",
            {"tarn models", "tarn models fetch HuggingFaceTB/SmolLM2-135M-Instruct"}};
  }

  void define(const cli::Flags& flags) override {
    common_.define(flags, cli::CommonFlags::ModelFlag::kNone);
    flags.argument("ACTION", action_, "list fetch remove", "list (the default), fetch (or pull) or remove (or rm)");
    flags.arguments("NAME", names_, "owner/repo[:QUANT]");
    flags.option("-m,--model", "NAME", common_.model, cli::any_text(), "The same as a NAME");
  }

  ExitStatus run(const cli::CommandLine& /*command_line*/) override {
    if (!common_.model.empty()) names_.push_back(common_.model);
    if (action_ == "fetch" || action_ == "pull") {
      fetch_models(hub_names(), common_.json);
    } else if (action_ == "remove" || action_ == "rm") {
      remove_models(hub_names(), common_.json);
    } else if (action_ == "list") {
      if (!names_.empty()) throw UsageError("models list takes no name", "leave it out, or see `tarn info NAME`");
      list_models(common_.json);
    } else {
      throw UsageError(fmt::format("'{}' is not an action of models", action_), "choose from list, fetch, remove");
    }
    return kDone;
  }

  std::vector<HubName> hub_names() const {
    if (names_.empty()) throw UsageError(fmt::format("models {} needs a name", action_), "give it owner/repo[:QUANT]");
    std::vector<HubName> parsed;
    for (const std::string& text : names_) {
      if (is_ollama_name(text)) {
        throw Error(At(text), "this model is Ollama's, and tarn never changes its files",
                    "use `ollama pull` or `ollama rm`");
      }
      const std::optional<HubName> name = at_place(text, [&] { return HubName::parse(text); });
      if (!name) throw UsageError(fmt::format("'{}' is not a name on the hub", text), "write it as owner/repo[:QUANT]");
      parsed.push_back(*name);
    }
    return parsed;
  }

  cli::CommonFlags common_;
  std::string action_ = "list";
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<cli::Command> make_models_command() { return std::make_unique<ModelsCommand>(); }

}  // namespace tarn
