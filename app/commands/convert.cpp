#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "app/loading.h"
#include "app/terminal/progress.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/atomic_file.h"
#include "models/io/generation_config.h"
#include "models/io/gguf/gguf_export.h"
#include "models/io/gguf/gguf_model.h"

namespace tarn {
namespace {

// Quantizing twice would add the errors of both. MXFP4 is what its models were trained in, and is kept.
void require_floats(const Checkpoint& checkpoint, const std::string& path) {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (!is_quantized(tensor.type) || tensor.type == DType::kMXFP4) continue;
    throw Error(At(path), fmt::format("the model is quantized already ({} is {})", name, layout_of(tensor.type).name),
                "convert its safetensors, or a GGUF in f16 or bf16");
  }
}

void refuse_own_source(const std::string& path, const std::string& output) {
  const auto refuse = [&](const std::filesystem::path& source) {
    std::error_code ignored;
    if (std::filesystem::equivalent(source, output, ignored))
      throw Error(At(output), "this is part of the model itself, which would be lost", "give -o another path");
  };
  if (!std::filesystem::is_directory(path)) {
    std::ranges::for_each(gguf_shards(path), refuse);
    return;
  }
  for (const auto& file : std::filesystem::directory_iterator(path)) {
    if (file.path().extension() != ".gguf") refuse(file.path());
  }
}

}  // namespace

void convert_command(const Options& options) {
  const std::string& output = options.convert.output;
  check_writable(output);
  const std::string path = locate_model(options.model, Need::kWholeModel);
  const Checkpoint checkpoint = open_checkpoint(path);
  refuse_own_source(path, output);
  if (std::filesystem::is_regular_file(output) && !options.convert.overwrite)
    throw Error(At(output), "the file exists", "give another path, or --overwrite");
  require_floats(checkpoint, path);
  const Vocabulary vocabulary = open_vocabulary(path);
  const QuantPreset& preset = *options.engine.preset;
  const GgufExport model(checkpoint, vocabulary, read_generation_config(path, vocabulary), preset);

  AtomicFile file(output);
  ProgressBar bar;
  const Index total = model.bytes();
  Index written = 0;
  model.write({*options.engine.kernels.front(), options.engine.threads.front(), system_heap()},
              [&](std::string_view bytes) {
                file.write(bytes);
                bar.show_transfer(output, written += std::ssize(bytes), total);
              });
  file.commit();

  const double bits = 8 * static_cast<double>(total) / static_cast<double>(checkpoint.parameters());
  if (options.json) write_json({{"path", output}, {"weights", preset.name}, {"bytes", total}, {"bits_a_weight", bits}});
  log::info("wrote {}: {}, {:.2f} bits a weight", output, format_bytes(total), bits);
}

}  // namespace tarn
