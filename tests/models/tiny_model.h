#pragma once

#include <list>

#include "models/checkpoint/mtp.h"
#include "models/layers/tensor_check.h"
#include "models/runtime/engine.h"
#include "ops/cpu/isa.h"
#include "tests/ops/support.h"

namespace tarn::test {

inline constexpr Token kVocabulary = 101;

// A Qwen3 of two layers with random weights.
class TinyModel {
 public:
  TinyModel() {
    ModelConfig& c = checkpoint.config;
    c.architecture = "qwen3";
    const AttentionConfig attention = {.num_heads = 4, .num_kv_heads = 2, .head_dim = 24, .qk_norm = true};
    c.layers.assign(2, {attention, MlpConfig{96}});
    c.hidden_size = 64;
    c.vocab_size = kVocabulary;
    c.context = 1000;
    c.rms_norm_eps = 1e-5;
    c.num_heads = 4;
    c.num_kv_heads = 2;
    c.head_dim = c.rope.rotary_dim = 24;
    c.intermediate_size = 96;
    c.check();
    add("token_embd", kVocabulary, 64);
    add("output_norm", 64, 1);
    for (const std::string block : {"blk.0.", "blk.1."}) {
      for (const char* name : {"attn_norm", "ffn_norm"}) add(block + name, 64, 1);
      for (const char* name : {"attn_q_norm", "attn_k_norm"}) add(block + name, 24, 1);
      for (const char* name : {"attn_q", "ffn_gate", "ffn_up"}) add(block + name, 96, 64);
      for (const char* name : {"attn_k", "attn_v"}) add(block + name, 48, 64);
      for (const char* name : {"attn_output", "ffn_down"}) add(block + name, 64, 96);
    }
    check_tensors(checkpoint);
  }

  // The first layer, or both.
  void slide(Index window, bool everywhere) {
    checkpoint.config.sliding_window = window;
    checkpoint.config.layers[0].attention()->is_sliding = window > 0;
    checkpoint.config.layers[1].attention()->is_sliding = window > 0 && everywhere;
  }

  // The first layer becomes a delta net, of which one head forgets slowly.
  void recur() {
    const GatedDeltaNetConfig net = {1, 2, 20, 32, 4};
    checkpoint.config.layers[0].mixer = net;
    for (const std::string name : {"q", "k", "v", "q_norm", "k_norm", "output"})
      checkpoint.tensors.erase("blk.0.attn_" + name + ".weight");
    add("blk.0.attn_qkv", net.channels(), 64);
    add("blk.0.ssm_conv1d", net.channels(), 4);
    add("blk.0.ssm_norm", 32, 1);
    for (const std::string name : {"attn_gate", "ssm_out"}) add("blk.0." + name, 64, 64);
    for (const std::string name : {"ssm_beta", "ssm_alpha"}) add("blk.0." + name, 2, 64);
    checkpoint.tensors["blk.0.ssm_a"] = checkpoint.hold({-0.01F, -1});
    checkpoint.tensors["blk.0.ssm_dt.bias"] = checkpoint.hold({-1, 1});
    check_tensors(checkpoint);
  }

  // An MTP layer with the last layer's weights.
  void add_mtp() {
    Checkpoint mtp = empty_mtp_checkpoint(checkpoint);
    for (const auto& [name, tensor] : checkpoint.tensors) {
      if (layer_of(name) == 1) mtp.tensors[in_layer(0, name)] = tensor;
    }
    for (const std::string name : {"enorm", "hnorm", "shared_head_norm"})
      mtp.tensors["blk.0.nextn." + name + ".weight"] = random_tensor(64, 1);
    mtp.tensors["blk.0.nextn.eh_proj.weight"] = random_tensor(64, 128);
    check_mtp_tensors(mtp);
    checkpoint.mtp = std::make_shared<const Checkpoint>(std::move(mtp));
  }

  Checkpoint checkpoint;
  RunnerOptions options = {cpu::make_backend_factory(cpu::best_kernels(), 2),
                           {&*std::ranges::find(quant_presets(), "q8_0", &QuantPreset::name)}};

 private:
  void add(const std::string& name, Index rows, Index cols) {
    checkpoint.tensors[name + ".weight"] = random_tensor(rows, cols);
  }

  StoredTensor random_tensor(Index rows, Index cols) {
    const std::vector<float>& values =
        storage_.emplace_back(random_floats(random_, rows * cols, cols == 1 ? 1 : 0.15F));
    return {DType::kF32, rows, cols, reinterpret_cast<const std::byte*>(values.data())};
  }

  std::mt19937 random_{1};
  std::list<std::vector<float>> storage_;
};

struct RecurrentModel : TinyModel {
  RecurrentModel() { recur(); }
};

enum class Layers { kFullAttention, kSlidingWindow, kRecurrent };

struct ModelWith : TinyModel {
  explicit ModelWith(Layers layers) {
    if (layers == Layers::kSlidingWindow) slide(30, false);
    if (layers == Layers::kRecurrent) recur();
  }
};

template <class Weights>
struct FixtureOf : Weights {
  UnreliableMemory system;
  Memory memory{system.under("malloc")};
  ModelRunner model{this->checkpoint, this->options, memory};
};

using Fixture = FixtureOf<TinyModel>;
using RecurrentFixture = FixtureOf<RecurrentModel>;

inline EngineRequest request_of(Index prompt_size, Index new_tokens) {
  EngineRequest request = {.prompt = {}, .max_new_tokens = new_tokens, .score_prompt = prompt_size % 2 == 0};
  request.sampling.seed = prompt_size;
  for (Index i = 0; i < prompt_size; ++i)
    request.prompt.push_back(static_cast<Token>((i * i + prompt_size) % kVocabulary));
  return request;
}

using Trace = std::vector<std::tuple<Index, Token, double, Finish>>;

struct Recorder {
  void operator()(const TokenEvent& event) const {
    traces[event.request].emplace_back(event.position, event.token, event.distribution.logprob(event.token),
                                       event.finish);
  }
  mutable std::map<RequestId, Trace> traces;
};

inline Trace run_alone(const ModelRunner& model, const EngineRequest& request) {
  Engine engine(model, {.context = 1000});
  const RequestId id = engine.submit(request);
  const Recorder recorder;
  engine.finish(recorder);
  return recorder.traces[id];
}

}  // namespace tarn::test
