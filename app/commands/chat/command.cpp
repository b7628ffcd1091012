#include <filesystem>

#include "app/cli/engine_command.h"
#include "app/cli/error_message.h"
#include "app/cli/file_uses.h"
#include "app/cli/generate_flags.h"
#include "app/cli/prompt_flags.h"
#include "app/cli/text_flags.h"
#include "app/commands/chat/entries.h"
#include "app/commands/chat/interpreter.h"
#include "app/commands/commands.h"
#include "app/terminal/streams.h"
#include "core/log.h"

namespace tarn {
namespace chat {
namespace {

// Returns whether every entry succeeded.
bool converse(Chat& chat, std::optional<Entry> first) {
  Entries entries(Interpreter::complete);
  LineEditor* const terminal = entries.terminal();
  Interpreter interpreter(chat, terminal);
  bool all_succeeded = true;
  const auto fail = [&](std::string_view message) {
    log::write(log::Level::kError, message);
    all_succeeded = false;
  };
  while (!interpreter.has_left()) {
    try {
      const std::optional<Entry> entry = first ? std::exchange(first, {}) : entries.next();
      if (!entry) break;
      if (trim(entry->text).empty()) continue;
      entry->is_command ? interpreter.obey(entry->text) : interpreter.say(entry->text);
    } catch (const Interrupted&) {
      log::info("Ctrl-D or /bye leaves");
    } catch (const StreamError&) {
      throw;
    } catch (const Error& error) {
      fail(cli::error_message(error));
    } catch (const std::runtime_error& error) {
      fail(error.what());
    } catch (const std::bad_alloc&) {
      fail("out of memory; the conversation is kept, so /save it, and go on with a lower -c or a higher memory limit");
    }
    if (terminal != nullptr && !interpreter.has_left()) terminal->show("\n");
  }
  if (interpreter.has_unsent_files()) log::warn("a /file was never sent, as no message followed it");
  return all_succeeded;
}

class ChatCommand final : public cli::EngineCommand, private ModelOpener {
  Description describe() const override {
    return {"chat",
            "A conversation in the terminal",
            {"tarn chat HuggingFaceTB/SmolLM2-135M-Instruct",
             R"(tarn chat model.gguf -sys "Answer briefly." --session ideas.json)",
             "tarn chat model.gguf <prompts.txt   # a message a line"}};
  }

  void define(const cli::Flags& flags) override {
    common().define(flags);
    prompt_.define(flags, "The first message");
    text_.define_tokenizing(flags);
    generate_.define(flags);
    generate_.define_rendering(flags);
    flags.hide("--raw");
    const cli::Flags group = flags.under("Saving");
    group.option("--session", "FILE", session_path_, cli::any_text(),
                 "Resume from this file, and save to it after each turn");
    group.flag("--no-snapshot", no_snapshot_, "Keep no FILE.tarn-kv beside a saved chat; resuming then takes longer");
    define_engine(flags);
  }

  // Whatever can be refused is, before the weights are loaded.
  ExitStatus execute() override {
    if (generate_.raw) throw UsageError("a chat needs a template", "use tarn run --raw to continue a text");
    std::optional<Entry> first;
    if (prompt_.is_given()) first = Entry{prompt_.read(), false};
    if (session_path_) cli::claim_output("--session", *session_path_);
    std::optional<SessionFile> session(session_path_);
    Conversation conversation =
        session && session->has_contents() ? Conversation::read(session->path()) : Conversation();
    template_ = generate_.read_template();
    const ChatOptions options = {.model = common().model,
                                 .settings = generate_.settings,
                                 .system_prompt = generate_.system_prompt,
                                 .tokenizer = text_.tokenizer_options(),
                                 .keeps_snapshots = !engine_flags().no_prefix_cache && !no_snapshot_,
                                 .as_json = common().json,
                                 .renders = !generate_.no_render,
                                 .shows_stats = generate_.stats};
    Chat chat(*this, options, std::move(session), std::move(conversation));
    if (input_is_terminal()) log::info("write a message, or /help for commands; Ctrl-D leaves");
    const bool all_succeeded = converse(chat, std::move(first));
    if (common().json) write_json(chat.report());
    // Someone at a terminal has seen each error and gone on; a script has not.
    return chat.is_unsaved() || (!all_succeeded && !input_is_terminal()) ? kFailed : kDone;
  }

  bool is_first_model(const std::string& name) {
    std::error_code ignored;
    return name == common().model || std::filesystem::equivalent(name, common().model, ignored);
  }

  // Adapters and a template are made for one model, and would spoil another's answers.
  Model open_for_chat(const std::string& name) override {
    if (is_first_model(name)) return open(template_);
    if (!engine_flags().loras.empty()) log::info("--lora applies only to {}", common().model);
    if (template_) log::info("--chat-template-file applies only to {}", common().model);
    return cli::open_model({.model = name});
  }

  // Drafts change only the speed, so a later model that they do not suit goes without.
  LoadOptions load_options_for_chat(const Model& model) override {
    LoadOptions load = load_options(model);
    load.engine.max_num_seqs = 1;
    load.engine.prefix_cache = !engine_flags().no_prefix_cache;
    load.min_context = cli::kMinChatContext;
    try {
      generate_.drafts.apply(model, load);
    } catch (const Error& error) {
      if (is_first_model(model.name())) throw;
      log::warn("drafting by lookup alone, since {}", error.cause());
      load.draft_model = nullptr;
    }
    return load;
  }

  cli::PromptFlags prompt_;
  cli::TextFlags text_;
  cli::GenerateFlags generate_;
  std::optional<TemplateOverride> template_;
  std::optional<std::string> session_path_;
  bool no_snapshot_ = false;
};

}  // namespace
}  // namespace chat

std::unique_ptr<cli::Command> make_chat_command() { return std::make_unique<chat::ChatCommand>(); }

}  // namespace tarn
