#include "app/commands/ab/sample/sample.h"

#include <nlohmann/json.hpp>

#include "alloc/trace/writer.h"
#include "app/cli/common_flags.h"
#include "app/commands/ab/sample/batch_file.h"
#include "app/commands/ab/sample/optional_json.h"
#include "app/commands/ab/sample/replay.h"
#include "app/commands/ab/sample/running.h"
#include "app/terminal/streams.h"

namespace tarn::ab {

// nlohmann's JSON finds these by argument-dependent lookup.

static void to_json(nlohmann::json& json, const Workload::File& file) {
  const batch::SourceOptions& source = file.source;
  json = {{"path", source.path}, {"is_text", source.is_text}, {"encoding", source.encoding}, {"limit", source.limit}};
  write_optional(json, "prompt_template", source.prompt_template);
  write_optional(json, "max_tokens", file.max_tokens);
}

static void from_json(const nlohmann::json& json, Workload::File& file) {
  file.source = {.path = json.at("path"),
                 .is_text = json.at("is_text"),
                 .encoding = json.at("encoding"),
                 .limit = json.at("limit")};
  read_optional(json, "prompt_template", file.source.prompt_template);
  read_optional(json, "max_tokens", file.max_tokens);
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workload::Item, prompt, new_tokens, steps_before, follows_idle_gap, cancel_after)

static void to_json(nlohmann::json& json, const Workload& workload) {
  json = {{"items", workload.items},
          {"is_conversation", workload.is_conversation},
          {"is_traffic", workload.is_traffic},
          {"parallel", workload.parallel}};
  write_optional(json, "batch_file", workload.batch_file);
}

static void from_json(const nlohmann::json& json, Workload& workload) {
  workload = {json.at("items"), json.at("is_conversation"), json.at("is_traffic"), json.at("parallel")};
  read_optional(json, "batch_file", workload.batch_file);
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SampleSpec, allocator, model_path, workload, records_timeline, records_blocks,
                                   trace_path)

namespace {

// All that a SampleSpec may ask to have recorded.
struct Instruments {
  explicit Instruments(const SampleSpec& spec) {
    if (spec.records_timeline) watchers.push_back(&meter);
    if (spec.records_blocks) watchers.push_back(&blocks.emplace());
    if (!spec.trace_path.empty()) watchers.push_back(&trace.emplace(spec.trace_path));
  }

  void start(Memory& memory) {
    meter.start(memory);
    if (blocks) blocks->start();
  }

  void report(Sample sample) {
    meter.finish(sample);
    if (blocks) sample.block_map = blocks->finish();
    write_output(sample.serialize());
  }

  MemoryMeter meter;
  std::optional<BlockMapRecorder> blocks;
  std::optional<TraceWriter> trace;
  std::vector<Watcher*> watchers;
};

void sample_replay(const std::string& path, const SettingFlags& flags, const AllocatorChoice& allocator,
                   Instruments& instruments) {
  TraceReplay replay(path);
  Memory memory(allocator, {.limit = effective_memory_limit(flags.engine.memory_limit, *allocator.device),
                            .watchers = instruments.watchers});
  instruments.start(memory);
  const auto [seconds, hash] =
      replay.run(memory, [&](FunctionRef<void()> trim) { instruments.meter.measure_idle(trim); });
  instruments.report({seconds, hash});
}

void sample_workload(const SampleSpec& spec, SettingFlags& flags, const AllocatorChoice& allocator,
                     Instruments& instruments) {
  const Workload& workload = spec.workload;
  const Model model = cli::open_model({.model = spec.model_path, .loras = flags.engine.loras});
  LoadOptions load = load_options_for(workload, flags, model, allocator);
  load.watchers = instruments.watchers;
  if (workload.batch_file) BatchFile(*workload.batch_file, model, load).next();  // loads the tokenizer and the template
  Service service(model, load);
  instruments.start(service.runner().memory());
  instruments.report(run_workload(workload, model, load, service, instruments.meter));
}

}  // namespace

// Paths need not be UTF-8, which JSON's text insists on.
std::string SampleSpec::serialize() const {
  std::string bytes;
  nlohmann::json::to_cbor(*this, bytes);
  return bytes;
}

void take_sample(SettingFlags& flags, const std::optional<std::string>& replayed_trace) {
  lseek(STDIN_FILENO, 0, SEEK_SET);  // loading a library may have restarted this process
  const auto spec = nlohmann::json::from_cbor(read_input("-")).get<SampleSpec>();
  flags.engine.settle({&spec.allocator, 1}, /*is_measured=*/true);
  const AllocatorChoice allocator = cli::choose_allocator_on(*flags.engine.device, spec.allocator);
  Instruments instruments(spec);
  if (replayed_trace) {
    sample_replay(*replayed_trace, flags, allocator, instruments);
  } else {
    sample_workload(spec, flags, allocator, instruments);
  }
  if (instruments.trace) instruments.trace->finish();
}

}  // namespace tarn::ab
