#pragma once

#include <cstdint>

#include "caffe2_lite/dtype.h"

namespace caffe2_lite {

// Converts elements from one type to another. Integers wrap; floats round to nearest, ties to even; a float becomes an
// integer by truncation, saturating, with NaN as 0; anything but zero is true.
class Converter {
 public:
  using Loop = void (*)(const void* from, void* to, int64_t count);

  // Throws if there is no such conversion.
  Converter(DType from, DType to);

  // The buffers must not overlap.
  void operator()(const void* from, void* to, int64_t count, int threads) const;

 private:
  void ConvertBlock(const void* from, void* to, int64_t count) const;

  int64_t from_width_;
  int64_t to_width_;
  Loop load_;  // Null if the elements are in a hub type already.
  Loop store_;
};

}  // namespace caffe2_lite
