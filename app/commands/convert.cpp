#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "app/cli/common_flags.h"
#include "app/cli/engine_flags.h"
#include "app/cli/file_uses.h"
#include "app/commands/commands.h"
#include "app/terminal/progress.h"
#include "app/terminal/streams.h"
#include "core/log.h"
#include "core/os/atomic_file.h"
#include "core/os/machine.h"
#include "models/io/generation_config.h"
#include "models/io/gguf/gguf_export.h"
#include "models/io/open.h"
#include "ops/cpu/isa.h"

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

void check_ollama_layers(const OllamaModel& model, const std::string& name) {
  if (!model.adapters.empty())
    throw Error(At(name), "its adapter layer cannot be merged into a GGUF", "convert the model that it was made from");
  if (model.system_prompt || !model.sampling.empty() || !model.stop.empty() || model.context)
    log::warn("the new file will not have the system prompt or the parameters that Ollama keeps for {}", name);
}

class ConvertCommand final : public cli::Command {
  Description describe() const override {
    return {"convert",
            "A Hugging Face model to a quantized GGUF",
            {"tarn convert HuggingFaceTB/SmolLM2-135M-Instruct --weights q8_0 -o small.gguf"}};
  }

  void define(const cli::Flags& flags) override {
    common_.define(flags);
    flags.option("--weights", "TYPE", preset_, cli::quant_preset(), "One of: " + cli::quant_preset_names());
    flags.option("-o,--output", "FILE", output_, cli::any_text(), "The GGUF file to write");
    flags.flag("--overwrite", overwrites_, "Replace it if it exists");
    cli::define_threads(flags, threads_);
    for (const char* name : {"--weights", "-o"}) flags.require(name);
  }

  ExitStatus run(const cli::CommandLine& /*command_line*/) override {
    cli::claim_output("--output", output_);
    check_writable(output_);
    const Model model = cli::open_model({common_.model});
    const Checkpoint& checkpoint = model.checkpoint();
    if (std::filesystem::is_regular_file(output_) && !overwrites_)
      throw Error(At(output_), "the file exists", "give another path, or --overwrite");
    require_floats(checkpoint, model.path());
    if (model.ollama()) check_ollama_layers(*model.ollama(), model.name());
    const Vocabulary vocabulary = open_vocabulary(model.path());
    const GgufExport gguf(checkpoint, vocabulary, read_generation_config(model.path(), vocabulary), *preset_);

    AtomicFile file(output_);
    ProgressBar bar;
    const Index total = gguf.bytes();
    Index written = 0;
    gguf.write({cpu::best_kernels(), threads_ > 0 ? threads_ : usable_cores(), system_heap()},
               [&](std::string_view bytes) {
                 file.write(bytes);
                 bar.show_transfer(output_, written += std::ssize(bytes), total);
               });
    file.commit();

    const Index parameters = checkpoint.parameters() + (checkpoint.mtp ? checkpoint.mtp->parameters() : 0);
    const double bits = 8 * static_cast<double>(total) / static_cast<double>(parameters);
    if (common_.json)
      write_json({{"path", output_}, {"weights", preset_->name}, {"bytes", total}, {"bits_a_weight", bits}});
    log::info("wrote {}: {}, {:.2f} bits a weight", output_, format_bytes(total), bits);
    return kDone;
  }

  cli::CommonFlags common_;
  const QuantPreset* preset_ = nullptr;
  std::string output_;
  bool overwrites_ = false;
  int threads_ = 0;
};

}  // namespace

std::unique_ptr<cli::Command> make_convert_command() { return std::make_unique<ConvertCommand>(); }

}  // namespace tarn
