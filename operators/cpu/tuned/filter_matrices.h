#pragma once

#include <cstdint>
#include <optional>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/tensor.h"
#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite {

// A float32 matrix [run * element, column] for each group of a convolution, in the form that multiplies fastest: packed
// for the GEMM, or as one of window_products.h takes it.
class FilterMatrices {
 public:
  struct Sizes {
    int64_t depth() const { return runs * run_length; }

    int64_t groups;
    int64_t runs;
    int64_t run_length;
    int64_t cols;
  };

  // `fill` writes a group's matrix in row-major order.
  FilterMatrices(const Sizes& sizes, FunctionRef<void(int64_t group, float* matrix)> fill);

  // For Precision::kFast. See simd::PackedMatrices::WithInt16.
  void AddInt16(int threads) {
    if (packed_) packed_ = packed_->WithInt16(threads);
  }

  float At(int64_t group, int64_t row, int64_t col) const;

  // Where the rows of the result begin: at `data` plus their offsets or, without those, one after another.
  struct Result {
    float* data;
    const int64_t* offsets = nullptr;
  };
  // In each run of `a`, and in each row of the result, the groups follow each other. The epilogue may only add and
  // clip.
  void Multiply(const simd::LeftMatrix& a, const Result& c, const simd::Epilogue& epilogue, int threads = 1) const;

 private:
  bool IsChannelwise() const { return sizes_.depth() == 0 || (sizes_.run_length == 1 && sizes_.cols == 1); }
  int64_t UnpackedIndex(int64_t group, int64_t row, int64_t col) const;

  Sizes sizes_;
  std::optional<simd::PackedMatrices> packed_;
  Tensor unpacked_;
};

}  // namespace caffe2_lite
