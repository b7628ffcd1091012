#pragma once

#include <random>
#include <vector>

#include "core/dtype.h"

// Inputs for checking a matmul, in the tests and when a GPU is opened.
namespace tarn {

// Random bits, the extreme codes among them, but with floating-point fields of a sane size.
std::vector<std::byte> random_blocks(std::mt19937& random, DType type, Index values);

// Whole numbers up to 127, with one that large in every block, times a power of two: quantizing them loses nothing,
// so the product can be held to the accuracy of floats.
std::vector<float> exact_activations(std::mt19937& random, Index count);

}  // namespace tarn
