// Writes one tensor of a GGUF as floats, twice: widened as the file has it, and widened after repacking.

#include <cstdio>

#include "models/io/gguf/gguf_file.h"
#include "ops/quant/panel.h"

int main(int argc, char** argv) try {
  using namespace tarn;
  if (argc != 3) return 2;
  const GgufFile file(argv[1]);
  TensorMap tensors;
  file.add_tensors_to(tensors);
  const StoredTensor& tensor = tensors.at(argv[2]);

  std::vector<float> values(2 * tensor.rows * tensor.cols);
  std::vector<std::byte> panels(cpu::packed_bytes(tensor.type, tensor.rows, tensor.cols));
  for (Index row = 0; row < tensor.rows; ++row)
    cpu::pack_row(tensor.type, tensor.row(row), tensor.cols, panels.data(), row);
  for (Index row = 0; row < tensor.rows; ++row) {
    cpu::decode_row(tensor.type, tensor.row(row), tensor.cols, &values[row * tensor.cols]);
    cpu::decode_packed_row(tensor.type, panels.data(), row, tensor.cols, &values[(tensor.rows + row) * tensor.cols]);
  }
  return std::fwrite(values.data(), sizeof(float), values.size(), stdout) == values.size() ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
