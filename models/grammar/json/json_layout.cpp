#include "models/grammar/json/json_layout.h"

#include <algorithm>

namespace tarn::grammar {

JsonLayout::JsonLayout(Grammar& grammar, std::string_view separator) : grammar_(grammar) {
  constexpr Index kMaxIndent = 20;
  const Rule blank = grammar.optional(grammar.literal(" "));
  const Rule line = grammar.sequence({grammar.literal("\n"), grammar.repeat(grammar.one_of(" \t"), 0, kMaxIndent)});
  space_ = grammar.choice({blank, line});
  colon_ = grammar.sequence({grammar.literal(":"), blank});
  comma_ = grammar.sequence({grammar.literal(separator), space_});
}

Rule JsonLayout::list(Brackets brackets, const std::vector<Rule>& first, Rule others, Index least, Index most) {
  if (least > most) return grammar_.impossible();
  // The very first element has no comma, and so is never part of the repeat.
  const Index named = std::min(std::max<Index>(std::ssize(first), 1), most);
  Rule rest = grammar_.repeat(separated(1, others), std::max<Index>(least - named, 0),
                              most == kUnbounded ? most : most - named);
  for (Index i = named - 1; i >= 0; --i) {
    rest = grammar_.sequence({separated(i, first.empty() ? others : first[i]), rest});
    if (i >= least) rest = grammar_.optional(rest);
  }
  return enclosed(brackets, rest);
}

Rule JsonLayout::selection(Brackets brackets, const std::vector<Element>& elements, Index least, Index most,
                           std::optional<Rule> others) {
  const Index size = std::ssize(elements);
  if (least > most || least > size + (others ? 1 : 0)) return grammar_.impossible();
  // rest[n] is what may follow n elements. Counts beyond the last need not be told apart.
  const bool is_limited = most < size || (others && most == size);
  const Index last = is_limited ? most : std::max<Index>(least, 1);
  std::vector<Rule> rest(last + 1);
  for (Index count = 0; count <= last; ++count) {
    const Index most_before = is_limited || count < last ? count : size;
    rest[count] = ending(count, others, least, most == kUnbounded ? most : most - most_before);
  }
  for (Index i = std::ssize(elements) - 1; i >= 0; --i) {
    for (Index count = 0; count <= last; ++count) {
      const Rule with = is_limited && count == last
                            ? grammar_.impossible()
                            : grammar_.sequence({separated(count, elements[i].rule), rest[std::min(count + 1, last)]});
      rest[count] = elements[i].is_required ? with : grammar_.choice({with, rest[count]});
    }
  }
  return enclosed(brackets, rest[0]);
}

Rule JsonLayout::permutation(Brackets brackets, const std::vector<Element>& elements, std::optional<Rule> others) {
  // rest[written] is what may follow the elements whose bits it has.
  std::vector<Rule> rest(size_t{1} << elements.size());
  for (Index written = std::ssize(rest) - 1; written >= 0; --written) {
    std::vector<Rule> ways;
    bool may_end = true;
    for (size_t i = 0; i < elements.size(); ++i) {
      if ((written >> i & 1) != 0) continue;
      ways.push_back(grammar_.sequence({written == 0 ? space_ : comma_, elements[i].rule, rest[written | 1 << i]}));
      may_end = may_end && !elements[i].is_required;
    }
    if (may_end) ways.push_back(ending(written == 0 ? 0 : 1, others, 0, kUnbounded));
    rest[written] = grammar_.choice(std::move(ways));
  }
  return enclosed(brackets, rest[0]);
}

Rule JsonLayout::separated(Index elements_before, Rule element) {
  return grammar_.sequence({elements_before == 0 ? space_ : comma_, element});
}

// Up to `room` like `others`.
Rule JsonLayout::ending(Index elements_before, std::optional<Rule> others, Index least, Index room) {
  if (!others || room <= 0) return elements_before >= least ? grammar_.empty() : grammar_.impossible();
  if (elements_before + 1 < least) return grammar_.impossible();
  const Rule more = grammar_.repeat(separated(1, *others), 0, room == kUnbounded ? room : room - 1);
  const Rule some = grammar_.sequence({separated(elements_before, *others), more});
  return elements_before >= least ? grammar_.optional(some) : some;
}

Rule JsonLayout::enclosed(Brackets brackets, Rule elements) {
  return grammar_.sequence({grammar_.literal(brackets.opens), elements, space_, grammar_.literal(brackets.closes)});
}

}  // namespace tarn::grammar
