#pragma once

#include <cstdint>

#include "caffe2_lite/dtype.h"
#include "caffe2_lite/tensor.h"
#include "operators/common/small_float.h"

namespace caffe2_lite {

// Converts elements from one type to another. Integers wrap; floats round to nearest, ties to even; a float becomes an
// integer by truncation, saturating, with NaN as 0; anything but zero is true. As ONNX has it, a float
// becomes an integer of 4 or 2 bits by rounding and then wrapping. For strings, see number_text.h.
class Converter {
 public:
  using Loop = void (*)(const void* from, void* to, int64_t count, Float8Rounding rounding);

  // Throws if there is no such conversion.
  Converter(DType from, DType to, Float8Rounding rounding = {});

  // The buffers must not overlap.
  void operator()(const void* from, void* to, int64_t count, int threads) const;

 private:
  void ConvertBlock(const void* from, void* to, int64_t count) const;

  int64_t from_width_;
  int64_t to_width_;
  Float8Rounding rounding_;
  Loop load_;  // Null if the elements are in a hub type already.
  Loop store_;
};

// The same elements in another type, on one thread.
Tensor Converted(const Tensor& tensor, DType to);

}  // namespace caffe2_lite
