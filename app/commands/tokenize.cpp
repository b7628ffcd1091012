#include "app/cli/common_flags.h"
#include "app/cli/generate_flags.h"
#include "app/cli/text_flags.h"
#include "app/commands/commands.h"
#include "app/terminal/streams.h"
#include "core/utf8.h"
#include "models/service/messages.h"

namespace tarn {
namespace {

void for_each_part(std::span<const Token> ids, FunctionRef<void(std::span<const Token>)> on_part) {
  constexpr size_t kPartTokens = 4096;
  for (size_t at = 0; at < ids.size(); at += kPartTokens)
    on_part(ids.subspan(at, std::min(kPartTokens, ids.size() - at)));
}

void write_json_array(std::span<const Token> ids, FunctionRef<OrderedJson(Token)> value_of) {
  write_output("[");
  for_each_part(ids, [&](std::span<const Token> part) {
    OrderedJson values = OrderedJson::array();
    for (const Token id : part) values.push_back(value_of(id));
    const std::string line = json_line(values);
    write_output((part.data() == ids.data() ? "" : ",") + line.substr(1, line.rfind(']') - 1));
  });
  write_output("]");
}

class TokenizeCommand final : public cli::Command {
  Description describe() const override {
    return {"tokenize",
            "Text to ids, and back",
            {R"(tarn tokenize model.gguf "Hello")", "tarn tokenize model.gguf --decode 1,5,9"}};
  }

  void define(const cli::Flags& flags) override {
    common_.define(flags);
    text_.define(flags);
    flags.positional("-p", "TEXT");
    text_.define_ids(flags, "--decode", "Turn these tokens into text");
    flags.under("Text").option("--messages", "FILE", messages_path_, cli::any_text(),
                               "A JSON list of messages, for the chat template");
    flags.exclude("--messages", {"-p", "-f", "--decode"});
    generate_.define_template(flags);
  }

  ExitStatus run(const cli::CommandLine& /*command_line*/) override {
    const Model model = cli::open_model({.model = common_.model,
                                         .need = Need::kVocabulary,
                                         .chat_template = messages_path_ ? generate_.read_template() : std::nullopt});
    const Tokenizer& tokenizer = model.tokenizer();
    const TokenizerOptions options = text_.tokenizer_options();
    if (messages_path_) {
      model.input_processor().warn_of_unused(generate_.settings);
      const ChatInput chat = read_chat();
      const Prompt prompt = model.input_processor().render({chat, generate_.settings, options});
      list(tokenizer, prompt.tokens, prompt.text);
    } else if (text_.ids) {
      decode(tokenizer, *text_.ids);
    } else {
      list(tokenizer, tokenizer.encode(text_.read(), options.controls(), options.add_bos));
    }
    return kDone;
  }

  ChatInput read_chat() const {
    const OrderedJson messages = read_user_json(*messages_path_);
    return at_place(*messages_path_, [&] {
      return ChatInput{.messages = plain_messages(messages),
                       .system_prompt = generate_.system_prompt,
                       .continues_last_message = ends_with_prefix(messages)};
    });
  }

  void decode(const Tokenizer& tokenizer, const std::vector<Token>& ids) const {
    for (const Token id : ids) {
      if (tokenizer.vocabulary().has(id)) continue;
      throw Error(fmt::format("the vocabulary has no token {}", id),
                  fmt::format("use ids from 0 to {}", tokenizer.vocabulary().pieces.size() - 1));
    }
    const std::string text = tokenizer.decode(ids, text_.tokenizer_options().controls());
    if (common_.json) return write_json({{"text", to_valid_utf8(text)}});
    // In a pipe, exactly the bytes.
    write_text(output_is_terminal() ? text + "\n" : text);
  }

  // Part by part, since a token takes many times its own size as a JSON value.
  void list(const Tokenizer& tokenizer, std::span<const Token> ids, const std::optional<std::string>& text = {}) const {
    const auto piece = [&](Token id) { return to_valid_utf8(tokenizer.piece(id, Tokenizer::Controls::kAsTokens)); };
    if (!common_.json) {
      return for_each_part(ids, [&](std::span<const Token> part) {
        std::string rows;
        for (const Token id : part) rows += fmt::format("{:>6} '{}'\n", id, escape_controls(piece(id)));
        write_output(rows);
      });
    }
    write_output(R"({"ids":)");
    write_json_array(ids, [](Token id) { return OrderedJson(id); });
    write_output(R"(,"pieces":)");
    write_json_array(ids, [&](Token id) { return OrderedJson(piece(id)); });
    write_output(text ? "," + json_line({{"text", *text}}).substr(1) : "}\n");
  }

  cli::CommonFlags common_;
  cli::TextFlags text_;
  cli::GenerateFlags generate_;
  std::optional<std::string> messages_path_;
};

}  // namespace

std::unique_ptr<cli::Command> make_tokenize_command() { return std::make_unique<TokenizeCommand>(); }

}  // namespace tarn
