// Winograd's products for a few tiles, which cannot pay for reading kernels that were transformed beforehand and are
// four times as large. Here the kernels stay as they are, and are transformed in registers.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/winograd.h"

namespace caffe2_lite::simd::winograd {

// The tiles that are multiplied together.
constexpr int64_t kGroupTiles = 4;
// The floats of such a group's points for one block of channels: [point, tile, channel].
constexpr int64_t kGroupFloats = kPoints * kGroupTiles * kChannelBlock;

struct RawProduct {
  const float* points;  // [group, block of inputs, kGroupFloats]
  int64_t groups;
  int64_t inputs;
  const float* kernels;  // For one block of outputs: [input, tap, output]. The next block's follow.
  float* products;       // [group, kGroupFloats]
};

void Multiply(const RawProduct& product);

// Whether the instruction set has the registers to keep six points of a group's sums in them.
bool MultipliesWholeRows();

}  // namespace caffe2_lite::simd::winograd
