// The last step of every operator that has a quantised output.
#pragma once

#include <cstdint>
#include <optional>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/converter.h"
#include "operators/quantized/granularity.h"

namespace caffe2_lite {

constexpr TypeSet kByteTypes = {DType::kInt8, DType::kUInt8};
constexpr TypeSet kScaleTypes = kHalfTypes | TypeSet{DType::kFloat32};

// Rounds scaled values of float or double, adds their zero points and saturates.
template <class T>
class Quantizer {
 public:
  // `saturate` matters only to the float8s.
  explicit Quantizer(DType to, bool saturate = true);

  // Writes the first `count` results to `y`, from `position` on. Overwrites `values`.
  void operator()(Chunk<T>& values, const Chunk<T>& zero_points, int64_t count, void* y, int64_t position) const;

  struct Limits {
    T low;
    T high;
  };

 private:
  std::optional<Limits> limits_;  // Absent for the floats.
  int64_t width_;
  Converter store_;
};

// Quantises a matrix of sums of products. Each is multiplied by the scales of its row and its column, and divided by
// the output's.
class Requantizer {
 public:
  // One for each row or column, or one for all.
  struct Scales {
    const float* values;
    bool varies;
  };
  struct Parameters {
    Scales rows;
    Scales columns;
    float scale;
    float zero_point;
  };

  // `sums` is int32 or float32.
  Requantizer(DType sums, DType to, int64_t rows, int64_t columns);

  void operator()(const void* sums, const Parameters& parameters, void* y, int threads) const;

 private:
  Converter load_;
  Quantizer<float> quantize_;
  int64_t size_;
  Granularity by_row_;
  Granularity by_column_;
};

}  // namespace caffe2_lite
