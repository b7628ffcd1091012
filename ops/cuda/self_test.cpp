#include "ops/cuda/self_test.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <set>
#include <tuple>

#include "core/error.h"
#include "core/log.h"
#include "core/units.h"
#include "ops/cpu/cpu_backend.h"
#include "ops/cuda/scratch.h"
#include "ops/quant/panel.h"
#include "ops/quant/random_inputs.h"

namespace tarn::cuda {
namespace {

using Values = std::vector<float>;

// With a variance of 1.
Values uniform_values(std::mt19937& random, Index count) {
  Values values(count);
  for (float& value : values) value = static_cast<float>(static_cast<std::int32_t>(random())) * (1.732F / 0x1p31F);
  return values;
}

// A back end with memory of its own.
class Subject {
 public:
  Subject(const BackendFactory& factory, const std::shared_ptr<Device>& device)
      : memory_(choose_allocator("arena", device), {.weights_bytes = kMiB}), ops_(factory.make_backend(memory_, {})) {}

  Backend& ops() const { return *ops_; }

  Linear upload(const StoredTensor& weights) const { return {ops_->upload_matrix(weights, weights.type), {}}; }

  Floats upload(std::span<const float> values, Index cols) const {
    Floats tensor = ops_->temporary(std::ssize(values) / cols, cols);
    memory_.device().write(std::as_bytes(values), tensor.data());
    return tensor;
  }

  // Not Backend::read_back, since pinning memory takes longer than this copy.
  Values download(const Floats& tensor) const {
    Values values(tensor.size());
    memory_.device().read(tensor.data(), std::as_writable_bytes(std::span(values)));
    return values;
  }

  Buffer<std::byte> cache_blocks(Index count, Index bytes) { return {memory_.cache(), count, bytes}; }

 private:
  Memory memory_;
  std::unique_ptr<Backend> ops_;
};

// Two tokens, each of which goes to two of three experts.
struct ExpertsInput {
  static constexpr Index kExperts = 3;

  ExpertsInput(std::mt19937& random, DType weight_type)
      : type(weight_type),
        width(round_up(32, layout_of(type).values)),
        weights(random_blocks(random, type, (width + 3 * kExperts) * width)),
        x(exact_activations(random, 2 * width)) {}

  Values run(const Subject& subject) const {
    // The matrices overlap, so that there is less to generate.
    const std::byte* first_row = weights.data();
    const auto next = [&] { return subject.upload({type, width, width, first_row += bytes_of(type, width)}); };
    Experts experts = {.all = {}, .top_k = 2};
    for (Index i = 0; i < kExperts; ++i) experts.all.push_back({next(), next(), next()});
    subject.ops().prepare(experts);
    const Floats sum = subject.ops().zeros(2, width);
    const Floats logits = subject.upload(Values{1, 0, 1.5F, -1, 1, 0.5F}, kExperts);
    subject.ops().fused_moe(subject.upload(x, width), logits, experts, kSilu, sum);
    return subject.download(sum);
  }

  DType type;
  Index width;
  std::vector<std::byte> weights;
  Values x;
};

// One sequence: a prefill step, whose splits run one after another, and a decode step, whose splits run in parallel.
struct AttentionInput {
  static constexpr Index kHeads = 3;  // so a tile of queries ends within a token
  static constexpr Index kPrefillTokens = kBlockTokens + 8;
  static constexpr Index kWindow = 24;  // so both blocks weigh much in the last tokens
  static_assert(kPrefillTokens > kMaxSplitRows);

  AttentionInput(std::mt19937& random, const LayerLayout& layer)
      : head_dim(std::max<Index>(layer.head_dim, 32)),  // as a smaller head is padded; it would be too small a sample
        is_sliding(layer.is_sliding),
        qkv(uniform_values(random, (kPrefillTokens + 1) * (kHeads + 2) * head_dim)) {
    for (double frequency = 1; rope.rotary_dim() + 2 <= head_dim; frequency *= 0.8)
      rope.frequencies.push_back(frequency);
  }

  std::array<Values, 2> run(Subject& subject, DType key_type, DType value_type) const {
    Backend& ops = subject.ops();
    const KvLayout kv = {key_type, value_type, 1, 1, head_dim, is_sliding ? 1 : 0, kWindow};
    const Buffer<std::byte> cache = subject.cache_blocks(2, kv.of(0).bytes());
    const std::array blocks = {cache.row(0), cache.row(1)};
    const auto filled = [&](float value) { return subject.upload(Values(head_dim, value), head_dim); };
    const KeyTransform transform = {filled(0), filled(2), filled(0.5F)};
    const Floats sinks = subject.upload(Values{-1, 0, 1}, kHeads);
    const Floats input = subject.upload(qkv, (kHeads + 2) * head_dim);

    const auto step = [&](Index first, Index rows) {
      Batch batch = {kv, std::vector<Token>(rows), std::vector<Index>(rows), {}, {}};
      std::iota(batch.positions.begin(), batch.positions.end(), first);
      batch.runs.push_back({0, rows, first, blocks.data(), blocks.data()});
      const Floats cos_sin = ops.temporary(rows, rope.rotary_dim());
      const Floats queries = ops.temporary(rows, kHeads * head_dim);
      const Floats out = subject.upload(Values(queries.size(), NAN), kHeads * head_dim);  // not an earlier result
      ops.step(batch, [&](Index /*rows*/) {
        ops.rope_table(batch, rope, cos_sin);
        ops.rope_and_cache_kv(Tensor(input).row_range(first, rows), {{}, {}, {}, cos_sin, transform}, batch, 0,
                              queries);
        ops.attention(queries, sinks, batch, 0, out);
      });
      return subject.download(out);
    };
    return {step(0, kPrefillTokens), step(kPrefillTokens, 1)};
  }

  Index head_dim;
  bool is_sliding;
  Values qkv;
  Rope rope;
};

// The relative error that tests/cuda allows attention over a KV cache of this type, on average over the rows. f32 gets
// f16's, to leave room for a GPU's own exp and sin.
double attention_error(DType type) { return type == DType::kQ4_0 ? 0.25 : type == DType::kQ8_0 ? 0.02 : 6e-4; }

double l2_norm(std::span<const float> values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

class SelfTest {
 public:
  SelfTest(const BackendFactory& factory, const std::shared_ptr<Device>& gpu)
      : gpu_name_(gpu->name()),
        gpu_(factory, gpu),
        cpu_(*cpu::make_backend_factory(factory.host_kernels(), 1), host_device()) {}

  // A step of each size has a kernel of its own. The columns are enough for a sum in two parts.
  void check_matmuls(DType type) {
    constexpr Index kRows = 16;
    const Index cols = round_up(256 + 32, layout_of(type).values);
    std::mt19937 random(1);
    const std::vector<std::byte> bytes = random_blocks(random, type, kRows * cols);
    const StoredTensor weights = {type, kRows, cols, bytes.data()};
    Values widened(kRows * cols);
    cpu::decode_row(type, bytes.data(), kRows * cols, widened.data());
    const double largest = std::abs(std::ranges::max(widened, {}, [](float weight) { return std::abs(weight); }));
    const Linear on_gpu = gpu_.upload(weights);
    const Linear on_cpu = cpu_.upload(weights);
    for (const Index tokens : {Index{1}, Index{4}, kMaxGemvTokens + 1}) {
      const Values x = exact_activations(random, tokens * cols);
      const Values got = gpu_.download(gpu_.ops().linear(gpu_.upload(x, cols), {&on_gpu}));
      const Values expected = cpu_.download(cpu_.ops().linear(cpu_.upload(x, cols), {&on_cpu}));
      // The tests hold each back end to 1e-6 of the most that a sum could be.
      const auto bound = [&](Index token) {
        double most = 0;
        for (const float value : std::span(x).subspan(token * cols, cols)) most += largest * std::abs(value);
        return 2e-6 * most * std::sqrt(kRows);
      };
      compare(fmt::format("{} matmul of a {}-token step", layout_of(type).name, tokens), got, expected, kRows, bound);
    }
  }

  // The hidden values are rounded to 8 bits, and the back ends may round a few of them in different directions.
  void check_experts(DType type) {
    std::mt19937 random(2);
    const ExpertsInput input(random, type);
    compare_relatively(fmt::format("{} matmul of experts", layout_of(type).name), input.run(gpu_), input.run(cpu_),
                       input.width, 0.02);
  }

  // The back ends quantize a KV cache in different ways, so the CPU's is not quantized at all.
  void check_attention(const LayerLayout& layer) {
    std::mt19937 random(3);
    const AttentionInput input(random, layer);
    const std::array<Values, 2> got = input.run(gpu_, layer.key_type, layer.value_type);
    const std::array<Values, 2> expected = input.run(cpu_, DType::kF32, DType::kF32);
    // Twice, since single rows scatter about the average.
    const double bound = 2 * std::max(attention_error(layer.key_type), attention_error(layer.value_type));
    for (const size_t step : {0, 1}) {
      const std::string kernel =
          fmt::format("{} attention ({} keys, {} values, heads of {})", step == 0 ? "prefill" : "decode",
                      layout_of(layer.key_type).name, layout_of(layer.value_type).name, layer.head_dim);
      compare_relatively(kernel, got[step], expected[step], AttentionInput::kHeads * input.head_dim, bound);
    }
  }

  double worst_share() const { return worst_share_; }

 private:
  // `bound_of` gives the most that a row's Euclidean distance may be. Row by row, a fault in one is not averaged away.
  void compare(std::string_view kernel, const Values& got, const Values& expected, Index cols,
               FunctionRef<double(Index row)> bound_of) {
    Values errors(got.size());
    std::ranges::transform(got, expected, errors.begin(), std::minus());
    for (Index row = 0; row < std::ssize(errors) / cols; ++row) {
      const double share = l2_norm(std::span(errors).subspan(row * cols, cols)) / bound_of(row);
      if (!(share <= 1)) refuse(kernel, share);
      worst_share_ = std::max(worst_share_, share);
    }
  }

  void compare_relatively(std::string_view kernel, const Values& got, const Values& expected, Index cols,
                          double bound) {
    compare(kernel, got, expected, cols,
            [&](Index row) { return bound * l2_norm(std::span(expected).subspan(row * cols, cols)); });
  }

  [[noreturn]] void refuse(std::string_view kernel, double share) const {
    const std::string fault =
        std::isnan(share) ? "gives NaN" : fmt::format("is off by {:.3g} times the tolerance", share);
    throw Error(fmt::format("the CUDA device {} does not agree with the CPU: its {} {}", gpu_name_, kernel, fault),
                "choose the device cpu, and run tools/gpu-check from tarn's source to find the fault",
                ErrorCode::kDevice);
  }

  std::string gpu_name_;
  Subject gpu_;
  Subject cpu_;
  double worst_share_ = 0;
};

}  // namespace

void self_test(const BackendFactory& factory, const std::shared_ptr<Device>& gpu, const KernelUse& use) {
  const Stopwatch stopwatch;
  SelfTest test(factory, gpu);
  for (const DType type : use.weight_types) test.check_matmuls(type);
  for (const DType type : use.expert_types) test.check_experts(type);
  std::set<std::tuple<DType, DType, Index, bool>> checked;
  for (const LayerLayout& layer : use.attention_layers) {
    if (checked.emplace(layer.key_type, layer.value_type, layer.head_dim, layer.is_sliding).second)
      test.check_attention(layer);
  }
  log::debug("the GPU passed its self-test in {:.1f} ms, within {:.0f}% of the tolerance", 1000 * stopwatch.seconds(),
             100 * test.worst_share());
}

}  // namespace tarn::cuda
