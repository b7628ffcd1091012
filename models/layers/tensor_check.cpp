#include "models/layers/tensor_check.h"

#include <set>

#include "core/error.h"
#include "models/layers/description.h"

namespace tarn {
namespace {

class Checker final : public TensorSource {
 public:
  explicit Checker(const TensorMap& tensors) : tensors_(tensors) {}

  Matrix matrix(const std::string& name, Index rows, Index cols, InterleavedHalf half) override {
    return table(name, half.block_rows == 0 ? rows : 2 * rows, cols);
  }
  Matrix table(std::string_view name, Index rows, Index cols) override {
    const auto found = tensors_.find(name);
    if (found == tensors_.end())
      throw Error(fmt::format("the tensor {} is missing", name), "download or convert the model again");
    if (found->second.rows != rows || found->second.cols != cols) {
      throw Error(fmt::format("the tensor {} is {} x {}, but the model's sizes call for {} x {}", name,
                              found->second.rows, found->second.cols, rows, cols),
                  "download or convert the model again");
    }
    used_.emplace(name);
    return {};
  }
  std::vector<float> values(const std::string& name, Index rows, Index cols, InterleavedHalf half) override {
    matrix(name, rows, cols, half);
    return {};
  }
  std::vector<LoraWeights> loras(const std::string& /*name*/, InterleavedHalf /*half*/) override { return {}; }
  Floats upload(std::span<const float> /*values*/) override { return {}; }
  void prepare(Experts& /*experts*/) override {}

  bool has_used(const std::string& name) const { return used_.contains(name); }

 private:
  const TensorMap& tensors_;
  std::set<std::string> used_;
};

// The back ends need all of a layer's experts in one type.
bool differs_from_first_expert(const Checkpoint& checkpoint, const std::string& name) {
  const size_t at = name.find("experts.");
  if (at == std::string::npos || name.ends_with(".bias")) return false;
  const auto first = checkpoint.tensors.find(name.substr(0, at) + "experts.0." + name.substr(name.find("ffn_")));
  return first->second.type != checkpoint.tensors.at(name).type;
}

void refuse_unused_tensors(const Checkpoint& checkpoint, const Checker& checker) {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (checker.has_used(name) && !differs_from_first_expert(checkpoint, name)) continue;
    throw Error(fmt::format("the tensor {} is not supported in a {} model of {} layers", name,
                            checkpoint.config.architecture, checkpoint.config.num_layers()),
                "use a plain model of that family");
  }
}

}  // namespace

void check_tensors(const Checkpoint& checkpoint) {
  Checker checker(checkpoint.tensors);
  describe_weights(checkpoint, checker);
  refuse_unused_tensors(checkpoint, checker);
}

void check_mtp_tensors(const Checkpoint& mtp) {
  Checker checker(mtp.tensors);
  describe_mtp_weights(mtp, checker);
  refuse_unused_tensors(mtp, checker);
}

}  // namespace tarn
