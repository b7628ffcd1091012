#include "models/checkpoint/checkpoint.h"

#include "core/strings.h"
#include "ops/quant/panel.h"

namespace tarn {

bool is_delicate(std::string_view name) {
  return name.ends_with(kRouter) || name.ends_with(kDenseGate) || name.ends_with(kTaps);
}

std::optional<Index> layer_of(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '.');
  const std::optional<Index> layer = parts.size() > 2 && parts[0] == "blk" ? number_in<Index>(parts[1]) : std::nullopt;
  return layer >= 0 ? layer : std::nullopt;
}

Index Checkpoint::parameters() const {
  Index count = 0;
  for (const auto& [name, tensor] : tensors) count += tensor.rows * tensor.cols;
  return count;
}

StoredTensor Checkpoint::hold(std::vector<float> values) {
  const auto held = std::make_shared<const std::vector<float>>(std::move(values));
  storage.push_back(held);
  return {DType::kF32, std::ssize(*held), 1, std::as_bytes(std::span(*held)).data()};
}

void Checkpoint::change_vector(StoredTensor& vector, FunctionRef<float(float)> change) {
  require_sound(vector.cols == 1, "the width of a vector", vector.cols);
  std::vector<float> values = widen(vector);
  for (float& value : values) value = change(value);
  vector = hold(std::move(values));
}

std::vector<float> widen(const StoredTensor& tensor) {
  std::vector<float> values(tensor.rows * tensor.cols);
  std::vector<std::byte> scratch(tensor.row_bytes());
  for (Index i = 0; i < tensor.rows; ++i)
    cpu::decode_row(tensor.type, tensor.row(i, scratch.data()), tensor.cols, &values[i * tensor.cols]);
  return values;
}

}  // namespace tarn
