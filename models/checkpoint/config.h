#pragma once

#include <optional>
#include <vector>

#include "core/error.h"
#include "models/checkpoint/rope.h"
#include "models/families/family.h"

namespace tarn {

// A model's sizes and options. Patterns repeat over the layers.
struct ModelConfig {
  // Fills in what follows from the rest, and throws if something cannot be right.
  void complete();

  bool recurs(Index layer) const { return recurrent_pattern[layer % std::ssize(recurrent_pattern)]; }
  bool is_sliding(Index layer) const { return window > 0 && sliding_pattern[layer % std::ssize(sliding_pattern)]; }
  bool has_own_rotation(Index layer) const { return is_sliding(layer) && sliding_rotation; }

  // The layer whose keys and values this one attends to: itself, or else the last of its kind that stores any.
  Index source_of(Index layer) const;
  bool stores(Index layer) const { return !recurs(layer) && layer < layers - num_kv_shared_layers; }

  Index head_dim_for(bool sliding) const { return sliding ? sliding_head_dim.value_or(head_dim) : head_dim; }
  Index head_dim_of(Index layer) const { return head_dim_for(is_sliding(layer)); }
  Index kv_heads_of(Index layer) const {
    return is_sliding(layer) ? sliding_num_kv_heads.value_or(num_kv_heads) : num_kv_heads;
  }
  Index ffn_width_of(Index layer) const { return ffn_widths.empty() ? intermediate_size : ffn_widths[layer]; }
  // Of what attention, or the delta net, gives.
  Index mixed_width_of(Index layer) const { return recurs(layer) ? delta.value_cols() : heads * head_dim_of(layer); }
  Index widest_mixed() const;

  KvLayout kv_layout(DType key_type, DType value_type) const;

  const Family* family = nullptr;
  Index layers = 0;
  Index width = 0;
  Index intermediate_size = 0;  // the widest
  Index heads = 0;
  Index num_kv_heads = 0;
  Index head_dim = 0;
  Index vocab_size = 0;  // the rows of the embedding, which may be more than the tokenizer's pieces
  Index context = 0;
  double norm_epsilon = 0;
  double query_factor = 1;             // beyond the usual 1 / sqrt(head_dim)
  double logit_cap = 0;                // or none
  std::vector<Index> ffn_widths = {};  // if layers differ
  Index layer_input_width = 0;         // of the embedding that each layer has of its own
  Index num_kv_shared_layers = 0;      // the last ones, which store no keys or values

  Index window = 0;  // the positions that a sliding layer sees, its own included
  std::vector<bool> sliding_pattern = {true};
  RopeConfig rotation = {};
  std::optional<RopeConfig> sliding_rotation = {};  // these three, if those layers have their own
  std::optional<Index> sliding_num_kv_heads = {};
  std::optional<Index> sliding_head_dim = {};

  std::vector<bool> recurrent_pattern = {false};
  DeltaShape delta = {};

  Index experts = 0;  // in each layer that has a router
  Index experts_used = 0;
  Index expert_width = 0;
  bool normalizes_experts = true;  // the weights of those that are used add up to 1
};

inline constexpr Index kMaxLayers = 4096;

void require_sound(bool is_sound, std::string_view what, auto value) {
  if (!is_sound)
    throw Error(fmt::format("{} is {}, which cannot be right", what, value), "download or convert the model again");
}

// A pattern that holds for all layers but each `period`-th.
std::vector<bool> all_but_every(Index period);

}  // namespace tarn
