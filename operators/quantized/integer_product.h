// The product of two matrices of 8-bit integers that both arrive at run time. Constant weights go to integer_layers.cc.
#pragma once

#include <cstddef>
#include <cstdint>

namespace caffe2_lite {

// A dense row-major matrix of int8 or uint8, which stands for its elements less their zero points.
struct ByteMatrix {
  const uint8_t* data;
  bool is_signed;
  const uint8_t* zero_points;  // Of the elements' type. Null stands for zeros.
  bool zero_point_varies;      // There is one for each row of a left operand, or for each column of a right one.
};

// c[m, n] = a[m, k] * b[k, n], exactly but for wrapping to int32.
struct IntegerProduct {
  // A multiple of kAlignment.
  int64_t ScratchBytes() const;

  void operator()(const ByteMatrix& a, const ByteMatrix& b, int32_t* c, std::byte* scratch, int threads) const;

  // How many of `threads` should each take whole products, out of `count`. If that is one, they should share each.
  int WorkersFor(int64_t count, int threads) const;

  bool tuned;
  int64_t m;
  int64_t n;
  int64_t k;
};

}  // namespace caffe2_lite
