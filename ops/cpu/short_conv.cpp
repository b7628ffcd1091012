#include "ops/cpu/short_conv.h"

#include <algorithm>
#include <array>

// A few multiplications for each channel are nothing beside the layer's matmuls, so plain loops serve every
// instruction set.
namespace tarn::cpu {
namespace {

constexpr Index kShortConvTaskCols = 512;

// B * x of the token `back` places before `row`, for `count` channels from `first` on.
void gated_input(Tensor inputs, const ShortConv& conv, const Batch::Run& run, Index row, Index back, Index first,
                 Index count, float* out) {
  const auto [channels, kernel_size] = conv.shape;
  const Index in_run = row - run.first_row - back;
  if (in_run >= 0) {
    const float* b = inputs.row(row - back) + first;
    std::transform(b, b + count, b + 2 * channels, out, std::multiplies());
  } else if (run.first_position + in_run >= 0) {
    std::copy_n(run.state + conv.state_offset + (kernel_size - 1 + in_run) * channels + first, count, out);
  } else {
    std::fill_n(out, count, 0.0F);
  }
}

}  // namespace

void gated_short_conv(const Context& context, Tensor inputs, const ShortConv& conv, const Batch& batch, Tensor out) {
  const Index channels = conv.shape.channels;
  const Index earlier = conv.shape.kernel_size - 1;
  context.for_each_segment(batch.rows(), channels, kShortConvTaskCols, [&](Index row, Index first, Index count) {
    const Batch::Run& run = batch.run_of(row);
    const bool saves_state = row + 1 == run.first_row + run.rows;
    std::array<float, kShortConvTaskCols> gated;
    float* sums = out.row(row) + first;
    std::fill_n(sums, count, 0.0F);
    for (Index tap = 0; tap <= earlier; ++tap) {
      gated_input(inputs, conv, run, row, earlier - tap, first, count, gated.data());
      const float* weights = conv.weights.data() + tap * channels + first;
      for (Index i = 0; i < count; ++i) sums[i] += gated[i] * weights[i];
      if (saves_state && tap > 0)
        std::copy_n(gated.data(), count, run.next_state + conv.state_offset + (tap - 1) * channels + first);
    }
    std::transform(sums, sums + count, inputs.row(row) + channels + first, sums, std::multiplies());
  });
}

}  // namespace tarn::cpu
