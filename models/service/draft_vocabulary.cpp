#include "models/service/draft_vocabulary.h"

#include "alloc/system.h"
#include "core/error.h"
#include "core/utf8.h"
#include "models/io/open.h"

namespace tarn {
namespace {

// Says how, if they differ in an ordinary token.
std::optional<std::string> vocabulary_difference(const Vocabulary& target, const Vocabulary& draft) {
  using enum Vocabulary::Kind;
  const Vocabulary::Piece missing;
  const auto describe = [](const Vocabulary::Piece& piece) {
    return piece.kind == kUnused ? "unused" : fmt::format("'{}'", escape_controls(piece.text));
  };
  for (Index id = 0; target.has(id) || draft.has(id); ++id) {
    const Vocabulary::Piece& wanted = target.has(id) ? target.pieces[id] : missing;
    const Vocabulary::Piece& found = draft.has(id) ? draft.pieces[id] : missing;
    const auto is_special = [](Vocabulary::Kind kind) { return kind != kNormal && kind != kUnused; };
    if (wanted.text == found.text || is_special(wanted.kind) || is_special(found.kind)) continue;
    if (wanted.kind == kNormal || found.kind == kNormal)
      return fmt::format("token {} is {}, not {}", id, describe(found), describe(wanted));
  }
  return {};
}

}  // namespace

void require_same_vocabulary(const Model& target, const Model& draft) {
  const Vocabulary& wanted = target.tokenizer().vocabulary();
  const std::optional<std::string> difference =
      at_place(draft.path(), [&] { return vocabulary_difference(wanted, open_vocabulary(draft.path())); });
  system_heap().trim();  // of what parsing took
  if (!difference) return;
  throw Error(At(draft.name()),
              fmt::format("this draft model has another vocabulary than {}: {}", target.name(), *difference),
              "draft with a smaller model of the same family", ErrorCode::kDraftModel);
}

}  // namespace tarn
