#include "models/tools/marker.h"

#include <algorithm>
#include <cctype>

#include "core/strings.h"

namespace tarn::tools {
namespace {

Match take_spelling(std::string_view& text, std::string_view spelling) {
  std::string_view rest = text;
  for (const char wanted : spelling) {
    if (contains(kAnySpace, wanted)) {
      rest = trim_left(rest);
    } else if (wanted == kAnyId) {
      while (!rest.empty() && std::isalnum(static_cast<unsigned char>(rest[0])) != 0) rest.remove_prefix(1);
    } else if (const Match match = take_literal(rest, {&wanted, 1}); match != Match::kYes) {
      return match;
    }
  }
  // More white space may be on its way.
  if (rest.empty() && !spelling.empty() && contains(kAnySpace, spelling.back())) return Match::kMaybe;
  text = rest;
  return Match::kYes;
}

}  // namespace

std::string written(std::string_view spelling) { return replace_all(spelling, "~", ""); }

Match take_literal(std::string_view& text, std::string_view literal) {
  if (!text.starts_with(literal)) return literal.starts_with(text) ? Match::kMaybe : Match::kNo;
  text.remove_prefix(literal.size());
  return Match::kYes;
}

Match take_any(std::string_view& text, const Marker& marker) {
  Match best = Match::kNo;
  for (size_t i = 0; i < marker.size() && best != Match::kYes; ++i)
    best = std::max(best, take_spelling(text, marker[i]));
  return best;
}

}  // namespace tarn::tools
