#include "app/cli/commands.h"

#include <cmath>
#include <filesystem>

#include "app/cli/flag_parsing.h"
#include "app/commands/ab/workload.h"
#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"
#include "core/text_file.h"
#include "core/units.h"
#include "ops/cpu/isa.h"

namespace tarn {
namespace {

using namespace flags;

constexpr Index kMaxTokens = Index{1} << 30;

void add_device_flags(CLI::App& command, Options& options) {
  using enum cuda::GraphMode;
  const Group group = {command, "Engine"};
  group.option("--device", "NAME", options.device, Parser<DeviceFlag>(DeviceFlag::parse).suggesting("cpu cuda"),
               "Where the model runs: cpu, cuda or cuda:N (cpu)");
  group.option("--graphs", "MODE", options.engine.graphs,
               one_of<cuda::GraphMode>({{"off", kOff}, {"piecewise", kPiecewise}, {"full", kFull}}),
               "CUDA graphs: off, piecewise or full (full; off in ab and with a trace)");
  group.option("--graph-buckets", "N,…", options.engine.graph_buckets, list_of(number<Index>(1, 16384)),
               "The sizes that steps are padded up to (powers of two to 256, then 512, 768, 1024)");

  const auto without_effect = [&](const std::string& names, const char* hint) {
    return command.add_option(names)->group("")->take_last()->each(
        [hint](const std::string&) { log::warn("{}", hint); });
  };
  without_effect("--n-gpu-layers", "-ngl has no effect; with --device cuda the whole model is on the GPU");
  without_effect("--flash-attn", "-fa has no effect; attention is always fused")->expected(0, 1)->default_str("on");
  without_effect("-b,--batch-size", "-b has no effect; -ub sets the most tokens in one pass");
}

void add_weights_flag(const Group& group, EngineFlags& flags, std::string_view help) {
  std::vector<std::pair<std::string, const QuantPreset*>> choices;
  for (const QuantPreset& preset : quant_presets()) choices.emplace_back(preset.name, &preset);
  group.option("--weights", "TYPE", flags.preset, one_of(choices),
               fmt::format("{}: {}", help, list_names(quant_presets(), &QuantPreset::name)));
}

// A path that exists is taken whole, even with a colon in it.
AdapterFlag parse_adapter(const std::string& text) {
  const size_t colon = text.rfind(':');
  std::error_code ignored;
  if (colon == std::string::npos || std::filesystem::exists(text, ignored)) return {text};
  const std::optional<double> scale = number_in<double>(text.substr(colon + 1));
  if (!scale || !(std::abs(*scale) <= 1000))
    throw UsageError(fmt::format("'{}' is neither a path nor a path and a scale", text),
                     "write it like my-adapter:0.5");
  return {text.substr(0, colon), *scale};
}

void add_threads_flag(const Group& group, EngineFlags& flags, bool sweeps = false) {
  group.option("-t,--threads", sweeps ? "N,…" : "N", flags.threads, list_of(number(1, 1024), sweeps),
               "Threads (the physical cores)");
}

void add_engine_flags(CLI::App& command, Options& options, bool sweeps = false) {
  EngineFlags& flags = options.engine;
  const Group group = {command, "Engine"};
  const std::string list = sweeps ? ",…" : "";
  add_weights_flag(group, flags, "Convert floating-point weights while loading");
  group.action(
      "--lora", "PATH[:SCALE]", [&](const std::string& text) { flags.adapters.push_back(parse_adapter(text)); },
      "A LoRA adapter, as a PEFT folder or a GGUF; may be repeated");
  add_threads_flag(group, flags, sweeps);
  group.option("-c,--ctx-size", "N", flags.context, number<Index>(0, kMaxTokens),
               "The most tokens in one sequence (the model's own)");
  group.option("--ubatch-size", "N", flags.max_num_batched_tokens, number<Index>(1, kMaxTokens),
               fmt::format("The most tokens in one forward pass ({})", flags.max_num_batched_tokens));
  group.option("--parallel", "N" + list, flags.parallel, list_of(number<Index>(1, 4096), sweeps),
               "Sequences decoded together (1; 16 in batch, 4 in ab)");
  group.option("--kv", "TYPE" + list, flags.kv_types, list_of(kv_type(), sweeps),
               "The cache's type: f32, f16, q8 or q4 (q8)");
  group.option("--cache-type-k", "TYPE", flags.key_type, kv_type(), "The type of keys alone");
  group.option("--cache-type-v", "TYPE", flags.value_type, kv_type(), "The type of values alone");
  group.option("--memory-limit", "SIZE", flags.memory_limit, Parser<Index>(parse_bytes),
               "A cap on weights, cache and temporaries together, such as 4GiB (the memory available)");
  group.option("--resident-weights", "SIZE", flags.resident_weights, Parser<Index>(parse_bytes),
               "Read the weights beyond this from the file at each step, slowly (only if they do not fit)");
  const Parser<const cpu::Kernels*> isa = [](const std::string& name) { return &cpu::find_kernels(name); };
  group.option("--isa", "NAME" + list, flags.kernels,
               list_of(isa.suggesting("scalar avx2 avx-vnni avx512 neon"), sweeps),
               "scalar, avx2, avx-vnni, avx512 or neon (the best that the CPU has)");
  group.flag("--no-prefix-cache", flags.no_prefix_cache, "Compute every prompt in full");
  add_device_flags(command, options);
}

Parser<std::string> allocator_name() {
  const std::string names = list_names(allocator_kinds(), &AllocatorKind::name);
  return kText.suggesting(replace_all(names, ",", ""));
}

void explain_allocators(CLI::App& command) {
  std::string help = "Allocators, as NAME[:KEY=VALUE]…:\n";
  for (const AllocatorKind& kind : allocator_kinds()) {
    help += fmt::format("  {:<30}{}\n", kind.name, kind.summary);
    for (const AllocatorKind::Option& option : kind.options) {
      help += fmt::format("    {:<28}{}\n", fmt::format("{}={}", option.key, option.value), option.summary);
    }
  }
  command.footer(help + "\n" + command.get_footer());
}

constexpr const char* kTraceHelp = "Record each allocation and release, for `tarn ab --replay`";

void add_allocator_flags(CLI::App& command, Options& options) {
  const Group group = {command, "Engine"};
  group.option("--allocator", "NAME", options.allocator, allocator_name(),
               fmt::format("For temporaries and the cache; see below ({})", kDefaultAllocator));
  group.option("--alloc-trace", "FILE", options.trace_path, kText, kTraceHelp);
  explain_allocators(command);
}

void add_ab_flags(CLI::App& command, Options& options) {
  AbFlags& flags = options.ab;
  std::vector<std::pair<std::string, std::string>> workloads;
  workloads.reserve(ab::kWorkloads.size());
  for (const auto& name : ab::kWorkloads) workloads.emplace_back(name, name);
  const Group group = {command, "Comparing"};
  group.option("--allocator", "NAME,…", flags.arms, list_of(allocator_name()),
               "The first is the baseline; see below (the built-in ones that suit --device)");
  command.get_option("--allocator")->join(',');
  group.option("--workload", "NAME", flags.workload, one_of(workloads),
               "decode, prefill, chat or batch, of random tokens or of your text (decode)");
  group.option("-n,--n-predict", "N", flags.new_tokens, number<Index>(1, kMaxTokens),
               "The tokens of each answer (the workload's own)");
  group.option("-r,--rounds", "N", flags.rounds, number<Index>(1, 100000),
               "Samples of each allocator (8 to 50, to fill about a minute)");
  group.option("--replay", "TRACE", flags.replay, kText, "Time the allocators alone on a trace, with no model");
  group.option("--alloc-trace", "FILE", flags.trace, kText, kTraceHelp);
  group.option("--html", "FILE", flags.html, kText, "Also write a page with charts");
  group.option("--csv", "FILE", flags.csv, kText, "Also write a row for each allocator");
  Group{command, ""}.flag("--sample", flags.is_sample, "");
  for (const char* name : {"-m", "--workload", "-n", "-p", "-f", "--alloc-trace"})
    command.get_option("--replay")->excludes(name);
  command.preparse_callback([&](size_t /*arguments*/) { options.engine.parallel = {4}; });
  explain_allocators(command);
}

void add_token_flags(CLI::App& command, TextFlags& flags) {
  const Group group = {command, "Text"};
  group.flag("--special", flags.special, "Treat control tokens, such as <|im_end|>, as tokens and not as text");
  group.flag("--no-bos", flags.no_bos, "Do not start with BOS, even if the vocabulary asks for it");
}

void add_text_flags(CLI::App& command, TextFlags& flags) {
  const Group group = {command, "Text"};
  group.option("-p,--prompt", "TEXT", flags.prompt, kText, "The text itself");
  group.option("-f,--file", "FILE", flags.file, kText, "A file with the text; - is standard input");
  add_token_flags(command, flags);
  command.get_option("-p")->excludes("-f");
}

void add_ids_flag(CLI::App& command, const std::string& name, TextFlags& flags, const std::string& help) {
  Group{command, "Text"}.option(name, "ID,…", flags.ids, list_of(number(0, std::numeric_limits<Token>::max())), help);
  command.get_option(name)->excludes("-p")->excludes("-f");
}

void add_setting_flag(const Group& group, const Setting& setting, Settings& settings) {
  const std::string names(setting.flags);
  const std::string help(setting.help);
  const auto store = [&](const std::string& text) { setting.parse(settings, text); };
  if (setting.kind.empty()) {
    group.command
        .add_flag_callback(
            names, [=] { store("on"); }, help)
        ->group(group.heading);
  } else {
    group.action(names, std::string(setting.kind),
                 Parser<void>(store).suggesting(setting.kind == "on|off" ? "on off" : ""), help);
  }
}

void add_template_flags(CLI::App& command, GenerateFlags& flags) {
  const Group group = {command, "Chat template"};
  group.option("--chat-template-file", "FILE", flags.template_file, kText, "A Jinja template in place of the model's");
  for (const char* name : {"think", "date"}) add_setting_flag(group, *find_setting(name), flags.settings);
}

void add_generate_flags(CLI::App& command, GenerateFlags& flags) {
  add_template_flags(command, flags);
  const Group group = {command, "Generating (by default as the model's files say)"};
  const Parser<std::string> valid_text = [](const std::string& text) {
    require_text(text, "--system-prompt");
    return text;
  };
  group.option("--system-prompt", "TEXT", flags.system_prompt, valid_text, "Instructions for the model");
  group.flag("--raw", flags.raw, "Continue the text as it is, with no chat template");
  for (const Setting& setting : all_settings()) {
    if (command.get_option_no_throw(fmt::format("--{}", setting.short_name())) == nullptr)
      add_setting_flag(group, setting, flags.settings);
  }
  group.option("--draft", "MODE", flags.drafts, one_of<bool>({{"off", false}, {"lookup", true}}),
               "off, or lookup: guess ahead from the context, which changes only the speed (lookup; off in batch)");
  group.flag("--stats", flags.stats, "Print speed and memory on standard error");
  for (const char* name : {"--system-prompt", "--chat-template-file", "--think"})
    command.get_option("--raw")->excludes(name);
}

void add_chat_flags(CLI::App& command, ChatFlags& flags) {
  const Group group = {command, "Saving"};
  group.option("--session", "FILE", flags.session, kText, "Resume from this file, and save to it after each turn");
  group.flag("--no-snapshot", flags.no_snapshot,
             "Keep no FILE.tarn-kv beside a saved chat; resuming then takes longer");
  command.get_option("--raw")->group("");
}

void add_file_flags(CLI::App& command, BatchFlags& flags) {
  const Group group = {command, "Files"};
  group.option("-i,--input", "FILE", flags.input, kText,
               "Requests, as JSON lines, a JSON array, or a .txt file with a prompt a line; - is standard input");
  command.get_option("-i")->required();
  group.flag("--text", flags.text, "Read the input as a .txt file, whatever its name");
  group.option("-o,--output", "FILE", flags.output, kText, "Answers, as JSON lines; - is standard output");
  group.flag("--overwrite", flags.overwrite, "Discard what the output holds");
}

void add_batch_flags(CLI::App& command, Options& options) {
  add_file_flags(command, options.batch);
  const Group group = {command, "Files"};
  group.option("--shard", "I/N", options.batch.shard, Parser<batch::Shard>(batch::Shard::parse),
               "Every Nth request, from I on; or slurm. {shard} in -o becomes I");
  group.flag("--check", options.batch.check, "Only validate the requests, and count their tokens");
  add_token_flags(command, options.text);
  add_generate_flags(command, options.generate);
  command.preparse_callback([&](size_t /*arguments*/) { options.engine.parallel = {16}; });
}

void add_merge_flags(CLI::App& command, BatchFlags& flags) {
  add_file_flags(command, flags);
  command.get_option("-o")->required();
  command.add_option("SHARD", flags.parts, "The shards' outputs, in any order")->type_name("FILE")->required();
}

void add_bench_flags(CLI::App& command, BenchFlags& flags) {
  const Group group = {command, "Tests"};
  const auto counts = list_of(number<Index>(0, kMaxTokens));
  group.option("-p,--n-prompt", "N,…", flags.prompts, counts, "Tokens to prefill; 0 leaves that test out (512)");
  group.option("-n,--n-gen", "N,…", flags.generations, counts, "Tokens to decode; 0 leaves that test out (128)");
  group.option("-d,--n-depth", "N,…", flags.depths, counts, "Tokens in the cache beforehand (0)");
  group.option("-r,--repetitions", "N,…", flags.repeats, list_of(number(1, 1000000)), "Samples of each test (5)");
  group.flag("--profile", flags.profile, "Show the time in each kind of operation");
}

void add_convert_flags(CLI::App& command, Options& options) {
  const Group group = {command};
  add_weights_flag(group, options.engine, "One of");
  group.option("-o,--output", "FILE", options.convert.output, kText, "The GGUF file to write");
  group.flag("--overwrite", options.convert.overwrite, "Replace it if it exists");
  add_threads_flag(group, options.engine);
  for (const char* name : {"--weights", "-o"}) command.get_option(name)->required();
}

void add_tokenize_flags(CLI::App& command, Options& options) {
  add_text_flags(command, options.text);
  add_ids_flag(command, "--decode", options.text, "Turn these tokens into text");
  Group{command, "Text"}.option("--messages", "FILE", options.messages, kText,
                                "A JSON list of messages, for the chat template");
  command.get_option("--messages")->excludes("-p")->excludes("-f")->excludes("--decode");
  add_template_flags(command, options.generate);
}

std::string examples(std::initializer_list<const char*> lines) {
  std::string text = "Examples:\n";
  for (const char* line : lines) text += fmt::format("  {}\n", line);
  return text;
}

struct Command {
  const char* name;
  void (*function)(const Options&);
  const char* summary;
  std::initializer_list<const char*> examples;
};

CLI::App& add_bare_command(CLI::App& app, Options& options, const Command& command) {
  return *app.add_subcommand(command.name, command.summary)
              ->footer(examples(command.examples))
              ->callback([&options, function = command.function] { options.command = function; });
}

enum class ModelFlag { kRequired, kOptional, kNone };

CLI::App& add_command(CLI::App& app, Options& options, const Command& described,
                      ModelFlag model = ModelFlag::kRequired) {
  CLI::App& command = add_bare_command(app, options, described);
  if (model != ModelFlag::kNone) {
    Group{command}.option("-m,--model", "MODEL", options.model, kText,
                          "A GGUF file, a Hugging Face folder, or owner/repo[:QUANT]");
    command.get_option("-m")->required(model == ModelFlag::kRequired);
  }
  Group{command}.flag("--json", options.json, "Print one JSON document");
  command.add_flag_callback(
      "-q,--quiet", [] { log::set_level(log::Level::kError); }, "Print nothing but results and errors");
  command.add_flag_callback(
      "-v,--verbose", [] { log::set_level(log::Level::kDebug); }, "Print more detail");
  return command;
}

void add_answering_commands(CLI::App& app, Options& options) {
  CLI::App& chat = add_command(app, options,
                               {"chat",
                                chat_command,
                                "A conversation in the terminal",
                                {"tarn chat -m HuggingFaceTB/SmolLM2-135M-Instruct",
                                 R"(tarn chat -m model.gguf -sys "Answer briefly." --session ideas.json)",
                                 "tarn chat -m model.gguf <prompts.txt   # a message a line"}});
  CLI::App& run = add_command(app, options,
                              {"run",
                               run_command,
                               "One prompt, one streamed answer",
                               {R"(tarn run -m model.gguf -p "Why is the sky blue?")",
                                R"(cat notes.txt | tarn run -m model.gguf -p "Summarize:")"}});
  for (CLI::App* command : {&chat, &run}) {
    add_text_flags(*command, options.text);
    add_generate_flags(*command, options.generate);
  }
  add_chat_flags(chat, options.chat);
  CLI::App& batch = add_command(app, options,
                                {"batch",
                                 batch_command,
                                 "A file of requests in, a file of answers out; the same command resumes",
                                 {"tarn batch -m model.gguf -i in.jsonl -o out.jsonl",
                                  "tarn batch -m model.gguf -i prompts.txt -o labels.jsonl -j schema.json"}});
  add_batch_flags(batch, options);
  for (CLI::App* command : {&chat, &run, &batch}) {
    add_engine_flags(*command, options);
    add_allocator_flags(*command, options);
  }
  add_merge_flags(add_command(app, options,
                              {"merge",
                               merge_command,
                               "The outputs of a batch's shards, as one",
                               {"tarn merge -i in.jsonl -o all.jsonl out-*.jsonl"}},
                              ModelFlag::kNone),
                  options.batch);
}

void add_measuring_commands(CLI::App& app, Options& options) {
  CLI::App& ab = add_command(app, options,
                             {"ab",
                              ab_command,
                              "The same work under several allocators, compared",
                              {"tarn ab -m model.gguf --allocator malloc,arena --workload chat --html report.html"}},
                             ModelFlag::kOptional);
  add_text_flags(ab, options.text);
  add_ab_flags(ab, options);
  add_engine_flags(ab, options);

  CLI::App& bench = add_command(app, options,
                                {"bench",
                                 bench_command,
                                 "Prefill and decode speed; a comma list is a sweep",
                                 {"tarn bench -m model.gguf -p 512 -n 128 --kv q8,f16"}});
  add_bench_flags(bench, options.bench);
  add_engine_flags(bench, options, true);
  add_allocator_flags(bench, options);

  CLI::App& score = add_command(app, options,
                                {"score",
                                 score_command,
                                 "Log-probabilities, perplexity, and the cost of a KV type",
                                 {"tarn score -m model.gguf -f notes.txt --kv q4 --against-kv f32"}});
  add_text_flags(score, options.text);
  add_ids_flag(score, "--ids", options.text, "Tokens in place of text");
  Group{score}.option("--against-kv", "TYPE", options.against_kv, kv_type(),
                      "Compare the predictions with those from a cache of this type");
  add_tokenize_flags(
      add_command(app, options,
                  {"tokenize",
                   tokenize_command,
                   "Text to ids, and back",
                   {R"(tarn tokenize -m model.gguf -p "Hello")", "tarn tokenize -m model.gguf --decode 1,5,9"}}),
      options);
  CLI::App& info = add_command(app, options,
                               {"info",
                                info_command,
                                "A model and the memory it will take; with no model, this machine",
                                {"tarn info", "tarn info -m model.gguf -c 8192 -np 4"}},
                               ModelFlag::kOptional);
  for (CLI::App* command : {&score, &info}) {
    add_engine_flags(*command, options);
    add_allocator_flags(*command, options);
  }
}

void add_housekeeping_commands(CLI::App& app, Options& options) {
  add_convert_flags(add_command(app, options,
                                {"convert",
                                 convert_command,
                                 "A Hugging Face model to a quantized GGUF",
                                 {"tarn convert -m HuggingFaceTB/SmolLM2-135M-Instruct --weights q8_0 -o small.gguf"}}),
                    options);

  CLI::App& models = add_command(app, options,
                                 {"models",
                                  models_command,
                                  "List, fetch and remove downloaded models",
                                  {"tarn models", "tarn models fetch HuggingFaceTB/SmolLM2-135M-Instruct"}},
                                 ModelFlag::kOptional);
  models.add_option("ACTION", options.models.action, "list (the default), fetch (or pull) or remove (or rm)")
      ->type_name(fmt::format("ACTION{}list fetch remove", kBeforeSuggestions));
  models.add_option("NAME", options.models.names, "owner/repo[:QUANT]");

  CLI::App& completion = add_bare_command(app, options,
                                          {"completion",
                                           completion_command,
                                           "A script that completes tarn's commands and flags in a shell",
                                           {"source <(tarn completion bash)"}});
  completion.add_option("SHELL", options.shell, "bash or zsh")
      ->type_name(fmt::format("SHELL{}bash zsh", kBeforeSuggestions))
      ->required();
  add_bare_command(app, options, {"manual", manual_command, "The manual page, in roff", {"tarn manual | man -l -"}});
}

}  // namespace

void define_program(CLI::App& app, Options& options) {
  app.name("tarn")->description("Run open language models on this machine");
  app.set_version_flag("--version", "tarn " TARN_VERSION, "Print the version");
  app.set_help_flag("-h,--help", "Print this help");
  app.require_subcommand(1);
  add_answering_commands(app, options);
  add_measuring_commands(app, options);
  add_housekeeping_commands(app, options);
  app.footer(examples({"tarn chat -m HuggingFaceTB/SmolLM2-135M-Instruct", "tarn chat --help"}));
}

}  // namespace tarn
