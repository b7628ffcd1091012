#pragma once

#include <span>

#include "core/ordered_json.h"
#include "models/labels/label_scorer.h"
#include "models/text/chat/chat_template.h"
#include "models/text/tokenizer/tokenizer.h"

// Fits a prompt to the labels, or to the schema, that it is to be answered with.
namespace tarn {

// Adds the schema to the system message. Without one it goes before the user's first text, since a new system message
// would displace the template's own. Either way requests share it as a prefix.
void show_schema(OrderedJson& messages, std::string_view schema);

// Appends what comes between the generation prompt and the text of an answer without reasoning. `variables` are those
// that the prompt was rendered with.
void open_answer(jinja::Rendering& prompt, const ChatTemplate& chat_template, OrderedJson variables,
                 const std::tm& date, const ReasoningTags& tags);

// The separator between a text and a label that continues it: a space, unless it ends in white space or a special
// token.
std::string_view gap_before_label(const Tokenizer& tokenizer, std::span<const Token> prompt);

// Token healing: each label is tokenized together with the prompt and the gap. The prompt loses those of its last
// `tokens` that merge with a label, as a final space does, and the labels then spell them.
std::vector<Label> tokenize_labels(const Tokenizer& tokenizer, const jinja::Rendering& prompt,
                                   std::vector<Token>& tokens, std::string_view gap,
                                   std::span<const std::string> texts);

// The end tokens, and those that begin with a line break.
std::vector<Token> line_end_tokens(const Tokenizer& tokenizer);

}  // namespace tarn
