#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/operator/operator.h"
#include "operators/cpu/simd/integer_gemm.h"
#include "operators/nn/window.h"

namespace caffe2_lite {

// The windows over channels-last images of int8 or uint8, as the rows that the integer kernels read. They lie in the
// input if that will do, and otherwise in a copy that is unsigned, as wide as is asked, and padded so that all are
// alike.
class ByteWindows {
 public:
  struct Format {
    bool is_signed;        // Of the input.
    int64_t element_size;  // Of the rows.
    bool joins_taps;       // A run has all the taps along the last axis, and not just one. They must be adjacent.
    bool needs_slack;      // See ByteRows::kSlack.
  };

  ByteWindows(PrepareContext& ctx, const Window& window, int64_t batch, int64_t channels, Format format);
  // The rows of a matrix.
  ByteWindows(PrepareContext& ctx, int64_t rows, int64_t cols, Format format);

  // `padding` is unsigned.
  simd::ByteRows Read(const RunContext& run, const uint8_t* x, uint8_t padding) const;

 private:
  void CopyLine(const uint8_t* x, int64_t line, uint8_t padding, uint8_t* to) const;

  Format format_;
  Shape input_;
  Shape padded_;
  Shape margins_;  // The padding at the beginning of each axis.
  int64_t rows_;
  bool copies_;
  size_t scratch_;
  std::vector<int64_t> starts_;  // One for each output pixel. Empty if these are just the input's pixels.
  std::vector<int64_t> runs_;
};

}  // namespace caffe2_lite
