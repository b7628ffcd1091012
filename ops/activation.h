#pragma once

namespace tarn {

// A gated activation (GLU), general enough for SwiGLU, GeGLU and a sigmoid gate. With g as the gate and x as the up
// projection, it is
//
//   (gain g + bias) sigmoid(linear g + cubic g³) (x + offset)
//
// after g has been clamped to at most `limit`, and x to ±limit.
struct Activation {
  float linear = 1;
  float cubic = 0;
  float gain = 1;
  float bias = 0;
  float offset = 0;
  float limit = __builtin_inff();

  bool operator==(const Activation&) const = default;
};

inline constexpr Activation kSilu = {};
inline constexpr Activation kGelu = {.linear = 1.5957691216F, .cubic = 0.0713548163F};  // the tanh approximation
inline constexpr Activation kSigmoid = {.gain = 0, .bias = 1};
inline constexpr Activation kClampedSwiglu = {.linear = 1.702F, .offset = 1, .limit = 7};  // gpt-oss

}  // namespace tarn
