#pragma once

#include "models/io/gguf/gguf_file.h"
#include "models/text/tokenizer/vocabulary.h"

// Rules that rewrite the header of a GGUF file in memory, and the conditions and edits that they are made of.
//
// A key that starts with a dot stands under the file's architecture. A pattern of a tensor's name is the whole name,
// or has a * for the rest at one end.
namespace tarn::gguf_rules {

using Condition = std::function<bool(const GgufFile&)>;
using Edit = std::function<void(GgufFile&)>;

struct Rule {
  std::vector<std::string_view> architectures;
  Condition condition;
  std::vector<Edit> edits;
};

// In order, so a rule sees what those before it have done.
void apply(std::span<const Rule> rules, GgufFile& file);

// These two are for conditions and edits of one's own. The second gives the first match, or null.
std::string full_key(const GgufFile& file, std::string_view key);
const GgufFile::TensorInfo* find_tensor(const GgufFile& file, std::string_view pattern);

bool always(const GgufFile& file);
Condition any(std::vector<Condition> conditions);
Condition all(std::vector<Condition> conditions);
Condition unless(Condition condition);
Condition has_key(std::string_view key);
Condition text_is(std::string_view key, std::vector<std::string_view> choices);  // "" if the key is absent
Condition number_is(std::string_view key, std::vector<double> choices);
Condition has_tensor(std::string_view pattern);
Condition has_token(std::string_view text, Index id);

Edit refuse(std::string_view cause, std::string_view remedy, ErrorCode code = ErrorCode::kOther);
Edit rename_architecture(std::string_view name);  // with the keys under it

Edit set_key(std::string_view key, GgufFile::NewValue value);
Edit default_key(std::string_view key, GgufFile::NewValue value);
Edit rename_key(std::string_view key, std::string_view new_key);  // unless the file has that too
Edit drop_key(std::string_view key);
Edit drop_zeros(std::vector<std::string_view> keys);
// Sets a key to one of the sizes of the first tensor that matches, if there is one. Size 0 is the length of a row.
Edit set_key_to_size(std::string_view key, std::string_view pattern, size_t axis);

Edit rename_tensors(std::string_view pattern, std::string_view new_pattern);  // both with a * in front, or neither
Edit drop_tensors(std::vector<std::string_view> patterns);

// Gives a new kind to the tokens of the old one that start and end so.
Edit change_token_kind(std::string_view start, std::string_view end, Vocabulary::Kind kind, Vocabulary::Kind new_kind);

}  // namespace tarn::gguf_rules
