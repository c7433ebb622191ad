#include "operators/cpu/tuned/filter_matrices.h"

#include "operators/cpu/simd/window_products.h"

namespace caffe2_lite {

FilterMatrices::FilterMatrices(const Sizes& sizes, FunctionRef<void(int64_t, float*)> fill) : sizes_(sizes) {
  if (IsChannelwise() || simd::DotsPay(sizes.runs, sizes.run_length, sizes.cols)) {
    unpacked_ = Tensor(DType::kFloat32, {sizes.groups, sizes.depth(), sizes.cols});
  } else {
    packed_.emplace(sizes.groups, sizes.depth(), sizes.cols);
  }
  Tensor dense(DType::kFloat32, {sizes.depth(), sizes.cols});
  float* const matrix = dense.mutable_data<float>();
  for (int64_t group = 0; group < sizes.groups && dense.size() > 0; ++group) {
    fill(group, matrix);
    if (packed_) {
      packed_->Set(group, {matrix, sizes.depth(), sizes.cols, sizes.cols});
      continue;
    }
    float* const to = unpacked_.mutable_data<float>();
    for (int64_t i = 0; i < dense.size(); ++i) to[UnpackedIndex(group, i / sizes.cols, i % sizes.cols)] = matrix[i];
  }
}

int64_t FilterMatrices::UnpackedIndex(int64_t group, int64_t row, int64_t col) const {
  return IsChannelwise() ? row * sizes_.groups + group : (group * sizes_.cols + col) * sizes_.depth() + row;
}

float FilterMatrices::At(int64_t group, int64_t row, int64_t col) const {
  if (!packed_) return unpacked_.data<float>()[UnpackedIndex(group, row, col)];
  const simd::PackedColumn column = (*packed_)[group].Column(col);
  return *reinterpret_cast<const float*>(column.data + row * column.stride);
}

void FilterMatrices::Multiply(const simd::LeftMatrix& a, const Result& c, const simd::Epilogue& epilogue,
                              int threads) const {
  const int64_t width = sizes_.groups * sizes_.cols;
  simd::LeftMatrix rows = a;
  if (IsChannelwise()) {
    if (sizes_.depth() == 0) rows = {a.data, a.rows, 0, nullptr, {}};
    return simd::MultiplyChannelwise({rows, width, unpacked_.data<float>(), width, c.data, width, c.offsets, epilogue});
  }
  for (int64_t group = 0; group < sizes_.groups; ++group) {
    const int64_t col = group * sizes_.cols;
    rows.data = a.data + group * sizes_.run_length;
    if (packed_) {
      simd::Multiply({.a = rows,
                      .b = (*packed_)[group],
                      .c = c.data + col,
                      .c_stride = width,
                      .epilogue = epilogue.At(col, col),
                      .c_offsets = c.offsets},
                     threads);
    } else {
      simd::MultiplyByDots({rows, sizes_.run_length, unpacked_.data<float>() + col * sizes_.depth(), sizes_.cols,
                            c.data + col, width, c.offsets, epilogue.At(col, col)});
    }
  }
}

}  // namespace caffe2_lite
