#include "models/service/same_vocabulary.h"

#include "alloc/system.h"
#include "core/error.h"
#include "core/utf8.h"
#include "models/io/open.h"

namespace tarn {
namespace {

// Says how, if they differ in an ordinary token.
std::optional<std::string> vocabulary_difference(const Vocabulary& first, const Vocabulary& second) {
  using enum Vocabulary::Kind;
  const Vocabulary::Piece missing;
  const auto describe = [](const Vocabulary::Piece& piece) {
    return piece.kind == kUnused ? "unused" : fmt::format("'{}'", escape_controls(piece.text));
  };
  for (Index id = 0; first.has(id) || second.has(id); ++id) {
    const Vocabulary::Piece& wanted = first.has(id) ? first.pieces[id] : missing;
    const Vocabulary::Piece& found = second.has(id) ? second.pieces[id] : missing;
    const auto is_special = [](Vocabulary::Kind kind) { return kind != kNormal && kind != kUnused; };
    if (wanted.text == found.text || is_special(wanted.kind) || is_special(found.kind)) continue;
    if (wanted.kind == kNormal || found.kind == kNormal)
      return fmt::format("token {} is {}, not {}", id, describe(found), describe(wanted));
  }
  return {};
}

std::optional<std::string> vocabulary_difference(const Model& first, const Model& second) {
  const Vocabulary& wanted = first.tokenizer().vocabulary();
  std::optional<std::string> difference =
      at_place(second.path(), [&] { return vocabulary_difference(wanted, open_vocabulary(second.path())); });
  system_heap().trim();  // of what parsing took
  return difference;
}

}  // namespace

void require_draft_vocabulary(const Model& target, const Model& draft) {
  const std::optional<std::string> difference = vocabulary_difference(target, draft);
  if (!difference) return;
  throw Error(At(draft.name()),
              fmt::format("this draft model has another vocabulary than {}: {}", target.name(), *difference),
              "draft with a smaller model of the same family", ErrorCode::kDraftModel);
}

void require_reference_vocabulary(const Model& model, const Model& reference) {
  std::optional<std::string> difference;
  if (has_vocabulary(model.path()) && has_vocabulary(reference.path())) {
    difference = vocabulary_difference(model, reference);
  } else if (reference.config().vocab_size != model.config().vocab_size) {
    difference = fmt::format("it has {} tokens, not {}", reference.config().vocab_size, model.config().vocab_size);
  }
  if (!difference) return;
  throw Error(At(reference.name()),
              fmt::format("this reference model has another vocabulary than {}: {}", model.name(), *difference),
              "compare with the model that it was made from, or another of its family");
}

}  // namespace tarn
