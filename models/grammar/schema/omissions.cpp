#include "models/grammar/schema/omissions.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "core/log.h"
#include "models/grammar/schema/constraint.h"

namespace tarn::grammar::schema {

Rule Omissions::left_out(const Error& reason) {
  budget_.spend(sizeof(Error) + 2 * std::string_view(reason.what()).size());
  return reasons_.emplace(grammar_.impossible(), reason).first->first;
}

void Omissions::add_optional_property(const std::string& name, const void* owner, Rule value) {
  const auto [position, is_new] = positions_.emplace(std::pair(name, owner), properties_.size());
  if (is_new) properties_.push_back({name, {}});
  properties_[position->second].values.push_back(value);
}

std::vector<std::string> Omissions::warnings(Rule first, Rule root) const {
  const std::map<Rule, const Error*> reasons = reasons_for_impossible_rules(first);
  const auto is_possible = [&](Rule rule) { return grammar_[rule].is_possible; };
  if (!is_possible(root)) {
    if (reasons.contains(root)) throw Error(*reasons.at(root));
    throw Error("no value satisfies the schema, with numbers of up to 63 bits and 15 decimals",
                "check its bounds and its recursion");
  }
  std::vector<std::string> warnings;
  std::set<std::string_view> told;
  for (const Property& property : properties_) {
    if (std::ranges::any_of(property.values, is_possible)) continue;
    const auto reason = reasons.find(property.values[0]);
    const char* why = reason == reasons.end() ? "no value satisfies its schema" : reason->second->what();
    told.insert(why);
    warnings.push_back(fmt::format("answers will not have the optional property {}: {}", quote(property.name), why));
  }
  for (const auto& [rule, reason] : reasons_) {
    if (told.insert(reason.what()).second)
      warnings.push_back(fmt::format("answers will not have some values that the schema allows: {}", reason.what()));
  }
  return warnings;
}

// A reason spreads from its rule to the impossible rules that use it.
std::map<Rule, const Error*> Omissions::reasons_for_impossible_rules(Rule first) const {
  std::multimap<Rule, Rule> users;
  for (Rule rule = first; !reasons_.empty() && rule < std::ssize(grammar_); ++rule) {
    for (const Rule part : grammar_[rule].parts) {
      if (!grammar_[rule].is_possible && !grammar_[part].is_possible) users.emplace(part, rule);
    }
  }
  std::map<Rule, const Error*> found;
  std::vector<Rule> queue;
  for (const auto& [rule, reason] : reasons_) found[queue.emplace_back(rule)] = &reason;
  for (size_t i = 0; i < queue.size(); ++i) {
    for (auto [use, end] = users.equal_range(queue[i]); use != end; ++use) {
      if (found.emplace(use->second, found[queue[i]]).second) queue.push_back(use->second);
    }
  }
  return found;
}

void warn_once(const std::vector<std::string>& warnings) {
  constexpr size_t kMaxPerSchema = 5;
  constexpr size_t kMaxRemembered = 1000;
  static std::mutex mutex;
  static std::set<std::string> logged;
  const std::scoped_lock lock(mutex);
  if (logged.size() > kMaxRemembered) logged.clear();
  for (size_t i = 0; i < std::min(warnings.size(), kMaxPerSchema); ++i) {
    const size_t others = i + 1 == kMaxPerSchema ? warnings.size() - kMaxPerSchema : 0;
    const std::string text = others == 0 ? warnings[i] : fmt::format("{} (and {} more warnings)", warnings[i], others);
    if (logged.insert(text).second) log::warn("{}", text);
  }
}

}  // namespace tarn::grammar::schema
