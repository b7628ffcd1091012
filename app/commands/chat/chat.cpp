#include "app/commands/chat/chat.h"

#include <functional>
#include <utility>

#include "app/api/openai/choices.h"
#include "app/terminal/streams.h"
#include "app/terminal/usage_report.h"
#include "core/log.h"
#include "core/os/interruption.h"
#include "core/units.h"

namespace tarn::chat {
namespace {

OrderedJson report_of(const Answer& answer, bool continues) {
  return {{"text", answer.completion.text.answer},
          {"reasoning", answer.completion.text.reasoning},
          {"prompt_tokens", answer.prompt_tokens},
          {"cached_tokens", answer.completion.cached_tokens},
          {"ids", answer.completion.ids()},
          {"finish_reason", answer.is_interrupted() ? "interrupted" : api::finish_reason(answer.completion)},
          {"continues", continues}};
}

}  // namespace

Chat::Chat(ModelOpener& opener, ChatOptions options, std::optional<SessionFile> session, Conversation conversation)
    : opener_(opener),
      options_(std::move(options)),
      model_(std::make_unique<ChatModel>(opener, options_.model, options_.tokenizer)),
      session_(std::move(session)) {
  model_->input_processor().warn_of_unused(options_.settings);
  const Index cached = load_model(*model_);
  conversation_ = adopt(std::move(conversation));
  if (options_.system_prompt) conversation_.set_system_prompt(*options_.system_prompt);
  if (session_ && session_->has_contents()) {
    log::info("resuming {}: {}, of which {} dropped; {} tokens from its snapshot", session_->path(),
              count_of(conversation_.turns(), "turn"), conversation_.dropped_turns, cached);
  }
}

std::string Chat::last_message() const {
  if (unanswered_) return unanswered_->text;
  if (conversation_.turns() == 0) throw Error("there is no message yet", "write one first");
  return text_of(conversation_.last_question()).answer;
}

void Chat::change(FunctionRef<void(Conversation&)> apply) {
  Conversation next = conversation_;
  apply(next);
  replace(std::move(next));
}

void Chat::say(const std::string& text) { ask({text, Reply(seed())}); }

void Chat::replace_last_message(const std::string& text) {
  ask({text, Reply(seed()), /*replaces_last=*/!unanswered_ || unanswered_->replaces_last});
}

void Chat::ask(Unanswered message) {
  OrderedJson question = make_message("user", message.text);
  Conversation asked = message.replaces_last ? conversation_ : conversation_.without_dropped_turns();
  if (message.replaces_last) {
    asked.remove_last_turn();
    asked.dropped_turns = 0;  // they may fit again
  }
  asked.add(question);
  message.reply = answer(asked, std::move(message.reply), message.replaces_last ? 0 : conversation_.dropped_turns);
  if (message.reply.was_stopped_before_answer()) {
    unanswered_ = std::move(message);
    return;
  }
  unanswered_.reset();
  if (message.replaces_last) {
    asked.add(keep(std::move(message.reply)));
    return replace(std::move(asked));
  }
  conversation_.add(std::move(question));
  conversation_.add(keep(std::move(message.reply)));
  conversation_.dropped_turns += asked.dropped_turns;
  update_session(&SessionFile::extend);
}

void Chat::retry() {
  if (unanswered_) return ask({unanswered_->text, Reply(seed()), unanswered_->replaces_last});
  if (conversation_.turns() == 0) throw Error("there is no answer to retry", "write a message first");
  Conversation next = conversation_;
  next.add(next.remove_last_turn());
  // The old answer goes into the seed, so that a retry after a resume does not repeat one from before.
  const Checksum another = Checksum().add(conversation_.messages().back().dump()).add_numbers(seed(), ++retries_);
  Reply reply = answer(next, Reply(static_cast<Index>(another.value())));
  if (reply.was_stopped_before_answer()) return;
  next.add(keep(std::move(reply)));
  replace(std::move(next));
}

void Chat::continue_answer() {
  if (unanswered_) return ask(*unanswered_);
  if (conversation_.turns() == 0) throw Error("there is no answer to continue", "write a message first");
  Conversation next = conversation_;
  OrderedJson message = next.remove_last_answer();
  if (!member(message, "tool_calls").empty()) throw Error("the last answer calls a tool", "/retry it, or /undo it");
  const ReasoningParser::Text before = text_of(message);
  const auto is_as_before = [&](const Reply& reply) {
    return reply.text().reasoning == before.reasoning && reply.text().answer == before.answer;
  };
  const Reply begun = last_reply_ && is_as_before(*last_reply_) ? *last_reply_ : Reply(seed(), before);
  if (begun.is_complete()) return log::info("the last answer is complete; write a message to ask for more");

  message.update(keep(answer(next, begun)));
  if (is_as_before(*last_reply_)) {
    if (last_reply_->is_complete()) log::info("the model has nothing to add; write a message to ask for more");
    return;
  }
  next.add(std::move(message));
  replace(std::move(next));
}

// Generates the reply, or more of it. `asked` drops the turns that do not fit, and already lacks `dropped_earlier`.
Reply Chat::answer(Conversation& asked, Reply reply, Index dropped_earlier) {
  Service& service = model_->service();
  const Index dropped_before = asked.dropped_turns;
  const auto follow = [&](const Prompt& prompt) {
    reply.follow(prompt, model_->model().tokenizer(), options_.tokenizer.controls());
  };
  // The room that a reply takes is known only in tokens.
  if (!reply.is_empty()) follow(model_->render(asked, asked.dropped_turns));
  Prompt prompt = model_->fit(asked, reply.size());
  follow(prompt);
  Request request = model_->request_for(asked, asked.dropped_turns);
  request.settings.seed = reply.seed();
  PreparedRequest prepared = model_->input_processor().prepare(request, std::move(prompt));
  reply.resume(prepared);
  if (asked.dropped_turns > dropped_before) {
    log::warn("the context of {} tokens is full, so the model no longer sees the oldest {}; raise -c to keep more",
              model_->context(), count_of(dropped_earlier + asked.dropped_turns, "turn"));
  }
  const PrintOptions printing = {.prints = !options_.as_json,
                                 .renders = options_.renders && !prepared.has_schema,
                                 .earlier_text = reply.text().answer,
                                 .how_to_go_on = "/continue goes on"};
  const Answer& answer = last_answer_.emplace(generate(service, std::move(prepared), printing));
  service.trim();

  const bool continues = !reply.is_empty();
  reply.extend(answer.completion);
  if (reply.was_stopped_before_answer()) {
    log::info("stopped before an answer; /retry sends that message again");
    return reply;
  }
  if (answer.completion.text.answer.empty() && !options_.as_json) write_output("\n");
  if (answer.has_filled_context())
    log::warn("this answer is cut short because the context of {} tokens is full; /continue makes room",
              model_->context());
  if (options_.shows_stats) answer.log_speed();
  if (options_.as_json) turn_reports_.push_back(report_of(answer, continues));
  return reply;
}

// Returns its message.
OrderedJson Chat::keep(Reply reply) { return assistant_message(last_reply_.emplace(std::move(reply)).text()); }

void Chat::undo() {
  if (std::exchange(unanswered_, std::nullopt)) return;
  if (conversation_.turns() == 0) throw Error("there is nothing to undo", "write a message first");
  change([](Conversation& conversation) {
    conversation.remove_last_turn();
    conversation.dropped_turns = 0;  // they may fit again
  });
}

void Chat::clear() {
  unanswered_.reset();
  change([](Conversation& conversation) { conversation.remove_all_turns(); });
}

void Chat::switch_model(const std::string& name) {
  auto next = std::make_unique<ChatModel>(opener_, name, options_.tokenizer);
  check_interrupt();
  session_snapshot_.reset();
  model_->unload();
  try {
    load_model(*next);
  } catch (...) {
    session_snapshot_.reset();
    next.reset();
    load_model(*model_);
    adapt_to_model(conversation_);  // there may be less memory for the context by now
    throw;
  }
  model_ = std::move(next);
  model_->input_processor().warn_of_unused(conversation_.settings);
  last_answer_.reset();
  if (last_reply_) last_reply_->forget_tokens();
  if (unanswered_) unanswered_->reply.forget_tokens();
  change([&](Conversation& conversation) {
    conversation.dropped_turns = 0;  // another tokenizer may fit them
    adapt_to_model(conversation);
  });
}

// With any session's snapshot. Returns the number of tokens from that.
Index Chat::load_model(ChatModel& model) {
  model.load();
  return session_ && options_.keeps_snapshots ? session_snapshot_.emplace(session_->path(), model).load() : 0;
}

// For a conversation from a file.
Conversation Chat::adopt(Conversation conversation) const {
  conversation.settings = conversation.settings.overridden_by(options_.settings);
  settle_seed(conversation.settings);
  const OrderedJson& earlier = member(conversation.other_keys, "adapters");
  if (!earlier.empty() && earlier != OrderedJson(model_->model().checkpoint().adapters))
    log::warn("this chat was held with the adapters {:.200}; give them to --lora to go on as it was", earlier.dump());
  adapt_to_model(conversation);
  return conversation;
}

void Chat::adapt_to_model(Conversation& conversation) const {
  if (std::exchange(conversation.context, model_->context()) != model_->context()) conversation.dropped_turns = 0;
  const std::vector<std::string>& adapters = model_->model().checkpoint().adapters;
  if (!adapters.empty() || conversation.other_keys.contains("adapters")) conversation.other_keys["adapters"] = adapters;
}

SavedAs Chat::save(const std::string& path) {
  if (session_ && session_->is_at(path)) {
    write_session(&SessionFile::write);
    return SavedAs::kChat;
  }
  if (save_copy(path, conversation_, model_->name()) == SavedAs::kTranscript) return SavedAs::kTranscript;
  is_unsaved_ = false;
  if (options_.keeps_snapshots && model_->is_loaded()) Snapshot(path, *model_).save(conversation_);
  return SavedAs::kChat;
}

void Chat::load(const std::string& path) {
  Conversation loaded = adopt(Conversation::read(path));
  if (options_.keeps_snapshots) Snapshot(path, *model_).load();
  unanswered_.reset();
  replace(std::move(loaded));
}

void Chat::replace(Conversation next) {
  conversation_ = std::move(next);
  update_session(&SessionFile::write);
}

// A file that cannot be written is no reason to lose the conversation.
void Chat::update_session(SessionWrite write) {
  try {
    if (session_) write_session(write);
  } catch (const std::runtime_error& error) {
    log::write(log::Level::kError, error.what());
  }
}

void Chat::write_session(SessionWrite write) {
  is_unsaved_ = true;
  std::invoke(write, *session_, conversation_, model_->name());
  is_unsaved_ = false;
  if (session_snapshot_) session_snapshot_->save(conversation_);
}

void Chat::log_stats() {
  if (last_answer_ && last_answer_->tokens() > 0) last_answer_->log_speed();
  log::info("context: {} of {} tokens; {}, of which {} dropped", model_->tokens_of(conversation_).size(),
            model_->context(), count_of(conversation_.turns(), "turn"), conversation_.dropped_turns);
  log_usage(model_->service());
}

OrderedJson Chat::report() const {
  return {{"messages", conversation_.messages()}, {"seed", seed()}, {"turns", turn_reports_}};
}

}  // namespace tarn::chat
