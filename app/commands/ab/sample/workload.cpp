#include "app/commands/ab/sample/workload.h"

#include <random>

#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/strings.h"
#include "core/text_file.h"
#include "core/units.h"

namespace tarn::ab {
namespace {

struct Size {
  Index prompt;
  Index answer;
};

// Each takes about a second on a small model.
std::vector<Size> sizes_of(std::string_view name) {
  if (name == "decode") return {{16, 64}};
  if (name == "prefill") return {{768, 1}};
  if (name == "chat") return {{40, 12}, {24, 8}, {56, 16}, {32, 12}};
  return {{96, 6}, {12, 24}, {40, 10}, {150, 4}, {8, 16}, {64, 20}, {20, 8}, {110, 12}, {30, 5}, {16, 14}};
}

std::vector<std::vector<Token>> read_prompts(const AbFlags& flags, const Tokenizer& tokenizer, bool by_lines) {
  const std::string text = decode_text(flags.text.read());
  const TokenizerOptions options = flags.text.tokenizer_options();
  std::vector<std::vector<Token>> prompts;
  for (const std::string_view part : by_lines ? split(text, '\n') : std::vector<std::string_view>{text}) {
    if (trim(part).empty()) continue;
    const bool starts_sequence = prompts.empty() || flags.workload != "chat";
    prompts.push_back(tokenizer.encode(part, options.controls(), starts_sequence && options.add_bos));
  }
  if (prompts.empty()) throw Error("the prompt is empty", "give some text, or leave out -p and -f");
  return prompts;
}

}  // namespace

Index Workload::longest_sequence() const {
  Index longest = 0;
  for (const Item& item : items)
    longest = std::max(longest, (is_conversation ? longest : 0) + std::ssize(item.prompt) + item.new_tokens);
  return longest;
}

std::string Workload::describe() const {
  Index given = 0;
  Index generated = 0;
  for (const Item& item : items) {
    given += std::ssize(item.prompt);
    generated += item.new_tokens;
  }
  const std::string tokens = fmt::format("{} tokens in and {} out", given, generated);
  if (is_conversation) return fmt::format("{} turns, {}", items.size(), tokens);
  return items.size() == 1 ? tokens : fmt::format("{} requests, {} at a time, {}", items.size(), parallel, tokens);
}

Workload make_workload(const AbFlags& flags, const Model& model) {
  const std::vector<Size> sizes = sizes_of(flags.workload);
  std::vector<std::vector<Token>> prompts;
  if (flags.text.prompt || flags.text.file) {
    prompts = read_prompts(flags, model.tokenizer(), sizes.size() > 1);
  } else {
    std::minstd_rand random;
    for (const Size size : sizes) {
      std::ranges::generate(prompts.emplace_back(size.prompt), [&] { return random() % model.config().vocab_size; });
    }
  }
  Workload workload = {.items = {}, .is_conversation = flags.workload == "chat"};
  if (flags.workload == "batch") workload.parallel = std::min(flags.engine.parallel, std::ssize(prompts));
  for (size_t i = 0; i < prompts.size(); ++i) {
    workload.items.push_back({std::move(prompts[i]), flags.new_tokens.value_or(sizes[i % sizes.size()].answer)});
  }
  return workload;
}

LoadOptions load_options_for(const Workload& workload, const cli::EngineFlags& flags, const Model& model,
                             AllocatorChoice allocator) {
  LoadOptions load = flags.load_options(model, std::move(allocator));
  EngineOptions& engine = load.engine;
  const Index longest = workload.longest_sequence();
  if (longest > engine.context) {
    throw Error(fmt::format("the workload needs a context of {} tokens, and has {}", longest, engine.context),
                "raise -c, or give a shorter text");
  }
  load.min_context = engine.context = longest;
  engine.max_num_seqs = workload.parallel;
  engine.prefix_cache = workload.is_conversation && !flags.no_prefix_cache;
  return load;
}

Outcome run_workload(const Workload& workload, Service& service) {
  Engine& engine = service.engine();
  Outcome outcome = {};
  std::vector<Token> history;
  Stopwatch since_last;
  const auto listen = [&](const TokenEvent& event) {
    outcome.seconds += since_last.seconds();
    const std::span<const float> logits = event.distribution.logits();
    outcome.hash = outcome.hash * 0x100000001B3U +
                   std::hash<std::string_view>()({reinterpret_cast<const char*>(logits.data()), logits.size_bytes()});
    history.push_back(event.token);
    since_last = {};
  };
  for (const Workload::Item& item : workload.items) {
    if (!workload.is_conversation) history.clear();
    history.insert(history.end(), item.prompt.begin(), item.prompt.end());
    engine.submit({.prompt = history, .max_new_tokens = item.new_tokens, .sampling = {.temperature = 0}});
    if (!workload.is_conversation) continue;
    engine.finish(listen);
    service.trim();  // while the user would type
    since_last = {};
  }
  engine.finish(listen);
  return outcome;
}

}  // namespace tarn::ab
