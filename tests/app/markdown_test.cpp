#include <doctest/doctest.h>

#include <array>
#include <random>

#include "app/terminal/markdown/inlines.h"
#include "app/terminal/markdown/renderer.h"
#include "core/strings.h"

namespace tarn::markdown {
namespace {

std::string rendered(std::string_view text, WindowSize window = {}) {
  Renderer renderer(/*has_colors=*/true);
  renderer.resize(window);
  const std::string shown = renderer.push(text);
  return shown + renderer.finish();
}

// The lines that a terminal ends up with. Any escape sequence but the renderer's own stays in them.
std::string screen_of(std::string_view bytes) {
  std::string screen;
  while (!bytes.empty()) {
    const size_t style_end = bytes.find_first_not_of("0123456789;", 2);
    if (bytes.starts_with("\x1B[A\x1B[2K")) {
      REQUIRE(screen.ends_with('\n'));
      screen.pop_back();
      screen.resize(screen.rfind('\n') + 1);
      bytes.remove_prefix(7);
    } else if (bytes.starts_with("\x1B[0") && bytes[style_end] == 'm') {
      bytes.remove_prefix(style_end + 1);
    } else {
      screen += bytes.front();
      bytes.remove_prefix(1);
    }
  }
  return screen;
}

std::string shown(std::string_view text, Index columns = 80) { return screen_of(rendered(text, {columns, 24})); }

std::string random_answer(std::mt19937& random) {
  static const std::vector<std::string_view> pieces = split(
      "word; ; ; ;\n;\n;\n\n;*;**;_;`;~~;[;](u);](;);\\;# ;- ;12. ;> ;    "
      ";\t;\n```c\n;\n```md\n;\n$$\n;\n```\n;---;\n| a | "
      "b |\n;|;"
      "\n| a |\n|-:|\n| "
      ";<br>;漢字;。;👩‍🔬;❤️;é;unbreakable-for-a-narrow-window;\r\n;\x1B[2J;\x1B]0\a;\xC2\x9B;\xE6;\b",
      ';');
  std::string text;
  for (size_t count = random() % 60; count > 0; --count) text += pieces[random() % pieces.size()];
  return text;
}

TEST_CASE("rendered Markdown does not depend on how it is split into tokens, and keeps no control character") {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const std::string text = random_answer(random);
    const WindowSize window = {std::array<Index, 4>{1, 12, 40, 120}[random() % 4], round % 2 == 0 ? 4 : 24};
    CAPTURE(text);
    Renderer renderer(/*has_colors=*/true);
    renderer.resize(window);
    std::string bytes;
    for (size_t at = 0, size = 0; at < text.size(); at += size) {
      size = 1 + random() % 7;
      bytes += renderer.push(text.substr(at, size));
    }
    bytes += renderer.finish();
    REQUIRE(bytes == rendered(text, window));
    const std::string screen = screen_of(bytes);
    REQUIRE(escape_controls(screen, "\n\t") == screen);
    const auto count_of_words = [](const std::string& in) { return in.size() - replace_all(in, "漢", "").size(); };
    REQUIRE(count_of_words(screen) >= count_of_words(text));  // a narrow table repeats its header
  }
}

TEST_CASE("a line that streams word by word has the spans that md4c finds in the whole line") {
  const std::vector<std::string_view> pieces = split(
      "one;two,;漢字;*a b*;**c d**;***e f***;**g *h i* j**;_k l_;`m * n`;``o ` p``;~~q r~~;[s t](u);**v:**;"
      "(**w x**);\"*y z*\";**[a b](c)**;2*3;4 * 5;__a__;a_b;~5;[1];\\*;**漢字**字;**A**b",
      ';');
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    std::string line = "So";
    for (int i = 0; i < 6; ++i) line.append(" ").append(pieces[random() % pieces.size()]);
    CAPTURE(line);
    // Each word ends in the plain style, so these are compared with a sequence for each character.
    const std::string streamed = rendered(line, {1000, 24});
    std::string style = "\x1B[0m", by_character, expected;
    for (std::string_view rest = trim_right(streamed); !rest.empty();) {
      const size_t size = rest.front() == '\x1B' ? rest.find('m') + 1 : 1;
      if (size > 1) style = rest.substr(0, size);
      if (size == 1) by_character += style + rest.front();
      rest.remove_prefix(size);
    }
    for (const StyledChar& character : parse_inlines(line)) {
      const std::string sequence = to_ansi({{'a', character.style}}, true);
      for (const char byte : encode_utf8(character.code_point))
        expected += (character.style == kPlain ? "\x1B[0m" : sequence.substr(0, sequence.find('a'))) + byte;
    }
    REQUIRE(by_character == expected);
  }
}

TEST_CASE("text that only looks like Markdown loses no character") {
  for (const std::string text :
       {"2*3*4 and x**2 + y**2 and (a)*(b)*c", "__init__ and __main__ and a_b_c", "~5 to 10~ or ~/a~", "<b>x</b> &amp;",
        "#include <a.h>", "**/*.py and a/*/b/*.c", R"(\( a \\ b \) \[ \{x\} \] C:\a)", ">>> f(x)", "-5 and 1.5 and *",
        "| no table", "| a | b |\n| c | d |", "**never closed"}) {
    CHECK(shown(text) == text + "\n");
  }
  CHECK(shown("**注意：**这是 **A**pple \\*a\\* `**b**`") == "注意：这是 Apple *a* **b**\n");
  CHECK(shown("| a |\n|-|\n| b | c |") == "a │\n──┼──\nb │ c\n");
}

TEST_CASE("formulas, drawings and code that has no fence stay as they are") {
  for (const std::string text :
       {R"($\hat{y}_i = \sum_{j} w_{ij}$)", R"($\|x\|_2 + \|y\|_{1}$)", "$x^*$ and $y^*$, $a^{*} b^{*}$",
        "$$\na\n- b\n> 0\n$$", "\\[\n* a\n===\n\\]", "f[name](x) or m[i][j](y)", "COUNT(*), MAX(*), '*' or '*'",
        R"({"_id": "_", "b_": "_"})", "+ added", "  +---+\n  | a |\n  +---+", "    | Some *x* -> 1\n    ---"}) {
    CHECK(shown(text) == text + "\n");
  }
  CHECK(shown("$$\n- a\n$$\n- b\n$$\n\n- c") == "$$\n- a\n$$\n• b\n$$\n\n• c\n");
  CHECK(shown(R"(**yes**/**no** (_a_) [b](u "title"))") == "yes/no (a) b (u \"title\")\n");
  CHECK(shown("| a |\n|-|\n| `b\\|c` \\| |") == "a\n─────\nb|c |\n");
}

TEST_CASE("a formula's brackets and parentheses make no link") {
  for (const std::string text : {R"($\mathcal{F}[f](\omega)$)", R"($\mathcal{L}[f](s)$)", R"($\mathbb{E}_{x}[f](x_i)$)",
                                 "$[T](v)$", R"($a = [T](\vec{v})$)", R"(\[a\](b))"}) {
    CHECK(shown(text) == text + "\n");
  }
}

TEST_CASE("emphasis works after what only begins like a link's destination") {
  CHECK(shown("**Use `](` here** and *this* (too)") == "Use ]( here and this (too)\n");
  CHECK(shown("**a[i](x** y") == "a[i](x y\n");
  CHECK(shown("| a | b |\n|-|-|\n| `](` | **c** |").ends_with("]( │ c\n"));
}

TEST_CASE("a delimiter in a link's destination pairs with none outside it") {
  CHECK(shown("[a](wiki/A_b) and [c](/~d/e_(f))") == "a (wiki/A_b) and c (/~d/e_(f))\n");
  CHECK(shown("*a [b](u?q=*) c*") == "a b (u?q=*) c\n");
  CHECK(shown("*a [b](*c) d*") == "a b (*c) d\n");
  CHECK(shown("| a |\n|-|\n| [b](~~c) d~~ |").ends_with("\nb (~~c) d~~\n"));

  // After parentheses of its own, md4c does see the delimiter, and leaves a span that it never entered, or the reverse.
  CHECK(shown("| a |\n|-|\n| [b](u()-*c) d* e |").find("b (u()-*c) d") != std::string::npos);
  CHECK(shown("| a |\n|-|\n| [*a ![b](u()c*) d](v) |").ends_with("a b (u()c*) d (v)\n"));
  const auto last_cell = [](const std::string& first) {
    const std::string bytes = rendered("| a | b |\n|-|-|\n| " + first + " | next |", {80, 24});
    return bytes.substr(bytes.rfind("│"));
  };
  CHECK(last_cell("*a [b](u()c*) d") == last_cell("*a*"));
}

TEST_CASE("a block of Markdown may have code blocks inside") {
  const std::string code = "# A\n```sh\nrm *a*\n```\n**b**\n";
  CHECK(shown("```md\n" + code + "```\n**c**", 8) == "── md ──\n" + code + "────────\nc\n");
  CHECK(shown("````\n" + code + "````\n**c**", 8) == "────────\n" + code + "────────\nc\n");
}

TEST_CASE("Markdown is shown as soon as it is certain") {
  Renderer renderer(/*has_colors=*/true);
  CHECK(screen_of(renderer.push("One tw")) == "One");
  CHECK(screen_of(renderer.push("o **three four")) == " two");
  CHECK(screen_of(renderer.push("** 漢字語")) == " three four 漢字");
  CHECK(screen_of(renderer.push("\n```\nx = a")).ends_with("\nx = a"));
  CHECK(screen_of(renderer.push("\n```\n| a |\n|---|\n| b |\n| c")).ends_with("\na\n─\nb\n"));

  std::string stray = "\n\nA *stray";
  for (int i = 0; i < 150; ++i) stray += " word";
  CHECK(screen_of(renderer.push(stray)).find("*stray word") != std::string::npos);
}

TEST_CASE("a row ends neither inside an emoji or a word nor before closing punctuation") {
  CHECK(shown("한국어는 띄어쓰기를", 14) == "한국어는\n띄어쓰기를\n");
  CHECK(shown("漢字漢字。漢「字」", 8) == "漢字漢\n字。漢\n「字」\n");
  CHECK(shown("👩‍🔬👩‍🔬👍🏽❤️👍", 5) == "👩‍🔬👩‍🔬\n👍🏽❤️\n👍\n");
  CHECK(shown("See https://example.org/a/long/path now", 10) == "See\nhttps://example.org/a/long/path\nnow\n");
}

TEST_CASE("a table is not drawn again once it has left the window, or that is resized") {
  const std::string table = "| a |\n|---|\n| b |\n| c |\n";
  CHECK(screen_of(rendered(table + "| wider |\n", {80, 5})) == "a\n─────\nb\nc\nwider\n");
  CHECK(screen_of(rendered(table + "| wider |\n", {80, 4})) == "a\n─\nb\nc\nwider\n");
  Renderer renderer(/*has_colors=*/true);
  renderer.push(table);
  renderer.resize({40, 24});
  CHECK(renderer.push("| wider |\n") == "wider\n");
}

TEST_CASE("a continued answer repeats its last line, and stays in its block") {
  Renderer code(/*has_colors=*/true);
  CHECK(code.resume("Here:\n```\n# one\n# t") == "# t");
  CHECK(code.push("wo *a*\n") == "wo *a*\n");
  Renderer table(/*has_colors=*/true);
  CHECK(table.resume("| a |\n|---|\n| b |\n| c").empty());
  CHECK(screen_of(table.push("d |\n")) == "a\n──\nb\ncd\n");
}

}  // namespace
}  // namespace tarn::markdown
