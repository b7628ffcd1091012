#include <nlohmann/json.hpp>

#include "alloc/cuda/gpus.h"
#include "app/loading.h"
#include "app/memory_plan.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/os/machine.h"
#include "core/units.h"
#include "core/utf8.h"
#include "ops/cpu/isa.h"
#include "ops/cpu/packing.h"

namespace tarn {
namespace {

template <class Range, class Name>
JsonOutput names_of(const Range& items, Name name) {
  JsonOutput names = JsonOutput::array();
  for (const auto& item : items) names.push_back(std::invoke(name, item));
  return names;
}

// Or why there are none.
JsonOutput describe_gpus() {
  if (const std::optional<std::string> lack = lack_of_gpus()) return {{"summary", *lack}};
  JsonOutput gpus;
  for (int index = 0; const cuda::GpuInfo& gpu : cuda::list_gpus()) {
    gpus[DeviceFlag{index++}.text()] = {{"summary", gpu.name},
                                        {"capability", gpu.capability / 10.0},
                                        {"memory_bytes", gpu.memory_bytes},
                                        {"gb_a_second", static_cast<double>(gpu.bytes_per_second) / 1e9},
                                        {"pools", gpu.has_pools}};
  }
  return gpus;
}

JsonOutput describe_machine() {
  const JsonOutput gpus = describe_gpus();
  JsonOutput devices = JsonOutput::array({"cpu"});
  for (const auto& [name, gpu] : gpus.items()) {
    if (gpu.is_object()) devices.push_back(name);
  }
  JsonOutput allocators;
  for (const AllocatorKind& kind : allocator_kinds()) {
    JsonOutput& entry =
        allocators[std::string(kind.name)] = {{"summary", kind.summary}, {"built_in", kind.is_built_in}};
    for (const AllocatorKind::Option& option : kind.options) {
      entry["options"][std::string(option.key)] = fmt::format("{}: {}", option.value, option.summary);
    }
  }
  return {{"cpu", cpu_name()},
          {"threads", usable_cores()},
          {"available_bytes", available_memory()},
          {"isa", cpu::best_kernels().isa},
          {"isas", names_of(cpu::supported_kernels(), &cpu::Kernels::isa)},
          {"devices", devices},
          {"cuda", gpus},
          {"architectures", names_of(families(), &Family::name)},
          {"weight_types", names_of(kBlockLayouts, &BlockLayout::name)},
          {"allocator", kDefaultAllocator},
          {"allocators", allocators}};
}

// While weights are repacked, some of their file is resident beside them.
Index loading_bytes(const Checkpoint& checkpoint) {
  Index largest = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) largest = std::max(largest, tensor.bytes());
  return std::min(largest, cpu::kPackedAtOnce);
}

// This process has loaded all but the weights, so its own size tells what the program and the tokenizer take.
JsonOutput describe_memory(const EngineFlags& flags, const Checkpoint& checkpoint, EngineOptions limits) {
  const MemoryEstimate needs = estimate_memory(checkpoint, model_options(flags, limits), limits, false);
  const Index scratch = needs.scratch + needs.graphs;
  Index program = 0;
  Index total = needs.weights + needs.kv + scratch;
  if (!flags.device.gpu) {
    // Code that has not yet run, and the ends of the huge pages that weights lie in.
    program = current_rss_bytes() + 2 * kMiB + needs.weights / 128;
    total = std::max(peak_rss_bytes(), program + std::max(total, needs.weights + loading_bytes(checkpoint)));
  }
  limits.context = std::max(limits.context, checkpoint.config.context);
  const MemoryPlan plan(flags, checkpoint, {limits, 1});
  return {{"weights_bytes", needs.weights},
          {"kv_bytes", needs.kv},
          {"scratch_bytes", scratch},
          {"program_bytes", program},
          {"total_bytes", total},
          {"limit_bytes", plan.limit()},
          {"context_that_fits", plan.longest_context()}};
}

JsonOutput describe_model(const Options& options) {
  const std::string path = locate_model(options.model, Need::kWholeModel);
  const Checkpoint checkpoint = load_checkpoint(path, options.engine);
  const ModelConfig& config = checkpoint.config;
  EngineOptions limits = engine_options(options.engine, config);
  limits.drafts = true;  // as in run and chat
  limits.prefix_cache = !options.engine.no_prefix_cache;
  const std::unique_ptr<Tokenizer> tokenizer = has_vocabulary(path) ? load_tokenizer(path) : nullptr;

  std::map<std::string, Index> types;
  for (const auto& [name, tensor] : checkpoint.tensors) ++types[std::string(layout_of(tensor.type).name)];
  return {{"path", path},
          {"architecture", config.family->name},
          {"parameters", checkpoint.parameters()},
          {"layers", config.layers},
          {"width", config.width},
          {"ffn_width", config.intermediate_size},
          {"heads", config.heads},
          {"kv_heads", config.num_kv_heads},
          {"head_size", config.head_dim},
          {"vocabulary_size", config.vocab_size},
          {"trained_context", config.context},
          {"tensors", types},
          {"adapters", checkpoint.adapters},
          {"context", limits.context},
          {"parallel", limits.max_num_seqs},
          {"key_type", kv_type_name(limits.key_type)},
          {"value_type", kv_type_name(limits.value_type)},
          {"memory", describe_memory(options.engine, checkpoint, limits)}};
}

// The same facts for people, one a line.
std::string as_table(const JsonOutput& document, const std::string& indent = "") {
  const auto plain = [](const JsonOutput& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  std::string table;
  for (const auto& [key, value] : document.items()) {
    if (key == "summary" || key == "built_in" || value == JsonOutput::array()) continue;
    const bool is_size = key.ends_with("_bytes");
    const std::string name = indent + (is_size ? key.substr(0, key.rfind('_')) : key);
    std::string text = value.is_object() ? value.value("summary", "") : list_names(value, plain);
    if (key == "memory") text = "with each context full";
    if (key == "tensors") text = "how many of each type";
    if (is_size) text = format_bytes(value.get<Index>());
    if (key != "options") table += text.empty() ? name + "\n" : fmt::format("{:<20} {}\n", name, escape_controls(text));
    if (value.is_object()) table += as_table(value, key == "options" ? indent : indent + "  ");
  }
  return table;
}

}  // namespace

void info_command(const Options& options) {
  const JsonOutput document = options.model.empty() ? describe_machine() : describe_model(options);
  options.json ? write_json(document) : write_output(as_table(document));
}

}  // namespace tarn
