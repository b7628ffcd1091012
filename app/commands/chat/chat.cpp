#include "app/commands/chat/chat.h"

#include <filesystem>

#include "app/loading.h"
#include "app/terminal/usage_report.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/atomic_file.h"
#include "core/strings.h"
#include "core/units.h"
#include "models/runtime/fingerprint.h"

namespace tarn::chat {
namespace {

constexpr Index kMinContext = 256;
constexpr Index kMaxRoomForAnswer = 4096;

// Nothing if there is no such file, or an empty one such as mktemp makes.
std::optional<std::string> contents_of(const std::optional<std::string>& path) {
  if (!path || !std::filesystem::exists(*path)) return {};
  if (!std::filesystem::is_regular_file(*path)) throw Error(At(*path), "not a regular file", "give another path");
  std::string text = read_input(*path);
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

Conversation open_session(const std::optional<std::string>& path, bool has_contents) {
  if (path) check_writable(*path);
  return has_contents ? Conversation::read(*path) : Conversation();
}

JsonOutput report_of(const Answer& answer) {
  return {{"text", answer.reply.text().answer},
          {"reasoning", answer.reply.text().reasoning},
          {"prompt_tokens", answer.prompt_tokens},
          {"cached_tokens", answer.reply.reused()},
          {"ids", answer.reply.ids()},
          {"finish_reason", answer.interrupted ? "interrupted" : answer.reply.finish_reason()}};
}

// Whatever can be refused is, before the weights are loaded.
Job job_of(const Options& options, const ModelConfig& config, Prompter& prompter) {
  prompter.chat_template();
  prompter.warn_of_unused(options.generate.settings);
  EngineOptions engine = engine_options(options.engine, config);
  engine.max_num_seqs = 1;
  engine.drafts = options.generate.drafts.value_or(true);
  engine.prefix_cache = !options.engine.no_prefix_cache;
  return {engine, kMinContext};
}

}  // namespace

Chat::Chat(const Options& options)
    : options_(options),
      session_text_(contents_of(options.chat.session)),
      conversation_(open_session(options.chat.session, session_text_.has_value())),
      model_path_(locate_model(options.model, Need::kWholeModel)),
      checkpoint_(load_checkpoint(model_path_, options.engine)),
      prompter_(model_path_, options),
      loaded_(options.engine, checkpoint_, job_of(options, checkpoint_.config, prompter_)),
      engine_(loaded_.model(), loaded_.engine_options()) {
  conversation_ = adopt(conversation_);
  if (options.generate.system_prompt) conversation_.set_system_prompt(*options.generate.system_prompt);
  if (!options.chat.session) return;
  session_snapshot_ = snapshot_beside(*options.chat.session);
  const Index cached = session_snapshot_ ? session_snapshot_->load(engine_.cache()) : 0;
  if (session_text_) {
    log::info("resuming {}: {}, of which {} dropped; {} tokens from its snapshot", *options.chat.session,
              count_of(conversation_.turns(), "turn"), conversation_.dropped_turns, cached);
  }
}

// The flags win over what was saved.
Conversation Chat::adopt(Conversation conversation) const {
  conversation.settings = conversation.settings.overridden_by(options_.generate.settings);
  settle_seed(conversation.settings);
  if (std::exchange(conversation.context, context()) != context()) conversation.dropped_turns = 0;
  const JsonOutput adapters = checkpoint_.adapters;
  const JsonOutput& earlier = member(conversation.other_keys, "adapters");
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
  Conversation next = conversation_;
  next.messages.push_back(make_message("user", text));
  const bool is_answered = answer(std::move(next), *conversation_.settings.seed);
  unanswered_ = is_answered ? std::nullopt : std::optional(text);
}

void Chat::retry() {
  if (unanswered_) return say(std::string(*unanswered_));
  const Index seed = *conversation_.settings.seed;
  if (conversation_.turns() == 0) throw Error("there is no answer to retry", "write a message first");
  Conversation next = conversation_;
  const JsonOutput question = next.remove_last_turn();
  next.messages.push_back(question);
  // The old answer goes into the seed, so that a retry after a resume does not repeat one from before.
  const Checksum another = Checksum().add(conversation_.messages.back().dump()).add_numbers(seed, ++retries_);
  answer(std::move(next), static_cast<Index>(another.value()));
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
  edit([](Conversation& conversation) {
    const std::string system_prompt = conversation.system_prompt();
    conversation.messages.clear();
    conversation.dropped_turns = 0;
    conversation.set_system_prompt(system_prompt);
  });
}

// Returns false if it is stopped before its first word.
bool Chat::answer(Conversation next, Index seed) {
  const Index dropped_before = next.dropped_turns;
  const Prompt prompt = fit(next);
  EngineRequest request = prompter_.request(prompt, next.settings);
  request.sampling.seed = seed;
  if (next.dropped_turns > dropped_before) {
    log::warn("the context of {} tokens is full, so the model no longer sees the oldest {}; raise -c to keep more",
              context(), count_of(next.dropped_turns, "turn"));
  }
  const Answer& answer =
      last_answer_.emplace(generate(engine_, request, prompter_.reply(prompt, next.settings), !options_.json));
  engine_.trim();

  const ReasoningParser::Text& text = answer.reply.text();
  if (answer.interrupted && text.answer.empty()) {
    log::info("stopped before an answer; /retry sends that message again");
    return false;
  }
  if (text.answer.empty() && !options_.json) write_output("\n");
  if (answer.filled_context)
    log::warn("this answer is cut short because the context of {} tokens is full; ask for the rest", context());
  if (options_.generate.stats) answer.log_speed();
  next.messages.push_back(message_of(text));
  if (options_.json) turn_reports_.push_back(report_of(answer));
  replace(std::move(next));
  return true;
}

// Drops the oldest turns until there is room for an answer.
Prompt Chat::fit(Conversation& conversation) {
  const Index asked = conversation.settings.max_tokens.value_or(-1);
  const Index most =
      context() - std::clamp<Index>(std::min(asked < 0 ? kUnlimited : asked, context() / 4), 1, kMaxRoomForAnswer);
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

Prompt Chat::render(const Conversation& conversation, Index dropped_turns) {
  return prompter_.chat({{"messages", conversation.visible_messages(dropped_turns)}}, conversation.settings);
}

std::vector<Token> Chat::tokens_of(const Conversation& conversation) {
  if (conversation.turns() == conversation.dropped_turns) return {};
  try {
    return render(conversation, conversation.dropped_turns).tokens;
  } catch (const Error&) {
    return {};  // a template may insist that the user speaks last
  }
}

void Chat::save(const std::string& path) {
  std::error_code ignored;
  if (options_.chat.session && std::filesystem::equivalent(*options_.chat.session, path, ignored))
    return write_session();
  const std::optional<std::string> older = contents_of(path);
  if (older && !Conversation::is_saved_chat(*older))
    throw Error(At(path), "this version of tarn did not save that file, so it is left as it is", "give another name");
  write_file(path, conversation_.to_text(options_.model));
  if (older) log::info("{} held an earlier chat, which is replaced", path);
  is_unsaved_ = false;
  std::optional<PromptCacheFile> snapshot = snapshot_beside(path);
  save_snapshot(snapshot);
}

void Chat::load(const std::string& path) {
  Conversation loaded = adopt(Conversation::read(path));
  if (std::optional<PromptCacheFile> snapshot = snapshot_beside(path)) snapshot->load(engine_.cache());
  unanswered_.reset();
  replace(std::move(loaded));
}

// A file that cannot be written is no reason to lose the conversation.
void Chat::replace(Conversation next) {
  conversation_ = std::move(next);
  try {
    if (options_.chat.session) write_session();
  } catch (const std::runtime_error& error) {
    log::write(log::Level::kError, error.what());
  }
}

void Chat::write_session() {
  const std::string& path = *options_.chat.session;
  is_unsaved_ = true;
  if (const auto found = contents_of(path); found && found != session_text_)
    throw Error(At(path), "another program has changed it, so it is left as it is", "/save under another name");
  std::string text = conversation_.to_text(options_.model);
  write_file(path, text);
  session_text_ = std::move(text);
  is_unsaved_ = false;
  save_snapshot(session_snapshot_);
}

std::optional<PromptCacheFile> Chat::snapshot_beside(const std::string& path) {
  if (options_.chat.no_snapshot || options_.engine.no_prefix_cache) return {};
  if (!identity_) {
    // Another build's arithmetic may differ in the last bit.
    const EngineOptions& engine = loaded_.engine_options();
    identity_ =
        fingerprint(checkpoint_, model_options(options_.engine), engine).add(MappedFile("/proc/self/exe").text());
  }
  return PromptCacheFile(path + ".tarn-kv", *identity_);
}

void Chat::save_snapshot(std::optional<PromptCacheFile>& snapshot) {
  if (!snapshot) return;
  // As the next prompt will have them: a template may drop the last answer's reasoning once another message follows.
  Conversation next = conversation_;
  if (next.turns() > next.dropped_turns) next.messages.push_back(make_message("user", "."));
  try {
    snapshot->save(engine_.cache(), tokens_of(next));
  } catch (const Error& error) {
    log::warn("{}; the chat itself is saved, but resuming it will take longer", error.what());
    snapshot.reset();
  }
}

void Chat::log_stats() {
  if (last_answer_ && last_answer_->tokens() > 0) last_answer_->log_speed();
  log::info("context: {} of {} tokens; {}, of which {} dropped", tokens_of(conversation_).size(), context(),
            count_of(conversation_.turns(), "turn"), conversation_.dropped_turns);
  log_usage(loaded_.model(), engine_.kv_bytes());
}

JsonOutput Chat::report() const {
  return {{"messages", conversation_.messages}, {"seed", *conversation_.settings.seed}, {"turns", turn_reports_}};
}

}  // namespace tarn::chat
