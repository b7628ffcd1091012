#include "models/text/jinja/template.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/strings.h"
#include "models/text/jinja/builtins.h"
#include "models/text/jinja/evaluator.h"
#include "models/text/jinja/parser.h"

namespace tarn::jinja {
namespace {

constexpr std::array<std::string_view, 5> kRoles{"system", "developer", "user", "assistant", "tool"};

// Where a value lies, on the way to a message's role.
enum class Place { kVariables, kMessages, kMessage, kRole, kElsewhere };

Place place_of_member(Place object, std::string_view key) {
  if (object == Place::kVariables && key == "messages") return Place::kMessages;
  return object == Place::kMessage && key == "role" ? Place::kRole : Place::kElsewhere;
}

Value from_json(const OrderedJson& json, char32_t mark, Place place) {
  const Descent descent;
  if (json.is_string()) {
    const auto& text = json.get_ref<const std::string&>();
    return from_utf8(text, place == Place::kRole && contains(kRoles, text) ? 0 : mark);
  }
  if (json.is_array()) {
    const Place inner = place == Place::kMessages ? Place::kMessage : Place::kElsewhere;
    Items items;
    for (const OrderedJson& item : json) items.push_back(from_json(item, mark, inner));
    return items;
  }
  if (json.is_object()) {
    Entries entries;
    for (const auto& [key, item] : json.get_ref<const OrderedJson::object_t&>()) {
      entries.emplace_back(from_utf8(key, mark), from_json(item, mark, place_of_member(place, key)));
    }
    return entries;
  }
  if (json.is_boolean()) return json.get<bool>();
  if (!json.is_number()) return None{};
  const bool is_too_large = json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX;
  return json.is_number_float() || is_too_large ? Value(json.get<double>()) : Value(json.get<int64_t>());
}

// Runs `work` with a fresh budget, and puts the line that it had reached before any error of ours.
template <class Work>
auto with_line(const Work& work) {
  spending = {};
  int line = 1;
  try {
    return work(line);
  } catch (const Raised&) {
    throw;
  } catch (const Error& error) {
    throw error.within(line == 0 ? "in the messages" : fmt::format("line {}", line));
  }
}

}  // namespace

Template::Template(std::string_view source)
    : body_(with_line([&](int& line) {
        if (source.size() > kMaxSourceBytes)
          throw Error(fmt::format("the template has more than {} bytes", kMaxSourceBytes));
        return std::make_shared<const Node>(parse(lex(from_utf8(source), line), line));
      })) {}

Rendering Template::render(const Inputs& inputs) const {
  const Text text = with_line([&](int& line) {
    std::deque<Namespace> namespaces;
    Entries variables = make_globals(inputs.now, namespaces);
    line = 0;
    for (const Value& given :
         {from_json(inputs.trusted, 0, Place::kVariables), from_json(inputs.quoted, kMark, Place::kVariables)}) {
      if (given.is_true()) variables.insert(variables.end(), given.entries().begin(), given.entries().end());
    }
    line = 1;
    return evaluate(*body_, variables, line);
  });
  Rendering rendering;
  rendering.text.reserve(text.size() + text.size() / 8);  // most characters take one byte
  for (TextView rest = text; !rest.empty();) {
    const char32_t mark = mark_of(rest.front());
    const size_t size = std::ranges::find_if(rest, [&](char32_t c) { return mark_of(c) != mark; }) - rest.begin();
    rendering.text += to_utf8(rest.substr(0, size));
    rendering.is_quoted.resize(rendering.text.size(), mark != 0);
    rest.remove_prefix(size);
  }
  return rendering;
}

}  // namespace tarn::jinja
