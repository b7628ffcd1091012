#include "app/commands/ab/preparation.h"

#include <filesystem>
#include <map>

#include "alloc/trace/reader.h"
#include "app/commands/ab/sample/batch_file.h"
#include "app/commands/ab/sample/running.h"
#include "core/log.h"
#include "core/text_file.h"
#include "core/units.h"

namespace tarn::ab {
namespace {

// A misspelling or a missing library ends the command at once. Another process finds out, since a library can crash.
// Returns what became of that process, if it failed in any other way.
std::string probe(const ArmSettings& arm, const Limits& limits) {
  const std::string device = arm.flags.engine.device->text();
  const ChildResult result =
      run_child({arm.program(), {"info", "--allocator", arm.allocator, "--device", device}, limits.sample_seconds}, "");
  if (result.exit_status == ChildResult::kCannotRun && arm.binary)
    throw Error(At(*arm.binary), "cannot be run", "give --binary the path of a tarn that runs on this machine");
  if (result.error.empty()) return result.failure;
  if (result.exit_status == 2) throw UsageError(result.error);
  throw Error(result.error);
}

std::string unique_label(const std::string& name, const std::vector<Arm>& earlier) {
  const std::string stem(trim(name).empty() ? "(defaults)" : trim(name));
  std::string label = stem;
  for (int number = 2; std::ranges::count(earlier, label, &Arm::label) > 0; ++number)
    label = fmt::format("{} #{}", stem, number);
  return label;
}

std::string real_path(const std::string& path) {
  std::error_code failure;
  const std::filesystem::path whole = std::filesystem::canonical(path, failure);
  return failure ? path : whole.string();
}

// These bear on a replay too.
Numerics numerics_of(const ArmSettings& arm) {
  return {{"build", real_path(arm.program())}, {"device", arm.flags.engine.device->text()}};
}

Numerics model_numerics_of(const ArmSettings& arm, const Model& model) {
  const cli::EngineFlags& engine = arm.flags.engine;
  const auto name = [&](std::optional<DType> type) { return cli::kv_type_name(type.value_or(engine.kv)); };
  const auto scaled = [](const LoraSpec& lora) { return fmt::format("{}:{}", real_path(lora.path), lora.scale); };
  return {{"model", model.ollama() ? model.name() : real_path(model.path())},
          {"LoRA", list_names(engine.loras, scaled)},
          {"type of weights", std::string(engine.preset != nullptr ? engine.preset->name : "")},
          {"type of KV cache", fmt::format("{} {}", name(engine.key_type), name(engine.value_type))},
          {"context size", std::to_string(engine.context)},  // LongRoPE depends on it
          {"setting on a GPU", engine.device->gpu ? list_names(arm.words, std::identity{}) : ""}};
}

// Of the requests in a batch file that can run.
struct FileSize {
  Index requests = 0;
  Index prompt_tokens = 0;
};

// What the arms share. A user's text is read once, since it may come from a pipe.
struct Work {
  explicit Work(const AbFlags& flags) : options(flags.workload) {
    const batch::InputFlags& input = flags.batch_file;
    if (input.input.empty()) {
      if (options.requests && options.name != "serve")
        throw UsageError("--requests is for --workload serve or -i", "give one of them, or leave it out");
      if (input.text || !input.encoding.empty())
        throw UsageError("--text and --encoding are for the file of -i", "give -i FILE, or leave them out");
      if (flags.text.prompt || flags.text.file) options.text = decode_text(flags.text.read());
      options.tokenizer = flags.text.tokenizer_options();
      return;
    }
    if (input.input == "-" || std::filesystem::is_other(input.input))
      throw UsageError("every sample reads -i again, so it cannot be a pipe", "save the requests to a file");
    file = {input.source(input.read_prompt_template(flags.text)), options.new_tokens};
    file->source.limit = options.requests.value_or(kUnlimited);
  }

  WorkloadOptions options;
  std::optional<Workload::File> file;
  // What checking the file found, since a large one takes long to tokenize. Arms with the same numerics, which
  // include the model and the context size, prepare the same requests.
  std::map<Numerics, FileSize> file_sizes;
};

FileSize check_batch_file(const Workload& workload, const Model& model, const LoadOptions& load, bool warns) {
  const std::string& path = workload.batch_file->source.path;
  BatchFile file(*workload.batch_file, model, load);
  FileSize size;
  for (std::vector<PreparedRequest> line; !(line = file.next()).empty(); size.requests += std::ssize(line)) {
    for (const PreparedRequest& request : line) size.prompt_tokens += request.prompt_tokens();
  }
  const std::vector<std::string>& faults = file.faults();
  if (size.requests == 0 && faults.empty()) throw Error(At(path), "it has no requests", "give another file");
  if (size.requests == 0) throw Error(At(path), fmt::format("no request can run; {}", faults[0]));
  if (warns && !faults.empty())
    log::warn("{}: {} left out; {}", path, count_of(std::ssize(faults), "request"), faults[0]);
  return size;
}

std::string describe_batch_file(Work& work, const Arm& arm, const Workload& workload, const Model& model,
                                const LoadOptions& load) {
  const auto [known, is_new] = work.file_sizes.try_emplace(arm.numerics);
  FileSize& size = known->second;
  if (is_new) size = check_batch_file(workload, model, load, /*warns=*/work.file_sizes.size() == 1);
  return fmt::format("{}, {} at a time, {} tokens in", count_of(size.requests, "request"), workload.parallel,
                     size.prompt_tokens);
}

// Returns what the arm will run, for people.
std::string prepare_workload(Work& work, ArmSettings& settings, Arm& arm, SamplePlan& plan) {
  const cli::EngineFlags& engine = settings.flags.engine;
  const Model model = cli::open_model({.model = settings.model, .loras = engine.loras});
  model.checkpoint();  // its faults come before the text's
  std::ranges::copy(model_numerics_of(settings, model), std::back_inserter(arm.numerics));

  SampleSpec& spec = plan.spec;
  spec.model_path = model.ollama() ? model.name() : model.path();  // its blob alone would lack its adapter
  spec.workload = work.file ? Workload{.parallel = engine.parallel, .batch_file = work.file}
                            : make_workload(work.options, model, engine.parallel);
  const LoadOptions load = load_options_for(spec.workload, settings.flags, model, {});
  const std::string& name = work.file ? work.file->source.path : work.options.name;
  // A build that does not know this workload must refuse it, rather than run its items as another.
  std::vector<std::string>& arguments = plan.invocation.arguments;
  arguments.insert(arguments.end(), {work.file ? "--input" : "--workload", name});
  return fmt::format("{} on {}: {}; {}{}", name, settings.model,
                     work.file ? describe_batch_file(work, arm, spec.workload, model, load) : spec.workload.describe(),
                     engine.device->gpu ? "" : count_of(engine.threads, "thread") + " of ", engine.device->hardware());
}

void describe_replay(const std::string& path, Comparison& comparison) {
  const TraceSummary trace = check_trace(path);
  comparison.workload = "replay";
  comparison.lower_bound = trace.peak_live_bytes;
  comparison.subject = fmt::format("Replay of {}: {} requests, and a lower bound of {} live at once", path,
                                   trace.blocks, format_bytes(trace.peak_live_bytes));
}

}  // namespace

std::vector<SamplePlan> prepare(const AbFlags& flags, std::list<ArmSettings>& arms, Comparison& comparison) {
  std::vector<SamplePlan> plans;
  for (const ArmSettings& arm : arms) {
    comparison.arms.push_back({.name = arm.name,
                               .label = unique_label(arm.name, comparison.arms),
                               .allocator = arm.allocator,
                               .flags = arm.words,
                               .numerics = numerics_of(arm),
                               .failure = probe(arm, flags.limits)});
    plans.push_back({{arm.program(), {"ab", "--sample"}, flags.limits.sample_seconds}, {.allocator = arm.allocator}});
    std::vector<std::string>& arguments = plans.back().invocation.arguments;
    arguments.insert(arguments.end(), arm.words.begin(), arm.words.end());
    if (flags.replay) arguments.insert(arguments.end(), {"--replay", *flags.replay});
  }
  if (flags.replay) {
    describe_replay(*flags.replay, comparison);
    return plans;
  }
  Work work(flags);
  comparison.workload = work.file ? "file" : work.options.name;
  std::vector<std::string> subjects;
  for (size_t i = 0; ArmSettings & arm : arms) {
    subjects.push_back(prepare_workload(work, arm, comparison.arms[i], plans[i]));
    ++i;
  }
  const bool is_shared = std::ranges::count(subjects, subjects[0]) == std::ssize(subjects);
  comparison.subject = subjects[0] + (is_shared ? "" : " (in the first arm)");
  return plans;
}

}  // namespace tarn::ab
