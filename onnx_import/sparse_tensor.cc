#include "onnx_import/sparse_tensor.h"

#include <algorithm>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"

namespace caffe2_lite {
namespace {

std::vector<int64_t> FlatPositions(const Shape& shape, const Tensor& indices, int64_t count) {
  const Shape extents = indices.rank() == 1 ? Shape{NumElements(shape)} : shape;
  const Shape flat_shape = {count};
  const Shape rows_shape = {count, std::ssize(shape)};
  C2L_CHECK(indices.shape() == flat_shape || indices.shape() == rows_shape, "the sparse indices have shape ",
            indices.shape(), " but must have ", flat_shape, " or ", rows_shape);
  const std::vector<int64_t> coordinates = ToInt64s(indices);
  std::vector<int64_t> positions(count);
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const int64_t extent = extents[i % extents.size()];
    C2L_CHECK(coordinates[i] >= 0 && coordinates[i] < extent, "the sparse index ", coordinates[i],
              " is out of range for shape ", shape);
    int64_t& position = positions[i / extents.size()];
    position = position * extent + coordinates[i];
  }
  return positions;
}

void CheckDistinct(std::vector<int64_t> positions) {
  std::ranges::sort(positions);
  const auto repeat = std::ranges::adjacent_find(positions);
  C2L_CHECK(repeat == positions.end(), "two sparse values have the flat position ", *repeat);
}

}  // namespace

Tensor Densify(const Shape& shape, const Tensor& indices, const Tensor& values) {
  C2L_CHECK(values.rank() == 1, "the sparse values have shape ", values.shape(), " but must be 1-D");
  Tensor dense(values.dtype(), shape);
  const std::vector<int64_t> positions = FlatPositions(shape, indices, values.size());
  CheckDistinct(positions);
  const size_t width = DTypeSize(values.dtype());
  const auto* const from = static_cast<const std::byte*>(values.raw_data());
  auto* const to = static_cast<std::byte*>(dense.mutable_raw_data());
  for (size_t i = 0; i < positions.size(); ++i) {
    CopyElements(values.dtype(), from + i * width, to + positions[i] * width, 1);
  }
  return dense;
}

}  // namespace caffe2_lite
