// The matrix product that every operator on 8-bit integers runs on.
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

// c[m, n] = a[m, k] * b[k, n], exactly but for wrapping to int32. The packed form is private to integer_product.cc.
struct IntegerProduct {
  // Both are multiples of kAlignment.
  int64_t PackedBytes() const;
  int64_t ScratchBytes() const;

  // The result does not depend on `m`, so constant weights are packed once for all shapes.
  void Pack(const ByteMatrix& b, std::byte* packed, int threads) const;

  void operator()(const ByteMatrix& a, const std::byte* packed, int32_t* c, std::byte* scratch, int threads) const;

  // How many of `threads` should each take whole products, out of `count`. If that is one, they should share each.
  int WorkersFor(int64_t count, int threads) const;

  bool tuned;
  int64_t m;
  int64_t n;
  int64_t k;
};

}  // namespace caffe2_lite
