#include "app/cli/engine_command.h"
#include "app/cli/error_message.h"
#include "app/cli/file_uses.h"
#include "app/cli/generate_flags.h"
#include "app/cli/prompt_flags.h"
#include "app/cli/text_flags.h"
#include "app/commands/chat/editor.h"
#include "app/commands/chat/interpreter.h"
#include "app/commands/commands.h"
#include "app/terminal/line_reader.h"
#include "core/log.h"

namespace tarn {
namespace chat {
namespace {

constexpr std::string_view kFence = R"(""")";

struct Entry {
  std::string text;
  bool is_command;
};

// From the terminal, or else one a line from standard input.
class Entries {
 public:
  Entries() {
    if (input_is_terminal()) {
      editor_.emplace(Interpreter::complete);
    } else {
      lines_.emplace("-");
    }
  }

  // Nothing at the end of input.
  std::optional<Entry> next() {
    std::optional<std::string> text = next_line(">>> ");
    if (!text) return {};
    const bool is_command = Interpreter::is_command(*text);
    // A fence opens a message, or a command's argument.
    const size_t fence = is_command ? text->find_first_not_of(' ', text->find(' ')) : 0;
    const auto inside = [&] { return trim_right(std::string_view(*text).substr(fence + kFence.size())); };
    const bool opens = fence != std::string::npos && text->find(kFence) == fence;
    const bool spans_lines = opens && inside().find(kFence) == std::string_view::npos;
    while (spans_lines && !inside().ends_with(kFence)) {
      const std::optional<std::string> more = next_line("... ");
      if (!more)
        throw Error(fmt::format("the input ended within {}, so that message was not sent", kFence),
                    fmt::format("close it with {}", kFence));
      *text += "\n" + *more;
    }
    if (editor_ && !trim(*text).empty()) editor_->remember(*text);
    require_text(*text, "the message");
    // Any other fences are part of the message, as in pasted docstrings.
    if (!spans_lines && !(opens && inside().find(kFence) + kFence.size() == inside().size()))
      return Entry{*text, is_command};
    std::string_view message = inside().substr(0, inside().size() - kFence.size());
    if (message.starts_with('\n')) message.remove_prefix(1);
    if (message.ends_with('\n')) message.remove_suffix(1);
    return Entry{text->substr(0, fence).append(message), is_command};
  }

  void leave_a_line() const {
    if (editor_) editor_->show("\n");
  }

 private:
  std::optional<std::string> next_line(const char* prompt) { return editor_ ? editor_->read(prompt) : lines_->next(); }

  std::optional<Editor> editor_;
  std::optional<LineReader> lines_;
};

// Returns whether every entry succeeded.
bool converse(Interpreter& interpreter, std::optional<Entry> first) {
  Entries entries;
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
    if (!interpreter.has_left()) entries.leave_a_line();
  }
  return all_succeeded;
}

class ChatCommand final : public cli::EngineCommand {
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
    const Model model = open(generate_.read_template());
    LoadOptions load = load_options(model, generate_.drafts);
    load.engine.max_num_seqs = 1;
    load.min_context = cli::kMinChatContext;
    model.input_processor().chat_template();  // throws if there is none
    model.input_processor().warn_of_unused(generate_.settings);

    const ChatOptions options = {.settings = generate_.settings,
                                 .system_prompt = generate_.system_prompt,
                                 .tokenizer = text_.tokenizer_options(),
                                 .keeps_snapshots = load.engine.prefix_cache && !no_snapshot_,
                                 .as_json = common().json,
                                 .renders = !generate_.no_render,
                                 .shows_stats = generate_.stats};
    Chat chat(model, load, options, std::move(session), std::move(conversation));
    Interpreter interpreter(chat);
    if (input_is_terminal()) log::info("write a message, or /help for commands; Ctrl-D leaves");
    const bool all_succeeded = converse(interpreter, std::move(first));
    if (interpreter.has_unsent_files()) log::warn("a /file was never sent, as no message followed it");
    if (common().json) write_json(chat.report());
    // Someone at a terminal has seen each error and gone on; a script has not.
    return chat.is_unsaved() || (!all_succeeded && !input_is_terminal()) ? kFailed : kDone;
  }

  cli::PromptFlags prompt_;
  cli::TextFlags text_;
  cli::GenerateFlags generate_;
  std::optional<std::string> session_path_;
  bool no_snapshot_ = false;
};

}  // namespace
}  // namespace chat

std::unique_ptr<cli::Command> make_chat_command() { return std::make_unique<chat::ChatCommand>(); }

}  // namespace tarn
