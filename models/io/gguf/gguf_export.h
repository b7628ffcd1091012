#pragma once

#include "models/checkpoint/quant_preset.h"
#include "models/io/gguf/gguf_header.h"
#include "models/text/chat/generation_config.h"
#include "models/text/tokenizer/vocabulary.h"
#include "ops/cpu/context.h"

namespace tarn {

// A model as a GGUF file that other programs read too. The inverse of gguf_model.h.
class GgufExport {
 public:
  GgufExport(Checkpoint checkpoint, const Vocabulary& vocabulary, const GenerationConfig& generation_config,
             const QuantPreset& preset);

  Index bytes() const { return std::ssize(header_.bytes()) + header_.data_bytes(); }

  // In order, a few mebibytes at a time.
  void write(const cpu::Context& context, FunctionRef<void(std::string_view bytes)> sink) const;

 private:
  struct Entry {
    std::vector<StoredTensor> parts;
    DType type;
    Index interleaved_rows;
  };

  void add_tensor(const Checkpoint& source, const std::string& name, const std::string& name_in_file,
                  const QuantPreset& preset);

  Checkpoint checkpoint_;
  GgufHeader header_;
  std::vector<Entry> entries_;
};

}  // namespace tarn
