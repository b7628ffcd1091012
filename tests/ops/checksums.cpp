#include <doctest/doctest.h>
#include <spdlog/fmt/fmt.h>

#include "core/hash/checksum.h"
#include "ops/cpu/isa.h"
#include "tests/ops/oracles.h"

// Prints a checksum of each operation's results, for .ci/arm64 to compare between architectures.
namespace tarn::test {
namespace {

// Unlike random_floats(), this owes nothing to the C library's mathematics, which may differ.
std::vector<float> portable_floats(std::mt19937& random, Index count, float largest = 2) {
  std::vector<float> values(count);
  for (float& value : values) value = (static_cast<float>(random()) * 0x1p-31F - 1) * largest;
  return values;
}

void print_checksum(std::string_view operation, std::string_view types, const std::vector<float>& values) {
  fmt::print("checksum {:016x} {} {}\n", Checksum().add_all(std::span(values)).value(), operation, types);
}

void print_weight_checksums(std::mt19937& random, Backend& ops, DType type) {
  constexpr Index kRows = 70;
  constexpr Index kCols = 768;
  const std::string_view name = layout_of(type).name;
  const std::vector<std::byte> bytes = random_blocks(random, type, kRows * kCols);
  const auto upload = [&](DType as) { return Linear{ops.upload_matrix({type, kRows, kCols, bytes.data()}, as), {}}; };
  const Linear layer = upload(type);
  std::vector<float> input = portable_floats(random, 23 * kCols);
  const Tensor x = view(input, kCols);
  print_checksum("decode", name, copy_of(ops.linear(x.row_range(0, 1), {&layer})));
  print_checksum("small batch", name, copy_of(ops.linear(x.row_range(0, 5), {&layer})));
  print_checksum("prefill", name, copy_of(ops.linear(x, {&layer})));
  print_checksum("gated", name, copy_of(ops.fused_gate_up(x, layer, layer, kGelu)));
  if (!is_quantized(type)) {
    const Linear q8 = upload(DType::kQ8_0);
    const Linear q4 = upload(DType::kQ4_0);
    print_checksum("quantized", name, copy_of(ops.linear(x, {&q8, &q4})));
  }
  std::vector<float> rows(2 * kCols);
  ops.embed(layer.weights, 1, {{}, {3, kRows - 1}, {}, {}, {}}, view(rows, kCols));
  print_checksum("embed", name, rows);
}

void print_attention_checksum(std::mt19937& random, const Target& target, CacheTypes types) {
  std::mt19937 replaced;
  AttentionProblem problem(replaced, {types.key, types.value, 2, 2, 80}, 4, 600);
  problem.qkv = portable_floats(random, std::ssize(problem.qkv));
  for (double frequency = 1; double& each : problem.frequencies) each = frequency *= 0.8;
  print_checksum("attention", fmt::format("{}/{}", layout_of(types.key).name, layout_of(types.value).name),
                 problem.attend(target, 7, 592));
}

void print_delta_net_checksum(std::mt19937& random, Backend& ops) {
  const DeltaShape s = {2, 4, 20, 32, 4};
  const auto vector = [&](Index count) { return ops.upload_vector(portable_floats(random, count, 0.5F)); };
  const DeltaRule net = {s, vector(s.conv_kernel_size * s.channels()), vector(s.num_value_heads),
                         vector(s.num_value_heads)};
  std::vector<float> inputs = portable_floats(random, 6 * s.input_cols());
  std::vector<float> state(s.state_floats());
  std::vector<float> out(6 * s.value_cols());
  const Batch batch = {
      {}, std::vector<Token>(6), {0, 1, 2, 3, 4, 5}, {{0, 6, 0, nullptr, nullptr, nullptr, state.data()}}, {}};
  ops.gated_delta_rule(view(inputs, s.input_cols()), net, batch, view(out, s.value_cols()));
  print_checksum("delta_net", "f32", out);
}

void print_row_checksums(std::mt19937& random, const cpu::Kernels& kernels) {
  constexpr Index kSize = 1002;
  const std::vector<float> x = portable_floats(random, kSize, 100);
  std::vector<float> y = portable_floats(random, kSize);
  kernels.rms_norm(x.data(), y.data(), 1e-5F, kSize, y.data());
  print_checksum("rms_norm", "f32", y);
  kernels.add(x.data(), 0.3F, kSize, y.data());
  print_checksum("add", "f32", y);
  for (const Activation activation : {kSilu, kGelu, kSigmoid, kClampedSwiglu}) {
    kernels.act_and_mul(activation, x.data(), y.data(), kSize, y.data());
    print_checksum("gate", "f32", y);
  }
  kernels.soft_cap(30, kSize, y.data());
  print_checksum("soft_cap", "f32", y);
  const float top = kernels.max(x.data(), kSize);
  print_checksum("softmax", "f32", {top, kernels.exp_sum(x.data(), kSize, top, 0.7F, -1)});
}

}  // namespace

TEST_CASE("checksums" * doctest::skip()) {
  fmt::print("isa {}\n", cpu::best_kernels().isa);
  std::mt19937 random(1);
  Rig rig(cpu::best_kernels(), 1);
  for (size_t type = 0; type < kBlockLayouts.size(); ++type) {
    print_weight_checksums(random, *rig.backend, static_cast<DType>(type));
  }
  for (const CacheTypes types : kCacheTypes) print_attention_checksum(random, rig.target(), types);
  print_delta_net_checksum(random, *rig.backend);
  print_row_checksums(random, cpu::best_kernels());
}

}  // namespace tarn::test
