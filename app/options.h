#pragma once

#include <optional>
#include <string>
#include <vector>

#include "alloc/memory/registry.h"
#include "app/commands/batch/shard.h"
#include "app/placement.h"
#include "app/settings.h"
#include "core/strings.h"
#include "models/runtime/engine.h"
#include "ops/cuda/cuda_backend.h"

// The command line, parsed.
namespace tarn {

struct AdapterFlag {
  std::string path;
  double scale = 1;
};

// Where a list stands in place of one value, `bench` sweeps over it and other commands get just one.
struct EngineFlags {
  const QuantPreset* preset = nullptr;
  std::vector<AdapterFlag> adapters;
  std::vector<int> threads;
  std::vector<const cpu::Kernels*> kernels;
  std::vector<DType> kv_types = {DType::kQ8_0};
  std::optional<DType> key_type;
  std::optional<DType> value_type;
  Index context = 0;  // zero is the model's own
  Index max_num_batched_tokens = EngineOptions().max_num_batched_tokens;
  std::vector<Index> parallel = {1};
  DeviceFlag device;
  std::optional<cuda::GraphMode> graphs;
  std::vector<Index> graph_buckets = cuda::GraphOptions().buckets;
  AllocatorChoice allocator = choose_allocator(kDefaultAllocator);
  std::optional<Index> memory_limit;
  std::optional<Index> resident_weights;
  bool no_prefix_cache = false;
  Watcher* trace = nullptr;
};

struct TextFlags {
  std::optional<std::string> prompt;
  std::optional<std::string> file;
  std::optional<std::vector<Token>> ids;
  bool special = false;
  bool no_bos = false;
};

struct GenerateFlags {
  Settings settings;
  std::optional<std::string> system_prompt;
  std::optional<std::string> template_file;
  std::optional<bool> drafts;
  bool raw = false;
  bool stats = false;
};

struct ChatFlags {
  std::optional<std::string> session;
  bool no_snapshot = false;
};

struct BatchFlags {
  std::string input;
  std::string output;
  batch::Shard shard;
  std::vector<std::string> parts;  // to merge
  bool text = false;
  bool check = false;
  bool overwrite = false;

  bool reads_text() const { return text || ascii_lower(input).ends_with(".txt"); }
};

struct BenchFlags {
  std::vector<Index> prompts = {512};
  std::vector<Index> generations = {128};
  std::vector<Index> depths = {0};
  std::vector<int> repeats = {5};
  bool profile = false;
};

struct AbFlags {
  std::vector<std::string> arms;  // not yet parsed: a sample must load no library but its own
  std::string workload = "decode";
  std::optional<Index> new_tokens;
  std::optional<Index> rounds;
  std::optional<std::string> replay;
  std::optional<std::string> trace;
  std::optional<std::string> html;
  std::optional<std::string> csv;
  bool is_sample = false;
};

struct ConvertFlags {
  std::string output;
  bool overwrite = false;
};

struct ModelsFlags {
  std::string action = "list";
  std::vector<std::string> names;
};

struct Options {
  std::vector<std::string> arguments;  // as they were given
  void (*command)(const Options&) = nullptr;
  std::string model;
  bool json = false;
  std::optional<DeviceFlag> device;  // these two as they were given; `engine` has what they come to
  std::string allocator{kDefaultAllocator};
  EngineFlags engine;
  TextFlags text;
  GenerateFlags generate;
  ChatFlags chat;
  BatchFlags batch;
  BenchFlags bench;
  AbFlags ab;
  ConvertFlags convert;
  ModelsFlags models;
  std::optional<std::string> trace_path;
  std::optional<DType> against_kv;
  std::optional<std::string> messages;
  std::string shell;
};

// Nothing if it only asked for help or the version, which has then been printed.
std::optional<Options> parse_command_line(std::vector<std::string> arguments);

void chat_command(const Options& options);
void run_command(const Options& options);
void batch_command(const Options& options);
void merge_command(const Options& options);
void score_command(const Options& options);
void tokenize_command(const Options& options);
void info_command(const Options& options);
void bench_command(const Options& options);
void ab_command(const Options& options);
void convert_command(const Options& options);
void models_command(const Options& options);
void completion_command(const Options& options);
void manual_command(const Options& options);

}  // namespace tarn
