#include "models/text/jinja/lexer.h"

#include <algorithm>

#include "models/text/jinja/numbers.h"

namespace tarn::jinja {
namespace {

constexpr TextView kHexDigits = U"0123456789abcdefABCDEF";

// Reads what follows a backslash, as Python does.
Text take_escape(TextView& text) {
  const char32_t letter = text[0];
  const size_t octal = std::min({text.substr(0, 3).find_first_not_of(U"01234567"), text.size(), size_t{3}});
  const size_t hex = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  const TextView digits = octal > 0 ? text.substr(0, octal) : text.substr(1, hex);
  text.remove_prefix(octal > 0 ? octal : 1 + digits.size());
  if (octal > 0 || hex > 0) {
    const bool is_whole = digits.size() >= hex && digits.find_first_not_of(kHexDigits) == kNowhere;
    const int64_t code = is_whole ? *parse_integer(digits, octal > 0 ? 8 : 16) : -1;
    if (code < 0 || code > 0x10FFFF) throw Error("a string has a malformed escape");
    return {static_cast<char32_t>(code)};
  }
  if (letter == 'N') throw Error("the escape '\\N' is not supported");
  if (const size_t at = TextView(U"abfnrtv\\'\"").find(letter); at != kNowhere) return {U"\a\b\f\n\r\t\v\\'\""[at]};
  return letter == '\n' ? Text() : Text{'\\', letter};
}

class Lexer {
 public:
  Lexer(TextView source, int& line) : source_(source), line_(line) {}

  std::vector<Lexeme> run() {
    while (at_ < source_.size()) {
      size_t tag = source_.find('{', at_);
      while (tag != kNowhere && !is_one_of(peek(tag + 1), U"{%#")) tag = source_.find('{', tag + 1);
      data_until(std::min(tag, source_.size()));
      if (tag == kNowhere) break;
      if (peek(at_ + 1) == '#') {
        comment();
      } else if (const size_t end = end_of_word(at_, U"raw"); closer_size(end, U"%}") > 0 && peek(end) != '+') {
        raw(end);
      } else {
        code();
      }
    }
    emit(Lexeme::kEnd, 0);
    return std::move(lexemes_);
  }

 private:
  char32_t peek(size_t at) const { return at < source_.size() ? source_[at] : 0; }

  size_t skip(size_t at, bool (*is_skipped)(char32_t)) const {
    while (is_skipped(peek(at))) ++at;
    return at;
  }

  void move_to(size_t at) {
    line_ += static_cast<int>(std::ranges::count(source_.substr(at_, at - at_), '\n'));
    at_ = at;
  }

  void emit(Lexeme::Kind kind, size_t size, Value value = {}) {
    lexemes_.push_back({kind, line_, Text(source_.substr(at_, size)), std::move(value)});
    move_to(at_ + size);
  }

  size_t after_opener(size_t tag) const { return tag + (is_one_of(peek(tag + 2), U"-+") ? 3 : 2); }

  // Where the spaces after `word` end, if the block tag at `tag` begins with it.
  size_t end_of_word(size_t tag, TextView word) const {
    const size_t start = skip(after_opener(tag), is_space);
    const bool matches = peek(tag + 1) == '%' && source_.substr(start).starts_with(word);
    return matches ? skip(start + word.size(), is_space) : source_.size();
  }

  // The length of `closer` at `at`, with its sign and the whitespace that it swallows, or zero if it is not there.
  size_t closer_size(size_t at, TextView closer) const {
    const bool is_block = closer != U"}}";
    const size_t sign = is_one_of(peek(at), is_block ? U"-+" : U"-");
    if (!source_.substr(at + sign).starts_with(closer)) return 0;
    if (peek(at) == '-') return skip(at + 3, is_space) - at;
    return sign + 2 + (is_block && !sign && peek(at + 2) == '\n');
  }

  void data_until(size_t tag) {
    TextView data = source_.substr(at_, tag - at_);
    if (peek(tag + 2) == '-') {
      data = strip(data, kRight);
    } else if (peek(tag + 2) != '+' && is_one_of(peek(tag + 1), U"%#")) {
      const size_t last_line = data.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && strip(data.substr(last_line)).empty()) data = data.substr(0, last_line);
    }
    if (!data.empty()) emit(Lexeme::kData, 0, data);
    move_to(tag);
  }

  void comment() {
    size_t end = after_opener(at_);
    for (; closer_size(end, U"#}") == 0; ++end) {
      if (end == source_.size()) throw Error("a comment is not closed");
    }
    move_to(end + closer_size(end, U"#}"));
  }

  void raw(size_t closer) {
    move_to(closer + (peek(closer) == '-' ? closer_size(closer, U"%}") : 2));
    for (size_t tag = at_; (tag = source_.find(U"{%", tag)) != kNowhere; ++tag) {
      const size_t end = end_of_word(tag, U"endraw");
      if (closer_size(end, U"%}") == 0) continue;
      data_until(tag);
      return move_to(end + closer_size(end, U"%}"));
    }
    throw Error("'raw' is not closed");
  }

  void code() {
    const TextView closer = peek(at_ + 1) == '%' ? U"%}" : U"}}";
    const size_t start = after_opener(at_);
    emit(Lexeme::kSymbol, 2);
    move_to(skip(start, is_space));
    for (int brackets = 0; brackets > 0 || closer_size(at_, closer) == 0; move_to(skip(at_, is_space))) {
      if (at_ == source_.size()) throw Error("a tag is not closed");
      brackets += is_one_of(peek(at_), U"([{") - is_one_of(peek(at_), U")]}");
      lexeme();
    }
    lexemes_.push_back({Lexeme::kSymbol, line_, Text(closer), {}});
    move_to(at_ + closer_size(at_, closer));
  }

  void lexeme() {
    const char32_t c = peek(at_), next = peek(at_ + 1);
    if (is_digit(c)) return number();
    if (is_word(c)) return emit(Lexeme::kWord, skip(at_, is_word) - at_);
    if (c == '"' || c == '\'') return string();
    if (!is_one_of(c, U"+-*/%~()[]{}=<>!.:|,"))
      throw Error(fmt::format("the character {} is not expected", quote({&c, 1})));
    const bool is_pair = (is_one_of(c, U"=!<>") && next == '=') || (is_one_of(c, U"*/") && next == c);
    emit(Lexeme::kSymbol, is_pair ? 2 : 1);
  }

  void number() {
    const auto is_part = [](char32_t c) { return is_digit(c) || c == '_'; };
    const size_t prefix = peek(at_) == '0' ? TextView(U"bBoOxX").find(peek(at_ + 1)) : kNowhere;
    const size_t whole = skip(at_, prefix == kNowhere ? +is_part : is_word);
    size_t end = whole;
    if (prefix == kNowhere && source_[at_ - 1] != '.') {  // "a.0.1" is two subscripts
      if (peek(end) == '.' && is_digit(peek(end + 1))) end = skip(end + 1, is_part);
      const size_t exponent = end + 1 + is_one_of(peek(end + 1), U"+-");
      if (is_one_of(peek(end), U"eE") && is_digit(peek(exponent))) end = skip(exponent, is_part);
    }
    const TextView digits = source_.substr(at_, end - at_);
    const int base = prefix == kNowhere ? 10 : prefix < 2 ? 2 : prefix < 4 ? 8 : 16;
    const auto value = end > whole ? std::optional<Value>(parse_float(digits)) : parse_integer(digits, base);
    if (!value) throw Error(fmt::format("the number {} is malformed", quote(digits)));
    emit(Lexeme::kLiteral, digits.size(), *value);
  }

  void string() {
    Text text;
    TextView rest = source_.substr(at_ + 1);
    while (!rest.starts_with(peek(at_))) {
      if (rest.size() < 2) throw Error("a string is not closed");
      const char32_t c = rest[0];
      rest.remove_prefix(1);
      text += c == '\\' ? take_escape(rest) : Text{c};
    }
    emit(Lexeme::kLiteral, source_.size() - rest.size() + 1 - at_, text);
  }

  TextView source_;
  size_t at_ = 0;
  int& line_;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(TextView source, int& line) {
  Text normal = replace(replace(source, U"\r\n", U"\n"), U"\r", U"\n");
  if (normal.ends_with('\n')) normal.pop_back();
  return Lexer(normal, line).run();
}

}  // namespace tarn::jinja
