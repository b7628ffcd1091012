#include <nlohmann/json.hpp>

#include "alloc/cuda/gpus.h"
#include "app/cli/draft_flags.h"
#include "app/cli/engine_command.h"
#include "app/commands/commands.h"
#include "app/commands/info/fit.h"
#include "app/terminal/streams.h"
#include "core/os/machine.h"
#include "core/units.h"
#include "core/utf8.h"
#include "models/families/family.h"
#include "models/io/open.h"
#include "models/service/memory_plan.h"
#include "ops/cpu/isa.h"
#include "ops/cpu/packing.h"

namespace tarn {
namespace {

template <class Range, class Name>
OrderedJson names_of(const Range& items, Name name) {
  OrderedJson names = OrderedJson::array();
  for (const auto& item : items) names.push_back(std::invoke(name, item));
  return names;
}

// Or why there are none.
OrderedJson describe_gpus() {
  if (const std::optional<std::string> lack = cli::lack_of_gpus()) return {{"summary", *lack}};
  OrderedJson gpus;
  for (int index = 0; const cuda::GpuInfo& gpu : cuda::list_gpus()) {
    gpus[cli::DeviceFlag{index++}.text()] = {{"summary", gpu.name},
                                             {"capability", gpu.capability / 10.0},
                                             {"memory_bytes", gpu.memory_bytes},
                                             {"gb_a_second", static_cast<double>(gpu.bytes_per_second) / 1e9},
                                             {"pools", gpu.has_pools}};
  }
  return gpus;
}

OrderedJson describe_machine() {
  const OrderedJson gpus = describe_gpus();
  OrderedJson devices = OrderedJson::array({"cpu"});
  for (const auto& [name, gpu] : gpus.items()) {
    if (gpu.is_object()) devices.push_back(name);
  }
  OrderedJson allocators;
  for (const AllocatorKind& kind : allocator_kinds()) {
    OrderedJson& entry =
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
OrderedJson describe_memory(const Checkpoint& checkpoint, LoadOptions load) {
  if (load.runner.mtp) load.runner.mtp = MemoryPlan(checkpoint, load).options().runner.mtp;
  const MemoryEstimate needs =
      MemoryEstimator(checkpoint, load.runner, load.draft_model).estimate(load.engine, /*scoring=*/false);
  const Index scratch = needs.scratch + needs.graphs;
  Index program = 0;
  Index total = needs.weights + needs.kv + scratch;
  if (load.allocator.device->is_host()) {
    // Code that has not yet run, and the ends of the huge pages that weights lie in.
    program = current_rss_bytes() + 2 * kMiB + needs.weights / 128;
    total = std::max(peak_rss_bytes(), program + std::max(total, needs.weights + loading_bytes(checkpoint)));
  }
  load.engine.context = std::max(load.engine.context, checkpoint.config.context);
  const MemoryPlan plan(checkpoint, load);
  return {{"weights_bytes", needs.weights},
          {"kv_bytes", needs.kv},
          {"scratch_bytes", scratch},
          {"program_bytes", program},
          {"total_bytes", total},
          {"limit_bytes", plan.limit()},
          {"context_that_fits", plan.longest_context()}};
}

OrderedJson describe_model(const Model& model, const LoadOptions& load) {
  const Checkpoint& checkpoint = model.checkpoint();
  const ModelConfig& config = model.config();
  const EngineOptions& limits = load.engine;
  if (has_vocabulary(model.path())) model.tokenizer();  // so that its memory is counted

  std::map<std::string, Index> types;
  for (const auto& [name, tensor] : checkpoint.tensors) ++types[std::string(layout_of(tensor.type).name)];
  return {{"path", model.path()},
          {"architecture", config.architecture},
          {"parameters", checkpoint.parameters()},
          {"layers", config.num_layers()},
          {"width", config.hidden_size},
          {"ffn_width", config.intermediate_size},
          {"heads", config.num_heads},
          {"kv_heads", config.num_kv_heads},
          {"head_size", config.head_dim},
          {"vocabulary_size", config.vocab_size},
          {"trained_context", config.context},
          {"tensors", types},
          {"adapters", checkpoint.adapters},
          {"context", limits.context},
          {"parallel", limits.max_num_seqs},
          {"key_type", cli::kv_type_name(limits.key_type)},
          {"value_type", cli::kv_type_name(limits.value_type)},
          {"memory", describe_memory(checkpoint, load)}};
}

// The same facts for people, one a line.
std::string as_table(const OrderedJson& document, const std::string& indent = "") {
  const auto plain = [](const OrderedJson& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  std::string table;
  for (const auto& [key, value] : document.items()) {
    if (key == "summary" || key == "built_in" || value == OrderedJson::array()) continue;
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

class InfoCommand final : public cli::EngineCommand {
  Description describe() const override {
    return {"info",
            "A model, and whether it fits in memory; with no model, this machine",
            {"tarn info", "tarn info model.gguf -c 8192 -np 4"}};
  }

  void define(const cli::Flags& flags) override {
    common().define(flags, cli::CommonFlags::ModelFlag::kOptional);
    drafts_.define(flags);
    define_engine(flags);
  }

  ExitStatus execute() override {
    if (common().model.empty()) {
      common().json ? write_json(describe_machine()) : write_output(as_table(describe_machine()));
      return kDone;
    }
    const Model model = open();
    LoadOptions load = load_options(model, drafts_);
    OrderedJson document = describe_model(model, load);
    // As `chat` would load it, or for several sequences `batch`.
    load.min_context = cli::kMinChatContext;
    if (load.engine.max_num_seqs > 1) cli::share_kv_cache(load);
    const info::Fit fit = info::judge_fit(model.checkpoint(), engine_flags(), load);
    if (common().json) {
      document["fit"] = info::fit_json(fit);
      write_json(document);
    } else {
      write_output(as_table(document) + "\n" + info::fit_text(fit));
    }
    return kDone;
  }

  cli::DraftFlags drafts_;
};

}  // namespace

std::unique_ptr<cli::Command> make_info_command() { return std::make_unique<InfoCommand>(); }

}  // namespace tarn
