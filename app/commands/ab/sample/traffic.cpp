#include "app/commands/ab/sample/traffic.h"

#include <random>

namespace tarn::ab {
namespace {

enum class RequestKind { kShort, kMedium, kLong, kFollowUp, kCancelledInAnswer, kCancelledInPrompt };

// Every period has the same mix, so that no seed misses a kind of request.
constexpr std::array kBusyPeriod = {RequestKind::kShort,
                                    RequestKind::kShort,
                                    RequestKind::kShort,
                                    RequestKind::kMedium,
                                    RequestKind::kLong,
                                    RequestKind::kFollowUp,
                                    RequestKind::kCancelledInAnswer,
                                    RequestKind::kCancelledInPrompt};

constexpr Index kSystemPromptTokens = 40;
constexpr Index kBurstRequests = 4;

class TrafficGenerator {
 public:
  TrafficGenerator(const WorkloadOptions& options, std::span<const Token> text, Index vocab_size)
      : options_(options), text_(text), vocab_size_(vocab_size), random_(options.seed) {
    history_ = system_prompt_ = extended({}, kSystemPromptTokens);
  }

  void add_busy_period(std::vector<Workload::Item>& items) {
    auto kinds = kBusyPeriod;
    for (Index i = 1; i < std::ssize(kinds); ++i) std::swap(kinds[i], kinds[between(0, i)]);
    const Index burst = between(0, std::ssize(kinds) - kBurstRequests);
    for (Index i = 0; i < std::ssize(kinds); ++i) {
      Workload::Item& item = items.emplace_back(request(kinds[i]));
      item.follows_idle_gap = i == 0 && items.size() > 1;
      const bool is_in_burst = i > burst && i < burst + kBurstRequests;
      item.steps_before = is_in_burst ? 0 : between(2, 16);
    }
  }

 private:
  // The standard's distributions and shuffle differ between libraries, and a seed must not.
  Index between(Index least, Index most) { return least + static_cast<Index>(random_() % (most - least + 1)); }

  std::vector<Token> extended(std::vector<Token> prompt, Index tokens) {
    const Index start = text_.empty() ? 0 : between(0, std::ssize(text_) - 1);
    for (Index i = 0; i < tokens; ++i) {
      prompt.push_back(text_.empty() ? static_cast<Token>(between(0, vocab_size_ - 1))
                                     : text_[(start + i) % std::ssize(text_)]);
    }
    return prompt;
  }

  std::vector<Token> prompt_for(RequestKind kind) {
    switch (kind) {
      case RequestKind::kShort:
      case RequestKind::kCancelledInAnswer: return extended(system_prompt_, between(8, 64));
      case RequestKind::kMedium: return history_ = extended(system_prompt_, between(100, 260));
      case RequestKind::kFollowUp: return extended(history_, between(24, 96));
      case RequestKind::kLong:
      case RequestKind::kCancelledInPrompt: break;
    }
    return extended({}, between(400, 700));
  }

  Workload::Item request(RequestKind kind) {
    const Index answer = between(12, 60);
    Workload::Item item = {prompt_for(kind), options_.new_tokens.value_or(answer)};
    if (kind == RequestKind::kCancelledInAnswer) item.cancel_after = ceil_div(item.new_tokens, 3);
    if (kind == RequestKind::kCancelledInPrompt) item.cancel_after = 0;
    return item;
  }

  const WorkloadOptions& options_;
  std::span<const Token> text_;
  Index vocab_size_;
  std::mt19937_64 random_;
  std::vector<Token> system_prompt_;
  std::vector<Token> history_;  // what the next follow-up continues
};

}  // namespace

std::vector<Workload::Item> make_traffic(const WorkloadOptions& options, std::span<const Token> text,
                                         Index vocab_size) {
  const Index requests = options.requests.value_or(kDefaultTrafficRequests);
  TrafficGenerator generator(options, text, vocab_size);
  std::vector<Workload::Item> items;
  while (std::ssize(items) < requests) generator.add_busy_period(items);
  items.erase(items.begin() + requests, items.end());
  return items;
}

}  // namespace tarn::ab
