#include "app/cli/engine_flags.h"

#include <cmath>
#include <filesystem>

#include "core/log.h"
#include "core/os/machine.h"
#include "core/units.h"
#include "ops/cpu/cpu_backend.h"
#include "ops/cpu/isa.h"

namespace tarn::cli {
namespace {

// With a `sweep`, the flag takes a list, which goes there.
template <class T>
void define_sweepable(const Flags& flags, const std::string& names, const std::string& kind, T& target,
                      std::vector<T>* sweep, const Parser<T>& parse, const std::string& help) {
  if (sweep == nullptr) return flags.option(names, kind, target, parse, help);
  flags.option(names, kind + ",…", *sweep, list_of(parse), help);
}

// A path that exists is taken whole, even with a colon in it.
LoraSpec parse_lora(const std::string& text) {
  const size_t colon = text.rfind(':');
  std::error_code ignored;
  if (colon == std::string::npos || std::filesystem::exists(text, ignored)) return {text};
  const std::optional<double> scale = number_in<double>(text.substr(colon + 1));
  if (!scale || !(std::abs(*scale) <= 1000))
    throw UsageError(fmt::format("'{}' is neither a path nor a path and a scale", text),
                     "write it like my-adapter:0.5");
  return {text.substr(0, colon), *scale};
}

void define_device(const Flags& flags, EngineFlags& engine) {
  using enum cuda::GraphMode;
  flags.option("--device", "NAME", engine.device, Parser<DeviceFlag>(DeviceFlag::parse).suggesting("cpu cuda"),
               "Where the model runs: cpu, cuda or cuda:N (cpu)");
  flags.option("--graphs", "MODE", engine.graphs,
               one_of<cuda::GraphMode>({{"off", kOff}, {"piecewise", kPiecewise}, {"full", kFull}}),
               "CUDA graphs: off, piecewise or full (full; off in ab and with a trace)");
  flags.option("--graph-buckets", "N,…", engine.graph_buckets, list_of(number<Index>(1, 16384)),
               "The sizes that steps are padded up to (powers of two to 256, then 512, 768, 1024)");
  flags.ignore("--n-gpu-layers", "-ngl has no effect; with --device cuda the whole model is on the GPU");
  flags.ignore("--flash-attn", "-fa has no effect; attention is always fused",
               "on off auto 1 0 -1 yes no true false enabled disabled");
  flags.ignore("-b,--batch-size", "-b has no effect; -ub sets the most tokens in one pass");
}

}  // namespace

Parser<const QuantPreset*> quant_preset() {
  std::vector<std::pair<std::string, const QuantPreset*>> choices;
  for (const QuantPreset& preset : quant_presets()) choices.emplace_back(preset.name, &preset);
  return one_of(choices);
}

std::string quant_preset_names() { return list_names(quant_presets(), &QuantPreset::name); }

void define_threads(const Flags& flags, int& threads, std::vector<int>* sweep) {
  define_sweepable(flags, "-t,--threads", "N", threads, sweep, number(1, 1024), "Threads (the physical cores)");
}

void EngineFlags::define(const Flags& flags, Sweep* sweep) {
  const Flags group = flags.under(kHeading);
  const auto swept = [sweep](auto list) { return sweep == nullptr ? nullptr : &(sweep->*list); };
  group.option("--weights", "TYPE", preset, quant_preset(),
               "Convert floating-point weights while loading: " + quant_preset_names());
  group.action(
      "--lora", "PATH[:SCALE]", [this](const std::string& text) { loras.push_back(parse_lora(text)); },
      "A LoRA adapter, as a PEFT folder or a GGUF; may be repeated");
  define_threads(group, threads, swept(&Sweep::threads));
  group.option("-c,--ctx-size", "N", context, number<Index>(0, kMaxTokens),
               "The most tokens in one sequence (the model's own)");
  group.option("--ubatch-size", "N", ubatch_size, number<Index>(1, kMaxTokens),
               fmt::format("The most tokens in one forward pass ({})", ubatch_size));
  define_sweepable(group, "--parallel", "N", parallel, swept(&Sweep::parallel), number<Index>(1, 4096),
                   "Sequences decoded together (1; 16 in batch and serve, 4 in ab)");
  define_sweepable(group, "--kv", "TYPE", kv, swept(&Sweep::kv_types), kv_type(),
                   "The KV cache's type: f32, f16, q8 or q4 (q8)");
  group.option("--cache-type-k", "TYPE", key_type, kv_type(), "The type of keys alone");
  group.option("--cache-type-v", "TYPE", value_type, kv_type(), "The type of values alone");
  group.option("--memory-limit", "SIZE", memory_limit, Parser<Index>(parse_bytes),
               "A cap on weights, KV cache and temporaries together, such as 4GiB (the memory available)");
  group.option("--resident-weights", "SIZE", resident_weights, Parser<Index>(parse_bytes),
               "Read the weights beyond this from the file at each step, slowly (only if they do not fit)");
  const Parser<const cpu::Kernels*> isa = [](const std::string& name) { return &cpu::find_kernels(name); };
  define_sweepable(group, "--isa", "NAME", kernels, swept(&Sweep::kernels),
                   isa.suggesting("scalar avx2 avx-vnni avx512bw avx512 neon"),
                   "scalar, avx2, avx-vnni, avx512bw, avx512 or neon (the best that the CPU has)");
  group.flag("--no-prefix-cache", no_prefix_cache, "Compute every prompt in full");
  define_device(group, *this);
}

void EngineFlags::settle(std::span<const std::string> allocators, bool is_measured) {
  if (threads == 0) threads = usable_cores();
  if (kernels == nullptr) kernels = &cpu::best_kernels();
  device = DeviceFlag::settle(device, allocators);
  if (!device->gpu && graphs.value_or(cuda::GraphMode::kOff) != cuda::GraphMode::kOff)
    log::warn("--graphs has no effect on the CPU; --device cuda is what chooses a GPU");
  if (device->gpu && resident_weights)
    throw UsageError("a GPU must hold all the weights", "leave out --resident-weights");
  if (!graphs) graphs = is_measured ? cuda::GraphMode::kOff : cuda::GraphMode::kFull;
  std::ranges::sort(graph_buckets);
}

LoadOptions EngineFlags::load_options(const Model& model, AllocatorChoice allocator) const {
  if (const Index trained = model.config().context; context > trained)
    log::warn("-c {} is more than the context of {} that the model was trained for", context, trained);
  log::debug("on {0}, with the {2} kernels for {1} threads of the host; {3} allocator", device->text(), threads,
             kernels->isa, allocator.name);
  auto backend = device->gpu ? cuda::make_backend_factory(*kernels, threads, {*graphs, graph_buckets})
                             : cpu::make_backend_factory(*kernels, threads);
  RunnerOptions runner = {std::move(backend), {preset, resident_weights.value_or(kMaxBytes), context}};
  return {.runner = std::move(runner),
          .engine = {.context = context > 0 ? context : model.default_context(),
                     .max_num_batched_tokens = ubatch_size,
                     .max_num_seqs = parallel,
                     .key_type = key_type.value_or(kv),
                     .value_type = value_type.value_or(kv)},
          .allocator = std::move(allocator),
          .memory_limit = memory_limit};
}

}  // namespace tarn::cli
