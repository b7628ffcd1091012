#include "models/grammar/json/string_schema.h"

#include <algorithm>
#include <optional>

#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "models/grammar/string_formats.h"

namespace tarn::grammar {
namespace {

Regex regex_of(const std::string& pattern, CompileBudget& budget) {
  try {
    return Regex::parse(pattern, budget);
  } catch (const LimitError&) {
    throw;
  } catch (const Error& error) {
    throw Error(fmt::format("in the schema's \"pattern\" {:.80}, {}", pattern, error.cause()), "simplify it");
  }
}

// `sources` stands for the schema's patterns and formats.
Pattern strings_matching(const std::vector<std::string>& sources, const StringSchema& schema, CompileBudget& budget) {
  std::vector<Regex> wanted;
  std::vector<Regex> unwanted;
  wanted.reserve(sources.size() + 1);
  unwanted.reserve(schema.excluded_patterns.size() + 1);
  for (const std::string& source : sources) wanted.push_back(regex_of(source, budget));
  for (const std::string& source : schema.excluded_patterns) unwanted.push_back(regex_of(source, budget));
  if (!schema.excluded_values.empty()) unwanted.push_back(Regex::literals(schema.excluded_values, budget));
  if (wanted.size() <= 1 && unwanted.empty()) {
    std::optional<Pattern> simple = wanted.empty() ? Pattern::any_text() : Pattern::of(wanted[0]);
    if (simple && simple->limit_length(schema.min_length, schema.max_length)) return std::move(*simple);
  }
  if (schema.min_length > 0) wanted.push_back(Regex::at_least(schema.min_length));
  FiniteAutomaton automaton = FiniteAutomaton::of(wanted, unwanted, budget);
  if (automaton.states.empty() && automaton.is_partial)
    throw Error(
        fmt::format("the schema's \"pattern\" {:.80} is too complex, with all else that its string must satisfy",
                    sources.empty() ? "" : sources[0]),
        "simplify it, or lower minLength");
  return Pattern::of(std::move(automaton), schema.max_length);
}

// The schema's patterns and those of its formats, each once.
std::vector<std::string> sources_of(const StringSchema& schema, std::string StringFormat::*spellings,
                                    bool is_standard_only) {
  std::vector<std::string> sources = schema.patterns;
  for (const std::string& name : schema.formats) {
    const StringFormat* format = find_string_format(name);
    if (format != nullptr && (format->is_standard || !is_standard_only)) sources.push_back(format->*spellings);
  }
  std::ranges::sort(sources);
  sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
  return sources;
}

}  // namespace

Pattern strings_of(const StringSchema& schema, CompileBudget& budget) {
  if (schema.min_length > schema.max_length) return Pattern::no_text();
  // Each choice asks less than the one before. A pattern knows better than its format what is usual.
  std::vector choices = {
      sources_of(schema, schema.patterns.empty() ? &StringFormat::usual : &StringFormat::wide, false),
      sources_of(schema, &StringFormat::wide, false), sources_of(schema, &StringFormat::wide, true)};
  choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
  for (const std::vector<std::string>& sources : choices) {
    if (Pattern strings = strings_matching(sources, schema, budget); !strings.is_empty()) return strings;
  }
  return Pattern::no_text();
}

StringTest::StringTest(StringSchema schema, CompileBudget& budget) : schema_(std::move(schema)), terms_(budget) {
  std::ranges::sort(schema_.excluded_values);
  const std::vector<std::string> wanted = sources_of(schema_, &StringFormat::wide, true);
  regexes_.reserve(wanted.size() + schema_.excluded_patterns.size());
  const auto add = [&](const std::string& source, bool is_excluded, bool may_refuse) {
    try {
      regexes_.push_back(Regex::parse(source, budget));
    } catch (const LimitError&) {
      throw;
    } catch (const Error&) {
      surely_ = Derivatives::kNoText;
      return;
    }
    const auto term = [&](bool is_sure) {
      const Derivatives::Term fails = terms_.complement(terms_.search(regexes_.back(), is_sure != is_excluded));
      return is_excluded ? fails : terms_.complement(fails);
    };
    surely_ = terms_.both(surely_, term(true));
    if (may_refuse) perhaps_ = terms_.both(perhaps_, term(false));
  };
  for (const std::string& source : wanted) add(source, false, contains(schema_.patterns, source));
  for (const std::string& source : schema_.excluded_patterns) add(source, true, true);
}

Truth StringTest::operator()(std::string_view text) {
  const Index length = count_characters(text);
  if (length < schema_.min_length || length > schema_.max_length ||
      std::binary_search(schema_.excluded_values.begin(), schema_.excluded_values.end(), text))
    return Truth::kFalse;
  if (takes(surely_, text)) return Truth::kTrue;
  return takes(perhaps_, text) ? Truth::kUnknown : Truth::kFalse;
}

bool StringTest::takes(Derivatives::Term term, std::string_view text) {
  char32_t previous = Derivatives::kEdge;
  while (!text.empty()) {
    const char32_t next = take_code_point(text);
    term = terms_.derivative(term, previous, next);
    previous = next;
  }
  return terms_.derivative(term, previous, Derivatives::kEdge) == Derivatives::kAnyText;
}

}  // namespace tarn::grammar
