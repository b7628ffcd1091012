#include "app/commands/ab/report/html/page.h"

#include "app/commands/ab/report/text.h"
#include "core/strings.h"

namespace tarn::ab {

std::string as_html(const Comparison& comparison) {
  const std::string text = replace_all(replace_all(as_text(comparison), "&", "&amp;"), "<", "&lt;");
  return "<!doctype html><meta charset=\"utf-8\"><pre>" + text + "</pre>\n";
}

}  // namespace tarn::ab
