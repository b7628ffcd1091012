#pragma once

#include <ctime>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/ordered_json.h"

namespace tarn::jinja {

struct Node;

// A rendered prompt, with taint tracking. Text that came from a user is "quoted", and the tokenizer never reads it as a
// control token, so a message that contains <|im_end|> cannot end its turn.
struct Rendering {
  std::string text;
  std::vector<bool> is_quoted;  // for each byte of `text`, whether it came from a string in `Inputs::quoted`
};

// Two objects of variables; a name in both has its quoted value. Templates build control tokens from roles, so a
// well-known "role" of an element of the quoted "messages" does not count as quoted.
struct Inputs {
  const OrderedJson& trusted;
  const OrderedJson& quoted;
  std::tm now;  // for strftime_now()
};

// A chat template, rendered as Jinja2 renders it for transformers. An Error begins with its place. Any number of
// threads may render at once.
class Template {
 public:
  explicit Template(std::string_view source);

  Rendering render(const Inputs& inputs) const;

 private:
  std::shared_ptr<const Node> body_;
};

// The template called raise_exception(). The message is the template's own, without a line number.
class Raised : public Error {
 public:
  using Error::Error;
};

}  // namespace tarn::jinja
