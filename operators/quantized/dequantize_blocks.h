// The arguments of the operators that unpack block-quantised weights.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

// DequantizeBlocks(B, scales, zero_points?, blocks?) gives [..., columns] in the scales' type.
//
// B is uint8 [..., bytes of a row], and unsigned values fill each byte from its low bits. A row has a scale for each
// `block_size` columns. Its zero points are floats, or are packed as the values are, with each row padded to a byte,
// and are otherwise 2^(bits-1). The shapes of those two do not matter. `blocks` gives each column another block.
struct BlockQuantizationArgs {
  enum Input : uint8_t { kBytes, kScales, kZeroPoints, kBlocks };

  explicit BlockQuantizationArgs(const Args& args);

  int64_t ColumnsFor(int64_t row_bytes) const;

  int64_t bits;
  int64_t block_size;
  std::optional<int64_t> columns;  // By default, all that a row holds.
};

// DequantizeBnb4(B, scales) gives [rows, columns] in the scales' type, from bitsandbytes' format: the matrix is
// flattened, a byte has two codes with the first in its high half, and `block_size` codes share a scale.
struct Bnb4Args {
  explicit Bnb4Args(const Args& args);

  std::span<const float, 16> codebook() const;

  int64_t rows;
  int64_t columns;
  int64_t block_size;
  bool normal_float;  // The codebook is NF4, and otherwise FP4.
};

}  // namespace caffe2_lite
