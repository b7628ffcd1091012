#include "app/commands/chat/chat_model.h"

#include <algorithm>

#include "alloc/system.h"
#include "core/error.h"
#include "models/runtime/fingerprint.h"

namespace tarn::chat {
namespace {

constexpr Index kMaxRoomForAnswer = 4096;

Index room_for_answer(const Settings& settings, Index context) {
  const Index asked = settings.max_tokens.value_or(-1);
  return std::clamp<Index>(std::min(asked < 0 ? kUnlimited : asked, context / 4), 1, kMaxRoomForAnswer);
}

}  // namespace

ChatModel::ChatModel(ModelOpener& opener, const std::string& name, TokenizerOptions tokenizer_options)
    : model_(opener.open_for_chat(name)),
      load_options_(opener.load_options_for_chat(model_)),
      tokenizer_options_(tokenizer_options) {
  input_processor().chat_template();  // throws if there is none
}

void ChatModel::load() { context_ = service_.emplace(model_, load_options_).engine_options().context; }

void ChatModel::unload() {
  service_.reset();
  cache_identity_.reset();
  system_heap().trim();
}

Service& ChatModel::service() {
  if (!service_) throw Error("no model is loaded", "choose one with /model NAME");
  return *service_;
}

const Checksum& ChatModel::cache_identity() {
  const Service& loaded = service();
  if (!cache_identity_) {
    cache_identity_ = kv_identity(model_.checkpoint(), load_options_.runner, loaded.engine_options(),
                                  loaded.runner().memory().device());
  }
  return *cache_identity_;
}

Prompt ChatModel::fit(Conversation& conversation, Index begun_tokens) const {
  const Index last = conversation.turns() - 1;
  const Index most = context_ - room_for_answer(conversation.settings, context_);
  // A message that could never fit is refused before anything is tokenized in full.
  input_processor().render(request_for(conversation, last), context_);
  Prompt prompt = render(conversation, conversation.dropped_turns);
  // An answer that has begun keeps its prompt for as long as it can, as it would have if it had not been cut.
  if (std::ssize(prompt.tokens) + begun_tokens <= (begun_tokens > 0 ? context_ - 1 : most)) return prompt;

  const auto size_without = [&](Index turns) { return std::ssize(render(conversation, turns).tokens) + begun_tokens; };
  if (const Index alone = size_without(last); alone >= context_) {
    if (begun_tokens > 0) {
      throw Error(fmt::format("the last message and its answer fill the context of {} tokens", context_),
                  "/save the chat, and resume it with a higher -c");
    }
    throw Error(
        fmt::format("this message takes {} tokens with the system prompt, and the context holds {}", alone, context_),
        "shorten it, or raise -c");
  }
  const auto fewest_to_drop = [&](Index size) {
    Index enough = last;
    for (Index too_few = conversation.dropped_turns; enough - too_few > 1;) {
      const Index middle = (too_few + enough) / 2;
      (size_without(middle) <= size ? enough : too_few) = middle;
    }
    return enough;
  };
  // Each drop means computing the rest again, so it frees more than it must, though not at the cost of the latest turn.
  conversation.dropped_turns = std::max(fewest_to_drop(most), std::min(fewest_to_drop(most * 3 / 4), last - 1));
  return render(conversation, conversation.dropped_turns);
}

Prompt ChatModel::render(const Conversation& conversation, Index dropped_turns) const {
  return input_processor().render(request_for(conversation, dropped_turns), kUnlimited, &last_prompt_);
}

Request ChatModel::request_for(const Conversation& conversation, Index dropped_turns) const {
  Request request = {conversation.visible_part(dropped_turns), conversation.settings, tokenizer_options_};
  if (!request.settings.date) request.settings.date = date_;
  return request;
}

std::vector<Token> ChatModel::tokens_of(const Conversation& conversation) const {
  if (conversation.turns() == conversation.dropped_turns) return {};
  try {
    return render(conversation, conversation.dropped_turns).tokens;
  } catch (const Error&) {
    return {};  // a template may insist that the user speaks last
  }
}

Index ChatModel::count_tokens(const std::string& text) const {
  return std::ssize(input_processor().render({.input = text, .tokenizer = tokenizer_options_}, context_).tokens);
}

}  // namespace tarn::chat
