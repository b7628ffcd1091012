#pragma once

#include <algorithm>

#include "models/text/jinja/lexer.h"
#include "models/text/jinja/syntax.h"

namespace tarn::jinja {

using Words = std::initializer_list<TextView>;

class Cursor {
 public:
  Cursor(const std::vector<Lexeme>& lexemes, int& line) : next_(lexemes.data()), line_(line) {}

 protected:
  int line() const { return next_->line; }
  const Lexeme& peek() const { return *next_; }
  bool is_at(Words words) const { return std::ranges::find(words, next_->spelling) != words.end(); }
  bool is_followed_by(TextView word) const { return next_->kind != Lexeme::kEnd && next_[1].spelling == word; }

  const Lexeme& take() {
    line_ = line();
    return next_->kind == Lexeme::kEnd ? *next_ : *next_++;
  }

  bool accept(TextView word) {
    if (next_->spelling != word) return false;
    take();
    return true;
  }

  void expect(TextView word) {
    if (!accept(word)) fail(quote(word));
  }

  Value word() {
    if (next_->kind != Lexeme::kWord) fail("a name");
    return take().spelling;
  }

  [[noreturn]] void fail(std::string_view wanted) {
    const Lexeme& found = take();
    throw Error(
        fmt::format("expected {}, not {}", wanted, found.kind == Lexeme::kEnd ? "the end" : quote(found.spelling)));
  }

  // Reads parts with commas between them, and perhaps after them, through `closer`.
  void each_until(TextView closer, const std::function<void()>& read_part) {
    while (!accept(closer)) {
      read_part();
      if (!is_at({closer})) expect(U",");
    }
  }

 private:
  const Lexeme* next_;
  int& line_;
};

class ExpressionParser : public Cursor {
 public:
  using Cursor::Cursor;

 protected:
  // From the loosest binding to the tightest.
  enum Level { kOr, kAnd, kNot, kCompare, kSum, kConcatenate, kProduct, kPower, kOperand };

  Node literal(Value value) const;
  Node tuple(const std::function<Node()>& part);  // one part, or a tuple of them if there is a comma
  Node expressions();
  Node expression();
  Node binary(int level);
  Node filter(Node subject);

 private:
  bool is_at_operator(int level) const;
  Node comparison();
  Node unary();
  Node primary();
  Node adjacent_literals();
  Node postfix(Node node);
  Node subscript(Node subject);
  void arguments(Node& call);
  Node filters_and_tests(Node node);
  Node test(Node subject);
};

}  // namespace tarn::jinja
