#include "app/loading.h"
#include "app/prompter.h"
#include "app/user_json.h"
#include "core/error.h"
#include "core/utf8.h"

namespace tarn {
namespace {

void decode(const Tokenizer& tokenizer, const std::vector<Token>& ids, const Options& options) {
  for (const Token id : ids) {
    if (tokenizer.vocabulary().has(id)) continue;
    throw Error(fmt::format("the vocabulary has no token {}", id),
                fmt::format("use ids from 0 to {}", tokenizer.vocabulary().pieces.size() - 1));
  }
  const std::string text = tokenizer.decode(ids, controls_of(options.text));
  if (options.json) return write_json({{"text", to_valid_utf8(text)}});
  // In a pipe, exactly the bytes.
  write_text(output_is_terminal() ? text + "\n" : text);
}

void list(const Tokenizer& tokenizer, const std::vector<Token>& ids, const JsonOutput& more, const Options& options) {
  std::vector<std::string> pieces;
  pieces.reserve(ids.size());
  for (const Token id : ids) pieces.push_back(to_valid_utf8(tokenizer.piece(id, Tokenizer::Controls::kAsTokens)));
  JsonOutput document = {{"ids", ids}, {"pieces", pieces}};
  document.update(more);
  if (options.json) return write_json(document);
  std::string table;
  for (size_t i = 0; i < ids.size(); ++i) table += fmt::format("{:>6} '{}'\n", ids[i], escape_controls(pieces[i]));
  write_output(table);
}

void render(const std::string& path, const Options& options) {
  const JsonOutput messages = read_user_json(*options.messages);
  at_place(*options.messages, [&] { check_messages(messages); });
  Prompter prompter(path, options);
  const Prompt prompt = prompter.chat({{"messages", messages}}, options.generate.settings);
  list(prompter.tokenizer(), prompt.tokens, {{"text", prompt.text}}, options);
}

}  // namespace

void tokenize_command(const Options& options) {
  const std::string path = locate_model(options.model, Need::kVocabulary);
  if (options.messages) return render(path, options);
  const std::unique_ptr<Tokenizer> tokenizer = load_tokenizer(path);
  if (options.text.ids) return decode(*tokenizer, *options.text.ids, options);
  const std::string text = read_text(options.text);
  list(*tokenizer, tokenizer->encode(text, controls_of(options.text), !options.text.no_bos), JsonOutput::object(),
       options);
}

}  // namespace tarn
