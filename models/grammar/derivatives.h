#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "models/grammar/regex.h"

namespace tarn::grammar {

// Brzozowski derivatives of regular expressions with look-around, intersection and complement. A term stands for the
// texts that may still follow, and its derivative by a character for those that may follow that one. Equal terms have
// the same number, so they serve as the states of a deterministic automaton.
class Derivatives {
 public:
  using Term = std::int32_t;
  static constexpr Term kNoText = 0;
  static constexpr Term kAnyText = 1;

  // Stands for the character before a text, and for the one after it. A derivative by it is kAnyText or kNoText.
  static constexpr char32_t kEdge = kLastCharacter + 1;

  explicit Derivatives(CompileBudget& budget);

  // The texts in which every dialect finds a match, or else those in which some dialect does. It keeps a reference.
  Term search(const Regex& regex, bool in_every_dialect);
  Term both(Term a, Term b);
  Term complement(Term term);

  Term derivative(Term term, char32_t previous, char32_t next);

  size_t steps() const { return steps_; }

 private:
  static constexpr size_t kMaxMemoized = 1 << 18;

  // Unions hold intersections, which hold the other kinds. In this normal form a term has finitely many derivatives.
  struct Node {
    enum Kind { kUnion, kIntersection, kComplement, kSearch, kMatch, kNothingMore };

    Kind kind;
    std::vector<Term> parts = {};  // of kMatch: what follows the match
    const Regex* regex = nullptr;
    bool is_sure = false;  // in every dialect
    Index least = 0;       // the repeats that remain; or, of a sequence, the part that is next
    Index most = 0;

    bool operator<(const Node& other) const {
      return std::tie(kind, parts, least, most, is_sure, regex) <
             std::tie(other.kind, other.parts, other.least, other.most, other.is_sure, other.regex);
    }
  };

  // A position in a text.
  struct Between {
    char32_t previous;
    char32_t next;
  };

  void spend(size_t steps);
  Term add(Node node);
  std::vector<Term> operands(Term term, Node::Kind kind) const;
  Term joined(Node::Kind kind, const std::vector<Term>& terms);
  static Node match(const Regex& regex, bool is_sure, Term then = kAnyText);
  Term remainder(Node match);

  Term derive(const Node& node, Between at);
  Term if_empty(const Node& node, Between at);
  Term if_not_empty(const Node& node, Between at);

  CompileBudget& budget_;
  size_t steps_ = 0;
  std::map<Node, Term> terms_;
  std::vector<const Node*> nodes_;
  std::map<std::tuple<Term, char32_t, char32_t>, Term> known_;
};

}  // namespace tarn::grammar
