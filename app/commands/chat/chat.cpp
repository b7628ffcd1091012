#include "app/commands/chat/chat.h"

#include <filesystem>
#include <functional>

#include "app/api/choices.h"
#include "app/cli/file_uses.h"
#include "app/terminal/usage_report.h"
#include "core/log.h"
#include "core/os/atomic_file.h"
#include "core/strings.h"
#include "core/units.h"
#include "models/runtime/fingerprint.h"

namespace tarn::chat {
namespace {

constexpr Index kMaxRoomForAnswer = 4096;

OrderedJson report_of(const Answer& answer) {
  return {{"text", answer.completion.text.answer},
          {"reasoning", answer.completion.text.reasoning},
          {"prompt_tokens", answer.prompt_tokens},
          {"cached_tokens", answer.completion.cached_tokens},
          {"ids", answer.completion.ids()},
          {"finish_reason", answer.is_interrupted() ? "interrupted" : api::finish_reason(answer.completion)}};
}

}  // namespace

Chat::Chat(const Model& model, const LoadOptions& load, ChatOptions options, std::optional<SessionFile> session,
           Conversation conversation)
    : model_(model),
      runner_options_(load.runner),
      options_(std::move(options)),
      session_(std::move(session)),
      service_(model, load),
      conversation_(adopt(std::move(conversation))) {
  if (options_.system_prompt) conversation_.set_system_prompt(*options_.system_prompt);
  if (!session_) return;
  session_snapshot_ = snapshot_beside(session_->path());
  const Index cached = session_snapshot_ ? session_snapshot_->load(service_.engine().cache()) : 0;
  if (session_->has_contents()) {
    log::info("resuming {}: {}, of which {} dropped; {} tokens from its snapshot", session_->path(),
              count_of(conversation_.turns(), "turn"), conversation_.dropped_turns, cached);
  }
}

Conversation Chat::adopt(Conversation conversation) const {
  conversation.settings = conversation.settings.overridden_by(options_.settings);
  settle_seed(conversation.settings);
  if (std::exchange(conversation.context, context()) != context()) conversation.dropped_turns = 0;
  const OrderedJson adapters = model_.checkpoint().adapters;
  const OrderedJson& earlier = member(conversation.other_keys, "adapters");
  if (!earlier.empty() && earlier != adapters)
    log::warn("this chat was held with the adapters {:.200}; give them to --lora to go on as it was", earlier.dump());
  if (!earlier.empty() || !adapters.empty()) conversation.other_keys["adapters"] = adapters;
  return conversation;
}

void Chat::edit(FunctionRef<void(Conversation&)> change) {
  Conversation next = conversation_;
  change(next);
  replace(std::move(next));
}

void Chat::say(const std::string& text) {
  OrderedJson question = make_message("user", text);
  Conversation asked = conversation_.without_dropped_turns();
  asked.add(question);
  std::optional<OrderedJson> reply = answer(asked, *conversation_.settings.seed, conversation_.dropped_turns);
  unanswered_ = reply ? std::nullopt : std::optional(text);
  if (!reply) return;
  conversation_.add(std::move(question));
  conversation_.add(std::move(*reply));
  conversation_.dropped_turns += asked.dropped_turns;
  update_session(&SessionFile::extend);
}

void Chat::retry() {
  if (unanswered_) return say(std::string(*unanswered_));
  const Index seed = *conversation_.settings.seed;
  if (conversation_.turns() == 0) throw Error("there is no answer to retry", "write a message first");
  Conversation next = conversation_;
  next.add(next.remove_last_turn());
  // The old answer goes into the seed, so that a retry after a resume does not repeat one from before.
  const Checksum another = Checksum().add(conversation_.messages().back().dump()).add_numbers(seed, ++retries_);
  std::optional<OrderedJson> reply = answer(next, static_cast<Index>(another.value()), /*dropped_earlier=*/0);
  if (!reply) return;
  next.add(std::move(*reply));
  replace(std::move(next));
}

void Chat::undo() {
  if (std::exchange(unanswered_, std::nullopt)) return;
  if (conversation_.turns() == 0) throw Error("there is nothing to undo", "write a message first");
  edit([](Conversation& conversation) {
    conversation.remove_last_turn();
    conversation.dropped_turns = 0;  // they may fit again
  });
}

void Chat::clear() {
  unanswered_.reset();
  edit([](Conversation& conversation) { conversation.remove_all_turns(); });
}

// Returns the assistant's message, or nothing if it is stopped before its first word. `asked` drops the turns that do
// not fit, and already lacks `dropped_earlier` of them.
std::optional<OrderedJson> Chat::answer(Conversation& asked, Index seed, Index dropped_earlier) {
  const Index dropped_before = asked.dropped_turns;
  Prompt prompt = fit(asked);
  Request request = request_for(asked, asked.dropped_turns);
  request.settings.seed = seed;
  PreparedRequest prepared = model_.input_processor().prepare(request, std::move(prompt));
  if (asked.dropped_turns > dropped_before) {
    log::warn("the context of {} tokens is full, so the model no longer sees the oldest {}; raise -c to keep more",
              context(), count_of(dropped_earlier + asked.dropped_turns, "turn"));
  }
  const PrintOptions printing = {.prints = !options_.as_json,
                                 .renders = options_.renders && !prepared.has_schema,
                                 .how_to_go_on = "/continue goes on"};
  const Answer& answer = last_answer_.emplace(generate(service_, std::move(prepared), printing));
  service_.trim();

  const ReasoningParser::Text& text = answer.completion.text;
  if (answer.is_interrupted() && text.answer.empty()) {
    log::info("stopped before an answer; /retry sends that message again");
    return {};
  }
  if (text.answer.empty() && !options_.as_json) write_output("\n");
  if (answer.has_filled_context())
    log::warn("this answer is cut short because the context of {} tokens is full; ask for the rest", context());
  if (options_.shows_stats) answer.log_speed();
  if (options_.as_json) turn_reports_.push_back(report_of(answer));
  return assistant_message(text);
}

// Drops the oldest turns until there is room for an answer.
Prompt Chat::fit(Conversation& conversation) const {
  const Index asked = conversation.settings.max_tokens.value_or(-1);
  const Index most =
      context() - std::clamp<Index>(std::min(asked < 0 ? kUnlimited : asked, context() / 4), 1, kMaxRoomForAnswer);
  // A message that could never fit is refused before anything is tokenized in full.
  model_.input_processor().render(request_for(conversation, conversation.turns() - 1), context());
  Prompt prompt = render(conversation, conversation.dropped_turns);
  if (std::ssize(prompt.tokens) <= most) return prompt;

  const Index last = conversation.turns() - 1;
  const auto size_without = [&](Index turns) { return std::ssize(render(conversation, turns).tokens); };
  if (const Index alone = size_without(last); alone >= context()) {
    throw Error(
        fmt::format("this message takes {} tokens with the system prompt, and the context holds {}", alone, context()),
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

Prompt Chat::render(const Conversation& conversation, Index dropped_turns) const {
  return model_.input_processor().render(request_for(conversation, dropped_turns), kUnlimited, &last_prompt_);
}

Request Chat::request_for(const Conversation& conversation, Index dropped_turns) const {
  Request request = {conversation.visible_part(dropped_turns), conversation.settings, options_.tokenizer};
  if (!request.settings.date) request.settings.date = date_;
  return request;
}

std::vector<Token> Chat::tokens_of(const Conversation& conversation) const {
  if (conversation.turns() == conversation.dropped_turns) return {};
  try {
    return render(conversation, conversation.dropped_turns).tokens;
  } catch (const Error&) {
    return {};  // a template may insist that the user speaks last
  }
}

void Chat::save(const std::string& path) {
  std::error_code ignored;
  if (session_ && std::filesystem::equivalent(session_->path(), path, ignored))
    return write_session(&SessionFile::write);
  const std::optional<std::string> older = contents_of(path);
  if (older && !Conversation::is_saved_chat(*older))
    throw Error(At(path), "this version of tarn did not save that file, so it is left as it is", "give another name");
  write_file(path, conversation_.to_text(model_.name()));
  if (older) log::info("{} held an earlier chat, which is replaced", path);
  is_unsaved_ = false;
  std::optional<PromptCacheFile> snapshot = snapshot_beside(path);
  save_snapshot(snapshot);
}

void Chat::load(const std::string& path) {
  Conversation loaded = adopt(Conversation::read(path));
  if (std::optional<PromptCacheFile> snapshot = snapshot_beside(path)) snapshot->load(service_.engine().cache());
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
  std::invoke(write, *session_, conversation_, model_.name());
  is_unsaved_ = false;
  save_snapshot(session_snapshot_);
}

std::optional<PromptCacheFile> Chat::snapshot_beside(const std::string& path) {
  if (!options_.keeps_snapshots) return {};
  if (!identity_) {
    identity_ = kv_identity(model_.checkpoint(), runner_options_, service_.engine_options(),
                            service_.runner().memory().device());
  }
  const std::string snapshot = path + ".tarn-kv";
  cli::claim_output("the chat's snapshot", snapshot);
  return PromptCacheFile(snapshot, *identity_);
}

void Chat::save_snapshot(std::optional<PromptCacheFile>& snapshot) {
  if (!snapshot) return;
  // As the next prompt will have them: a template may drop the last answer's reasoning once another message follows.
  Conversation next = conversation_.without_dropped_turns();
  if (next.turns() > 0) next.add(make_message("user", "."));
  try {
    snapshot->save(service_.engine().cache(), tokens_of(next));
  } catch (const Error& error) {
    log::warn("{}; the chat itself is saved, but resuming it will take longer", error.what());
    snapshot.reset();
  }
}

void Chat::log_stats() {
  if (last_answer_ && last_answer_->tokens() > 0) last_answer_->log_speed();
  log::info("context: {} of {} tokens; {}, of which {} dropped", tokens_of(conversation_).size(), context(),
            count_of(conversation_.turns(), "turn"), conversation_.dropped_turns);
  log_usage(service_);
}

OrderedJson Chat::report() const {
  return {{"messages", conversation_.messages()}, {"seed", *conversation_.settings.seed}, {"turns", turn_reports_}};
}

}  // namespace tarn::chat
