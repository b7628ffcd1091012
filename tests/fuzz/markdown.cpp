#include "app/terminal/markdown/renderer.h"
#include "core/utf8.h"
#include "tests/fuzz/targets.h"

namespace tarn::fuzz {

// An answer, whose length picks the window.
void markdown(std::string_view input) {
  const auto render = [&](size_t piece) {
    tarn::markdown::Renderer renderer(/*has_colors=*/true);
    renderer.resize({1 + std::ssize(input) % 61, 1 + std::ssize(input) % 23});
    std::string shown;
    for (size_t at = 0; at < input.size(); at += piece) shown += renderer.push(input.substr(at, piece));
    return shown + renderer.finish();
  };
  const std::string shown = render(input.size());
  require(render(3) == shown, "the output does not depend on how the text is split");

  // Each of the renderer's own sequences sets a style, or erases the line above.
  std::string text;
  std::string_view rest = shown;
  for (size_t at = 0; (at = rest.find("\x1B[")) != std::string_view::npos;) {
    text += rest.substr(0, at);
    rest.remove_prefix(at + 2);
    const size_t end = rest.find_first_not_of("0123456789;");
    require(rest.starts_with('A') || rest.starts_with("2K") || (rest.starts_with('0') && rest.at(end) == 'm'),
            "every escape sequence is the renderer's");
    rest.remove_prefix(end + 1);
  }
  text += rest;
  require(escape_controls(text, "\n\t") == text, "no control character of the text is left");
}

}  // namespace tarn::fuzz
