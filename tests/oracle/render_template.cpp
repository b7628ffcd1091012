// Renders one template for each line of JSON on standard input, and answers each with a line of JSON. A line
// with "chats" goes through the service layer's input and output processors, with given answers in place of a model's.
#include <iostream>
#include <nlohmann/json.hpp>

#include "core/ordered_json.h"
#include "models/service/completion.h"
#include "models/service/input_processor.h"
#include "models/text/jinja/template.h"

namespace {

using Json = tarn::OrderedJson;

// The first 256 tokens are the bytes, and the next is the end token. `pieces` are lists of bytes, and `controls` texts.
tarn::Vocabulary vocabulary_of(const Json& request) {
  using Kind = tarn::Vocabulary::Kind;
  tarn::Vocabulary vocabulary;
  vocabulary.model = tarn::Vocabulary::Model::kSentencePiece;
  for (int byte = 0; byte < 256; ++byte) vocabulary.pieces.push_back({fmt::format("<0x{:02X}>", byte), Kind::kByte});
  vocabulary.end_tokens = {256};
  for (const Json& text : request.at("controls")) vocabulary.pieces.push_back({text, Kind::kControl});
  for (const std::vector<unsigned char> bytes : request.at("pieces"))
    vocabulary.pieces.push_back({{bytes.begin(), bytes.end()}, Kind::kUserDefined});
  return vocabulary;
}

// What the grammar and the parser make of an answer's tokens.
Json follow(tarn::PreparedRequest request, const std::vector<tarn::Token>& tokens) {
  tarn::Completion whole;
  const auto gather = [&](tarn::Event event) { whole.add(std::move(event)); };
  auto& grammar = request.engine.constraint;
  bool is_allowed = true;
  for (const tarn::Token token : tokens) {
    is_allowed = is_allowed && (!grammar || grammar->allows(token));
    if (grammar) grammar->accept(token);
    request.output.add(token, gather);
  }
  request.output.finish(gather);
  Json calls = Json::array();
  for (const auto& call : whole.tool_calls) calls.push_back({call.name, call.arguments});
  return {{"allowed", is_allowed},
          {"satisfied", !grammar || grammar->is_satisfied()},
          {"text", whole.text.answer},
          {"reasoning", whole.text.reasoning},
          {"calls", calls},
          {"stop", request.output.stop_string()}};
}

Json chat(const tarn::InputProcessor& processor, const Json& given) try {
  using enum tarn::ToolChoice::Mode;
  const std::string mode = given.value("mode", "auto");
  const tarn::ToolChoice choice = {mode == "auto"   ? kAuto
                                   : mode == "none" ? kNone
                                                    : kRequired,
                                   given.value("names", std::vector<std::string>()), given.value("parallel", true)};
  tarn::Request request = {
      tarn::ChatInput{given.at("messages"), {}, given.value("tools", Json()), choice, given.value("continues", false)}};
  const Json settings = given.value("settings", Json::object());
  for (const auto& [name, value] : settings.items()) tarn::find_setting(name)->read(request.settings, value);
  const tarn::Prompt prompt = processor.render(request);
  const tarn::PreparedRequest prepared = processor.prepare(request, prompt);
  Json answers = Json::array();
  for (const Json& tokens : given.value("answers", Json::array())) answers.push_back(follow(prepared, tokens));
  return {{"prompt", prompt.text}, {"tokens", prompt.tokens}, {"answers", answers}};
} catch (const tarn::Error& error) {
  return {{"error", error.what()}};
}

Json chats(const Json& request) {
  const tarn::Tokenizer tokenizer(vocabulary_of(request));
  tarn::GenerationConfig config;
  config.chat_template = request.at("template");
  config.special_tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}};
  const tarn::InputProcessor processor("it", tokenizer, std::move(config), {});
  Json results = Json::array();
  for (const Json& given : request["chats"]) results.push_back(chat(processor, given));
  return results;
}

Json answer(Json request) {
  if (request.contains("chats")) return chats(request);
  // JSON cannot carry ill-formed UTF-8, so "bytes" stands in for a quoted variable of that name.
  if (request.contains("bytes")) {
    std::string bytes;
    for (const Json& byte : request["bytes"]) bytes += static_cast<char>(byte.get<int>());
    request["quoted"]["bytes"] = bytes;
  }
  const auto seconds = request.at("now").get<std::time_t>();
  std::tm now{};
  gmtime_r(&seconds, &now);
  try {
    const tarn::jinja::Template parsed(request.at("template").get<std::string>());
    const auto [text, is_quoted] = parsed.render({request.at("trusted"), request.at("quoted"), now});
    std::string lora_mask;
    for (const bool flag : is_quoted) lora_mask += flag ? '1' : '0';
    return {{"text", text}, {"marks", lora_mask}};
  } catch (const tarn::jinja::Raised& raised) {
    return {{"raised", raised.what()}};
  } catch (const tarn::Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

int main() try {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) std::cout << answer(Json::parse(line)) << '\n' << std::flush;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
