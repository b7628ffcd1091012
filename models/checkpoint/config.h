#pragma once

#include <optional>
#include <vector>

#include "core/error.h"
#include "models/families/family.h"
#include "models/checkpoint/rope.h"

namespace tarn {

// A model's sizes and options. Patterns repeat over the layers.
struct Config {
  // Fills in what follows from the rest, and throws if something cannot be right.
  void complete();

  bool recurs(Index layer) const { return recurrent_pattern[layer % std::ssize(recurrent_pattern)]; }
  bool slides(Index layer) const { return window > 0 && sliding_pattern[layer % std::ssize(sliding_pattern)]; }
  bool has_own_rotation(Index layer) const { return slides(layer) && sliding_rotation; }

  // The layer whose keys and values this one attends to: itself, or else the last of its kind that stores any.
  Index source_of(Index layer) const;
  bool stores(Index layer) const { return !recurs(layer) && layer < layers - borrowing_layers; }

  Index head_size_for(bool sliding) const { return sliding ? sliding_head_size.value_or(head_size) : head_size; }
  Index head_size_of(Index layer) const { return head_size_for(slides(layer)); }
  Index kv_heads_of(Index layer) const { return slides(layer) ? sliding_kv_heads.value_or(kv_heads) : kv_heads; }
  Index ffn_width_of(Index layer) const { return ffn_widths.empty() ? ffn_width : ffn_widths[layer]; }
  // Of what attention, or the delta net, gives.
  Index mixed_width_of(Index layer) const { return recurs(layer) ? delta.value_cols() : heads * head_size_of(layer); }
  Index widest_mixed() const;

  KvLayout kv_layout(DType key_type, DType value_type) const;

  const Family* family = nullptr;
  Index layers = 0;
  Index width = 0;
  Index ffn_width = 0;  // the widest
  Index heads = 0;
  Index kv_heads = 0;
  Index head_size = 0;
  Index vocabulary_size = 0;  // the rows of the embedding, which may be more than the tokenizer's pieces
  Index context = 0;
  double norm_epsilon = 0;
  double query_factor = 1;             // beyond the usual 1 / sqrt(head_size)
  double logit_cap = 0;                // or none
  std::vector<Index> ffn_widths = {};  // if layers differ
  Index layer_input_width = 0;         // of the embedding that each layer has of its own
  Index borrowing_layers = 0;          // the last ones, which store no keys or values

  Index window = 0;  // the positions that a sliding layer sees, its own included
  std::vector<bool> sliding_pattern = {true};
  RotationRule rotation = {};
  std::optional<RotationRule> sliding_rotation = {};  // these three, if those layers have their own
  std::optional<Index> sliding_kv_heads = {};
  std::optional<Index> sliding_head_size = {};

  std::vector<bool> recurrent_pattern = {false};
  DeltaShape delta = {};

  Index experts = 0;  // in each layer that has a router
  Index experts_used = 0;
  Index expert_width = 0;
  bool normalizes_experts = true;  // the weights of those that are used add up to 1
};

inline constexpr Index kMostLayers = 4096;

void require_sound(bool is_sound, std::string_view what, auto value) {
  if (!is_sound) throw Error("{} is {}, which cannot be right; download or convert the model again", what, value);
}

// A pattern that holds for all layers but each `period`-th.
std::vector<bool> all_but_every(Index period);

}  // namespace tarn
