#include "models/tools/answer_grammar.h"

#include "core/strings.h"
#include "models/grammar/schema/json_schema.h"
#include "models/tools/argument_grammar.h"
#include "models/tools/free_text.h"

namespace tarn::tools {
namespace {

using grammar::Grammar;
using grammar::kUnbounded;
using grammar::Reasoning;
using grammar::Rule;

class AnswerBuilder {
 public:
  AnswerBuilder(Grammar& grammar, const ToolSet& tools, const AnswerForm& form, const ReasoningTags& tags)
      : g_(grammar), tools_(tools), format_(*tools.format), form_(form), tags_(tags) {
    if (form.json_schema && !tools.is_required) json_ = grammar::json_schema(g_, OrderedJson::parse(*form.json_schema));
    add_calls();
  }

  Rule build() {
    if (tags_.has_headers()) return messages();
    if (!tools_.is_required && !json_) return text_and_calls();
    std::vector<Rule> answers = {any_of(openings_), any_of(bare_openings(any_of(bare_names_)))};
    if (json_) answers.push_back(*json_);
    const Rule answer = g_.sequence({gap_, g_.choice(answers)});
    if (form_.reasoning == Reasoning::kNone) return answer;
    const Rule after_thoughts = g_.sequence({g_.up_to(tags_.closes), answer});
    if (form_.reasoning == Reasoning::kOpen) return after_thoughts;
    return g_.choice({answer, g_.sequence({gap_, g_.literal(tags_.opens), after_thoughts})});
  }

 private:
  // As without tools, any answer may open with reasoning, and end anywhere but in a call.
  Rule text_and_calls() {
    if (form_.has_begun) return free_text(g_, openings_);
    Triggers at_start;
    if (format_.is_bare) at_start = bare_openings(free_text(g_, openings_, bare_names_, /*skipped=*/""));
    const Rule answer = free_text(g_, openings_, at_start);
    const Rule thoughts = free_text(g_, {{std::string(tags_.closes), answer}});
    if (form_.reasoning == Reasoning::kOpen) return thoughts;
    at_start.emplace(tags_.opens, thoughts);
    return free_text(g_, openings_, std::move(at_start));
  }

  // In OpenAI's harmony format, a call is the last message.
  Rule messages() {
    const bool is_free = !tools_.is_required && !json_;
    const Rule text = g_.sequence({g_.up_to(tags_.closes), g_.literal(tags_.next_message_opens)});
    const Rule analysis = g_.literal(tags_.opens);
    std::vector<Rule> headers;
    // A model that is cut short might begin its reasoning again without end.
    if (!form_.has_budget) headers.push_back(analysis);
    if (is_free) headers.push_back(g_.literal("<|channel|>commentary<|message|>"));
    std::vector<Rule> last = {g_.sequence({g_.optional(g_.literal(" ")), any_of(openings_)})};
    if (!tools_.is_required) {
      const Rule answer = json_ ? *json_ : free_text(g_, {{std::string(tags_.closes), g_.empty()}});
      last.push_back(g_.sequence({g_.literal(tags_.answer_opens), answer}));
    }
    const Rule before = g_.repeat(g_.sequence({g_.choice(headers), text}), 0, kUnbounded);
    const Rule first = form_.has_budget ? g_.optional(g_.sequence({analysis, text})) : g_.empty();
    return g_.sequence({form_.reasoning == Reasoning::kOpen ? text : first, before, g_.choice(last)});
  }

  void add_calls() {
    const Rule after_name = marker(format_.after_name);
    const Rule after_arguments = marker(format_.after_arguments);
    const Rule closes = marker(format_.closes);
    const Rule call = g_.impossible();
    const Index more = tools_.is_parallel ? kUnbounded : 0;
    const Rule others = g_.repeat(g_.sequence({marker(format_.next_name), call}), 0, more);
    ArgumentCompiler compiler(g_, format_.arguments);
    for (const Tool& tool : tools_.tools) {
      const Rule arguments = g_.sequence({compiler.compile(tool), after_arguments});
      g_.add_alternative(call, g_.sequence({g_.literal(tool.name), after_name, arguments}));
      if (format_.is_bare)
        bare_names_[tool.name + '"'] =
            g_.sequence({marker({format_.after_name[0].substr(1)}), arguments, others, closes});
    }
    const Rule block = g_.sequence({marker(format_.first_name), call, others, closes});
    const Rule next_block = g_.sequence({gap_, g_.literal(format_.opens[0]), block});
    // White space at the end leaves a model that has begun a new line the choice not to call again.
    const Rule blocks = format_.repeats && tools_.is_parallel
                            ? g_.sequence({block, g_.repeat(next_block, 0, kUnbounded), gap_})
                            : block;
    for (const std::string_view opens : format_.opens) openings_.emplace(opens, blocks);
  }

  Triggers bare_openings(Rule then) const {
    Triggers triggers;
    for (std::string& opening : format_.bare_openings()) triggers.emplace(std::move(opening), then);
    return triggers;
  }

  Rule marker(const Marker& spellings) {
    std::vector<Rule> ways;
    for (const std::string_view spelling : spellings) {
      std::vector<Rule> parts;
      for (const char& byte : spelling)
        parts.push_back(contains(kAnySpace, byte) ? space_ : byte == kAnyId ? id_ : g_.one_of({&byte, 1}));
      ways.push_back(g_.sequence(std::move(parts)));
    }
    return g_.choice(std::move(ways));
  }

  Rule any_of(const Triggers& triggers) {
    std::vector<Rule> ways;
    for (const auto& [text, then] : triggers) ways.push_back(g_.sequence({g_.literal(text), then}));
    return g_.choice(std::move(ways));
  }

  Grammar& g_;
  const ToolSet& tools_;
  const CallFormat& format_;
  const AnswerForm& form_;
  const ReasoningTags& tags_;
  // White space is bounded, as in JSON.
  Rule space_ =
      g_.choice({g_.optional(g_.literal(" ")), g_.sequence({g_.literal("\n"), g_.repeat(g_.one_of(" \t"), 0, 8)})});
  Rule gap_ = g_.repeat(g_.one_of(" \n"), 0, 4);
  Rule id_ =
      g_.repeat(g_.choice({g_.byte_between('0', '9'), g_.byte_between('a', 'z'), g_.byte_between('A', 'Z')}), 9, 9);
  std::optional<Rule> json_;
  Triggers openings_;
  Triggers bare_names_;  // each with the quote that ends it
};

}  // namespace

Rule answer_grammar(Grammar& grammar, const ToolSet& tools, const AnswerForm& form, const ReasoningTags& tags) {
  return AnswerBuilder(grammar, tools, form, tags).build();
}

std::string grammar_key(const ToolSet& tools, const AnswerForm& form) {
  std::string key =
      fmt::format("{} {} {} {} {} {} {}\n", tools.format->name, tools.is_required, tools.is_parallel,
                  static_cast<int>(form.reasoning), form.has_begun, form.has_budget, form.json_schema.value_or(""));
  for (const Tool& tool : tools.tools)
    key += fmt::format("{} {} {}\n", tool.name, tool.is_strict, tool.parameters.dump());
  return key;
}

}  // namespace tarn::tools
