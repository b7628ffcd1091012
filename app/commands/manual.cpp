#include <set>

#include "app/commands/commands.h"
#include "app/terminal/streams.h"
#include "core/strings.h"

namespace tarn {
namespace {

constexpr std::string_view kDescription = R"(.SH DESCRIPTION
tarn loads a GGUF file, a Hugging Face folder or a model from the hub, and chats, serves an HTTP API, answers a file of requests, or measures.
On a CPU it gives the same bits whatever the threads, batch, allocator or instruction set.
Results go to standard output, and all else to standard error.
Defaults are in parentheses.
.SH COMMANDS
)";

constexpr std::string_view kEnding = R"(.SH EXIT STATUS
0 if done, 1 if failed, 2 for wrong usage, 3 if some lines of a batch failed, and 130 if interrupted.
.SH ENVIRONMENT
.TP
.B HF_HOME, HF_HUB_CACHE
Where downloads are kept; by default under \(ti/.cache/huggingface.
.TP
.B HF_TOKEN, HF_ENDPOINT, HF_HUB_OFFLINE
The token for gated models, another hub, and never to touch the network.
.TP
.B TARN_RETRY_SECONDS, HF_HUB_DOWNLOAD_TIMEOUT
For how long a failing download is retried (120), and the seconds without a byte that count as a stall (60).
.TP
.B OLLAMA_MODELS
Where Ollama keeps its models.
.TP
.B TARN_API_KEY
The key that the clients of a server must send.
.TP
.B TARN_HISTORY
The file of the lines typed in a chat, or none if it is empty.
.TP
.BR VISUAL ", " EDITOR
The editor that /edit opens in a chat.
.TP
.B NO_COLOR
Turns off colour, and the dimming of a model's reasoning.
.SH SEE ALSO
The pages in share/doc/tarn, under the prefix that tarn is installed in.
)";

std::string roff(std::string_view text) {
  std::string escaped(text);
  for (const auto& [plain, spelled] :
       {std::pair("\\", "\\e"), {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}, {"…", "..."}})
    escaped = replace_all(escaped, plain, spelled);
  return escaped;
}

// Most flags belong to several commands, and are described only under the first.
class ManualWriter {
 public:
  std::string command(const cli::Outline& outline) {
    std::string text =
        fmt::format(".SS {}\n.B {}\n.PP\n{}.\n", outline.name, roff(outline.usage), roff(outline.summary));
    std::vector<std::string> repeated;
    for (const cli::Outline::Flag& flag : outline.all_flags()) {
      if (contains(described_, flag)) {
        repeated.push_back(flag.names.back());
      } else {
        text += fmt::format(".TP\n.B {}\n{}\n", roff(flag.label()), roff(described_.emplace_back(flag).help));
      }
    }
    if (!repeated.empty()) text += fmt::format(".PP\nAs above: {}.\n", roff(list_names(repeated, std::identity{})));
    return text + blocks(outline.footer);
  }

  std::string blocks(std::string_view footer) {
    std::string text;
    const std::string marked = replace_all(footer, "\n\n", "\f");
    for (const std::string_view block : split(marked, '\f')) {
      if (shown_.emplace(block).second) text += fmt::format(".PP\n.nf\n{}\n.fi\n", roff(trim_right(block)));
    }
    return text;
  }

 private:
  std::vector<cli::Outline::Flag> described_;
  std::set<std::string> shown_;
};

class ManualCommand final : public cli::Command {
  Description describe() const override { return {"manual", "The manual page, in roff", {"tarn manual | man -l -"}}; }

  void define(const cli::Flags& /*flags*/) override {}

  ExitStatus run(const cli::CommandLine& command_line) override {
    const cli::Outline program = command_line.outline();
    std::string text = fmt::format(
        ".TH TARN 1 \"\" \"tarn {}\"\n.nh\n.ad l\n.SH NAME\ntarn \\- {}\n.SH SYNOPSIS\n.B {}\n.br\n.B tarn "
        "\\-\\-version\n{}",
        TARN_VERSION, ascii_lower(program.summary), program.usage, kDescription);
    ManualWriter writer;
    for (const cli::Outline& command : program.commands) text += writer.command(command);
    write_output(text.append(kEnding));
    return kDone;
  }
};

}  // namespace

std::unique_ptr<cli::Command> make_manual_command() { return std::make_unique<ManualCommand>(); }

}  // namespace tarn
