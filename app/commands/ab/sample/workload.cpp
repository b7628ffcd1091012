#include "app/commands/ab/sample/workload.h"

#include <random>

#include "app/commands/ab/sample/traffic.h"
#include "core/error.h"
#include "core/strings.h"
#include "core/units.h"

namespace tarn::ab {
namespace {

using Prompts = std::vector<std::vector<Token>>;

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

Prompts prompts_in(std::string_view text, const WorkloadOptions& options, const Tokenizer& tokenizer) {
  const bool by_lines = options.name == "chat" || options.name == "batch";
  Prompts prompts;
  for (const std::string_view part : by_lines ? split(text, '\n') : std::vector{text}) {
    if (trim(part).empty()) continue;
    const bool starts_sequence = prompts.empty() || options.name != "chat";
    prompts.push_back(
        tokenizer.encode(part, options.tokenizer.controls(), starts_sequence && options.tokenizer.add_bos));
  }
  if (prompts.empty() || prompts[0].empty())
    throw Error("the prompt is empty", "give some text, or leave out -p and -f");
  return prompts;
}

Prompts random_prompts(const std::vector<Size>& sizes, Index vocab_size, std::uint64_t seed) {
  std::minstd_rand random(seed + 1);  // it takes 0 for 1
  Prompts prompts;
  for (const Size size : sizes)
    std::ranges::generate(prompts.emplace_back(size.prompt), [&] { return random() % vocab_size; });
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
  Index cancelled = 0;
  for (const Item& item : items) {
    given += std::ssize(item.prompt);
    generated += std::min(item.new_tokens, item.cancel_after);
    cancelled += item.cancel_after < item.new_tokens ? 1 : 0;
  }
  std::string tokens = fmt::format("{} tokens in and {} out", given, generated);
  if (is_conversation) return fmt::format("{}, {}", count_of(std::ssize(items), "turn"), tokens);
  if (items.size() == 1) return tokens;
  return fmt::format("{} requests{}, {} at a time, {}", items.size(),
                     cancelled > 0 ? fmt::format(" ({} cancelled)", cancelled) : "", parallel, tokens);
}

Workload make_workload(const WorkloadOptions& options, const Model& model, Index parallel) {
  const Index vocab_size = model.config().vocab_size;
  Prompts prompts = options.text ? prompts_in(*options.text, options, model.tokenizer()) : Prompts();
  if (options.name == "serve") {
    const std::span<const Token> text = prompts.empty() ? std::span<const Token>() : prompts[0];
    return {.items = make_traffic(options, text, vocab_size), .is_traffic = true, .parallel = parallel};
  }
  const std::vector<Size> sizes = sizes_of(options.name);
  if (prompts.empty()) prompts = random_prompts(sizes, vocab_size, options.seed);
  Workload workload = {.is_conversation = options.name == "chat"};
  if (options.name == "batch") workload.parallel = std::min(parallel, std::ssize(prompts));
  for (size_t i = 0; i < prompts.size(); ++i)
    workload.items.push_back({std::move(prompts[i]), options.new_tokens.value_or(sizes[i % sizes.size()].answer)});
  return workload;
}

}  // namespace tarn::ab
