#include "app/terminal/markdown/inlines.h"

#include <md4c.h>

#include <algorithm>
#include <cctype>
#include <exception>
#include <new>
#include <optional>

#include "core/strings.h"

namespace tarn::markdown {
namespace {

// A delimiter that is meant as text is hidden from md4c as a byte that the text cannot have. The backslash becomes a
// control character, which no link's destination may have, so that [T](\vec{v}) stays a formula.
constexpr std::string_view kDelimiters = "*_~\\[";
constexpr std::string_view kHiddenDelimiters = "\xF8\xF9\xFA\x01\xFC";

// CommonMark lets no emphasis close between punctuation and a letter, as Chinese often has it: "**注意：**这". This
// stands in for a letter before the delimiter.
constexpr char kFiller = '\xFD';

// A backslash before anything else is likely to be LaTeX's or a path's.
constexpr std::string_view kEscapable = "*_~`#";

// Stands in for "\|" in a table, where that is a pipe even inside a code span.
constexpr char kEscapedPipe = '\xFE';

bool is_ascii_alnum(char32_t c) { return c < 0x80 && std::isalnum(static_cast<int>(c)) != 0; }

// These judge a run of delimiters by its neighbours.

// As in COUNT(*), x^{*} and '_'.
bool is_enclosed(char before, char after) {
  const size_t pair = std::string_view("([{\"'").find(before);
  return pair != std::string_view::npos && after == ")]}\"'"[pair];
}

bool is_operator_or_glob(char before, size_t count, char after) {
  if (before == '/') return count == 1 || !is_ascii_alnum(after);  // unlike **yes**/**no**
  return before == '^' || ((is_ascii_alnum(before) || before == ')') && (is_ascii_alnum(after) || after == '('));
}

// As in \hat{y}_i, \sum_{j} and "_id".
bool is_subscript_or_name(char before, char after) {
  return before != ' ' && before != '(' && before != '*' && (is_ascii_alnum(after) || after == '{' || after == '\\');
}

// As in handlers[name](event), \mathcal{L}[f](s) and $[T](v)$.
bool is_index_or_formula(char before) { return is_ascii_alnum(before) || contains("]}$\\", before); }

// As in [all](find?q=*). md4c 0.4.8 would pair this delimiter with one outside the link, and drop that.
bool is_in_link_destination(std::string_view text, size_t at) {
  return text.substr(0, text.find_last_of("()`", at) + 1).ends_with("](") && contains(text.substr(at), ')');
}

std::string hide_literal_delimiters(const std::string& text) {
  std::string result;
  size_t open_asterisks = 0, end = 0;
  for (size_t start = 0; (start = text.find_first_of(kDelimiters, end)) != std::string::npos;) {
    result.append(text, end, start - end);
    const char delimiter = text[start];
    end = std::min(text.find_first_not_of(delimiter, start), text.size());
    const size_t count = end - start;
    const char before = start > 0 ? text[start - 1] : ' ', after = text[end];

    bool is_literal = false;
    if (delimiter == '\\') {
      is_literal = count > 1 || !contains(kEscapable, after);
    } else if (result.ends_with('\\')) {
      is_literal = false;  // md4c removes the escape
    } else if (delimiter == '[') {
      is_literal = is_index_or_formula(before);
    } else if (is_in_link_destination(text, start)) {
      is_literal = true;
    } else if (delimiter == '~') {
      is_literal = count == 1;
    } else if (delimiter == '_') {
      is_literal = count > 1 || is_enclosed(before, after) || is_subscript_or_name(before, after);
    } else if (count == open_asterisks && before != ' ') {
      result += kFiller;
      open_asterisks = 0;
    } else {
      is_literal = is_enclosed(before, after) || is_operator_or_glob(before, count, after);
      if (!is_literal && after != ' ' && !is_ascii_alnum(before)) open_asterisks = count;
    }
    result.append(count, is_literal ? kHiddenDelimiters[kDelimiters.find(delimiter)] : delimiter);
  }
  return result.append(text, end);
}

std::string reveal_delimiters(std::string text) {
  std::erase(text, kFiller);
  std::ranges::replace(text, kEscapedPipe, '|');
  for (char& c : text) {
    if (const size_t at = kHiddenDelimiters.find(c); at != std::string_view::npos) c = kDelimiters[at];
  }
  return text;
}

std::string link_destination(const MD_ATTRIBUTE& url, const MD_ATTRIBUTE& title) {
  std::string result(std::string_view(url.text, url.size));
  if (title.size > 0) result.append(" \"").append(title.text, title.size).append("\"");
  return result;
}

// Runs md4c, and keeps the text of each paragraph and each cell of a table's body.
class Parser {
 public:
  explicit Parser(const std::string& document) {
    const MD_PARSER callbacks = {.abi_version = 0,
                                 .flags = MD_FLAG_TABLES | MD_FLAG_STRIKETHROUGH | MD_FLAG_NOHTML,
                                 .enter_block = callback<&Parser::enter_block>,
                                 .leave_block = [](MD_BLOCKTYPE, void*, void*) { return 0; },
                                 .enter_span = callback<&Parser::enter_span>,
                                 .leave_span = callback<&Parser::leave_span>,
                                 .text = add_text_callback,
                                 .debug_log = nullptr,
                                 .syntax = nullptr};
    const std::string source = hide_literal_delimiters(document);
    if (md_parse(source.data(), source.size(), &callbacks, this) != 0) throw std::bad_alloc();
  }

  std::vector<StyledText> texts;
  bool has_table = false;

 private:
  // No exception may pass through md4c's frames.
  static int status_of(const auto& action) noexcept {
    try {
      action();
      return 0;
    } catch (const std::exception&) {
      return -1;
    }
  }

  template <auto kMethod, class Type>
  static int callback(Type type, void* detail, void* self) {
    return status_of([&] { (static_cast<Parser*>(self)->*kMethod)(type, detail); });
  }

  static int add_text_callback(MD_TEXTTYPE /*type*/, const char* text, MD_SIZE size, void* self) {
    return status_of([&] { static_cast<Parser*>(self)->add_text({text, size}); });
  }

  void enter_block(MD_BLOCKTYPE type, const void* /*detail*/) {
    spans_.erase(spans_.begin() + 1, spans_.end());  // any that md4c never left: see leave_span
    if (type == MD_BLOCK_P || type == MD_BLOCK_TD) texts.emplace_back();
    has_table |= type == MD_BLOCK_TABLE;
  }

  void enter_span(MD_SPANTYPE type, const void* detail) {
    Span span = {.type = type, .style = spans_.back().style};
    if (type == MD_SPAN_EM) span.style |= kItalic;
    if (type == MD_SPAN_STRONG) span.style |= kBold;
    if (type == MD_SPAN_DEL) span.style |= kStrikethrough;
    if (type == MD_SPAN_CODE) span.style |= kCode;
    if (type == MD_SPAN_A) {
      const auto* link = static_cast<const MD_SPAN_A_DETAIL*>(detail);
      span = {type, span.style | kUnderline, link_destination(link->href, link->title)};
    } else if (type == MD_SPAN_IMG) {
      const auto* image = static_cast<const MD_SPAN_IMG_DETAIL*>(detail);
      span = {type, span.style | kUnderline, link_destination(image->src, image->title)};
    }
    spans_.push_back(std::move(span));
  }

  // md4c 0.4.8 reports only one end of a span whose other end is in a link's destination or title.
  void leave_span(MD_SPANTYPE type, const void* /*detail*/) {
    if (std::ranges::none_of(spans_, [&](const Span& span) { return span.type == type; })) return;
    while (spans_.back().type != type) close_span();
    close_span();
  }

  // A link shows where it leads, so that its text cannot mislead.
  void close_span() {
    const Span span = std::move(spans_.back());
    spans_.pop_back();
    if (!span.destination.empty() && span.destination != span.text) add_text(" (" + span.destination + ")");
  }

  void add_text(std::string_view text) {
    if (texts.empty()) return;  // a table's header
    spans_.back().text += text;
    append(texts.back(), styled(reveal_delimiters(std::string(text)), spans_.back().style));
  }

  struct Span {
    std::optional<MD_SPANTYPE> type;  // none for the text outside all spans
    Style style;
    std::string destination = {};
    std::string text = {};
  };
  std::vector<Span> spans_ = {{std::nullopt, kPlain}};
};

std::string row_of(std::string_view cell, Index count) {
  std::string row = "|";
  for (Index i = 0; i < count; ++i) row.append(cell).append("|");
  return row + "\n";
}

// A cell cannot have a newline, so models write <br>.
StyledText with_line_breaks(const StyledText& cell) {
  StyledText result;
  for (const StyledChar& character : cell) {
    result.push_back(character);
    for (const std::u32string_view tag : {U"<br>", U"<br/>", U"<br />"}) {
      if ((character.style & kCode) != 0 || result.size() < tag.size()) continue;
      const auto start = result.end() - std::ssize(tag);
      if (!std::equal(tag.begin(), tag.end(), start, [](char32_t a, StyledChar b) { return a == b.code_point; }))
        continue;
      result.erase(start, result.end());
      result.push_back({'\n', kPlain});
    }
  }
  return result;
}

}  // namespace

StyledText parse_inlines(std::string_view text) {
  // Between two words, the text cannot begin a block, and keeps the spaces at its ends.
  const StyledText parsed = Parser("a " + std::string(text) + " a").texts.front();
  return {parsed.begin() + 2, parsed.end() - 2};
}

bool has_open_delimiter(const StyledText& parsed) {
  std::u32string text = U" ";
  for (const StyledChar& character : parsed) text += (character.style & kCode) != 0 ? U'a' : character.code_point;
  text += ' ';
  for (size_t i = 1; i + 1 < text.size(); ++i) {
    const char32_t before = text[i - 1], c = text[i], after = text[i + 1];
    const bool may_open = c == '*' || (c == '_' && before != '_' && after != '_') || (c == '~' && after == '~');
    if (may_open && before != c && !is_ascii_alnum(before) && text[text.find_first_not_of(c, i)] != ' ') return true;
    if (c == '`' || (c == '[' && text.find(']', i) == std::u32string::npos)) return true;
    if (c == ']' && after == '(' && text.find(')', i) == std::u32string::npos) return true;
  }
  return false;
}

std::vector<StyledText> parse_table_row(std::string_view line) {
  // A row's cells beyond those of its header would be dropped, so it gets a header of its own, with enough.
  const Index columns = std::ranges::count(line, '|');
  Parser parser(row_of("a", columns) + row_of("---", columns) + replace_all(line, "\\|", {&kEscapedPipe, 1}));
  if (!parser.has_table) return {parse_inlines(line)};  // too many columns for md4c
  std::vector<StyledText> cells = std::move(parser.texts);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  std::ranges::transform(cells, cells.begin(), with_line_breaks);
  return cells;
}

}  // namespace tarn::markdown
