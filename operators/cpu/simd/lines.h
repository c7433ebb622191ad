#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

// Some lines along one axis of a tensor. Element i of line j of a group is at `group * group_stride + i * stride + j`.
// Whatever there is one of for each line is dense, in the order [group, j].
struct Lines {
  // The most that a kernel takes at once, so that it can keep their states on the stack.
  static constexpr int64_t kMaxCount = 1024;

  static Lines Rows(int64_t count, int64_t length) { return {count, length, length, 1, 1}; }

  int64_t count() const { return groups * width; }
  // Kernels lay their vectors along rows, and across any other lines.
  bool are_rows() const { return width == 1 && stride == 1; }

  int64_t groups;
  int64_t group_stride;
  int64_t length;
  int64_t stride;
  int64_t width;
};

}  // namespace caffe2_lite::simd
