#pragma once

#include <span>
#include <string>
#include <vector>

#include "models/grammar/json/notation.h"
#include "models/text/tokenizer/tokenizer.h"
#include "models/tools/marker.h"

namespace tarn::tools {

// How a model writes tool calls. The parser, the grammar and the history all follow it. A block of calls is
//
//   opens first_name NAME after_name ARGUMENTS after_arguments {next_name NAME after_name ...} closes
struct CallFormat {
  std::string_view name;
  std::vector<std::string_view> signature;  // a chat template with all of these has this format

  std::vector<std::string_view> opens;  // exactly so; one of them ends the free text
  Marker first_name;
  Marker after_name;
  grammar::Notation arguments = {};
  Marker after_arguments = {""};
  Marker next_name = {};  // none where a block has one call
  Marker closes = {""};

  bool repeats = false;  // another block may follow
  bool is_bare = false;  // at the start of an answer, a call needs no `opens`

  // At the start of an answer, one of these, a tool's name and a quote begin a call. They are exact texts, since any
  // other text is an answer. There are none unless is_bare.
  std::vector<std::string> bare_openings() const;

  // The control tokens that its markers are spelled with.
  std::vector<Token> control_tokens(const Vocabulary& vocabulary) const;
};

std::span<const CallFormat> call_formats();

// For a model whose template has no tools, or has them in a format that is not known.
const CallFormat& fallback_format();

const CallFormat& recognize_format(std::string_view template_source, const ReasoningTags& tags);

}  // namespace tarn::tools
