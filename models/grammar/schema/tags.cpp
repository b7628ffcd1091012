#include "models/grammar/schema/tags.h"

#include <algorithm>

#include "core/function_ref.h"

namespace tarn::grammar::schema {
namespace {

// Some of the constraints of this form that hold wherever this one does.
template <class Form>
std::vector<const Form*> implied(const Constraint* constraint, CompileBudget& budget) {
  constexpr size_t kMaxVisited = 64;
  std::vector<const Form*> found;
  Constraints queue = {constraint};
  for (size_t i = 0; i < std::min(queue.size(), kMaxVisited); ++i) {
    const Constraint* part = queue[i];
    if (const auto* form = part->as<Form>()) found.push_back(form);
    if (const auto* reference = part->as<Reference>()) queue.push_back(*reference->target);
    if (const auto* all = part->as<AllOf>()) queue.insert(queue.end(), all->parts.begin(), all->parts.end());
  }
  budget.spend(queue.size() * sizeof(void*));
  return found;
}

// `tag_in` gives what a branch asks of the tag, or null.
bool have_own_values(const OneOf& choice, FunctionRef<const Constraint*(const Constraint*)> tag_in,
                     CompileBudget& budget) {
  std::set<std::string_view> seen;
  return std::ranges::all_of(choice.parts, [&](const Constraint* branch) {
    const Constraint* tag = tag_in(branch);
    const std::vector<const Enum*> lists = tag == nullptr ? std::vector<const Enum*>() : implied<Enum>(tag, budget);
    return !lists.empty() && std::ranges::all_of(lists[0]->keys(), [&](const std::string& key) {
      budget.spend(key.size());
      return seen.insert(key).second;
    });
  });
}

}  // namespace

Tags tags_of(const OneOf& choice, CompileBudget& budget) {
  Tags tags = {have_own_values(
      choice, [](const Constraint* branch) { return branch; }, budget)};
  if (tags.is_value) return tags;
  for (const Members* first : implied<Members>(choice.parts[0], budget)) {
    for (const std::string& name : first->order) {
      const auto property_in = [&](const Constraint* branch) -> const Constraint* {
        for (const Members* members : implied<Members>(branch, budget)) {
          if (const auto found = members->named.find(name); found != members->named.end()) return found->second;
        }
        return nullptr;
      };
      if (have_own_values(choice, property_in, budget)) tags.properties.push_back(name);
    }
  }
  return tags;
}

bool leaves_open(const Constraint* branch, const std::string& property, CompileBudget& budget) {
  bool is_declared = false;
  for (const Members* members : implied<Members>(branch, budget)) {
    const auto found = members->named.find(property);
    if (found == members->named.end()) continue;
    if (!implied<Enum>(found->second, budget).empty()) return false;
    is_declared = true;
  }
  return is_declared && implied<OneOf>(branch, budget).empty() && implied<AnyOf>(branch, budget).empty();
}

const Json& discriminator_field(const Json& schema, const char* name) {
  static const Json none;
  const auto found = schema.find("discriminator");
  return found != schema.end() && found->contains(name) ? (*found)[name] : none;
}

Json names_in_mapping(const Json& mapping, const std::string& reference) {
  const std::string own_name = reference.substr(reference.rfind('/') + 1);
  Json names = Json::array();
  for (const auto& entry : mapping.items()) {
    if (entry.value() == reference || entry.value() == own_name) names.push_back(entry.key());
  }
  return names.empty() ? Json::array({own_name}) : names;
}

}  // namespace tarn::grammar::schema
