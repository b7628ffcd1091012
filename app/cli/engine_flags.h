#pragma once

#include "app/cli/device_flag.h"
#include "app/cli/flags.h"
#include "models/service/load_options.h"
#include "models/service/model.h"
#include "ops/cuda/cuda_backend.h"

namespace tarn::cli {

// The flags that `bench` takes as lists. One that is empty was not given.
struct Sweep {
  std::vector<int> threads;
  std::vector<Index> parallel;
  std::vector<DType> kv_types;
  std::vector<const cpu::Kernels*> kernels;
};

// How to load and run a model.
struct EngineFlags {
  static constexpr const char* kHeading = "Engine";

  void define(const Flags& flags, Sweep* sweep = nullptr);

  // After parsing: fills in the machine's defaults, and checks the flags against each other and these allocators.
  // CUDA graphs bypass the allocator, so they are off by default when it `is_measured`.
  void settle(std::span<const std::string> allocators, bool is_measured);

  // For work that needs no prefix cache and no speculative decoding.
  LoadOptions load_options(const Model& model, AllocatorChoice allocator) const;

  const QuantPreset* preset = nullptr;
  std::vector<LoraSpec> loras;
  int threads = 0;
  const cpu::Kernels* kernels = nullptr;
  Index context = 0;  // zero is the model's own
  Index ubatch_size = EngineOptions().max_num_batched_tokens;
  Index parallel = 1;
  DType kv = DType::kQ8_0;
  std::optional<DType> key_type;
  std::optional<DType> value_type;
  std::optional<Index> memory_limit;
  std::optional<Index> resident_weights;
  bool no_prefix_cache = false;
  std::optional<DeviceFlag> device;  // settled, it has a value
  std::optional<cuda::GraphMode> graphs;
  std::vector<Index> graph_buckets = cuda::GraphOptions().buckets;
};

// `convert` has these two alone.
Parser<const QuantPreset*> quant_preset();
std::string quant_preset_names();
void define_threads(const Flags& flags, int& threads, std::vector<int>* sweep = nullptr);

}  // namespace tarn::cli
