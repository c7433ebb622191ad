#include "operators/common/strided_loop.h"

namespace caffe2_lite {

StridedLoop::StridedLoop(ShapeView shape, const std::vector<Shape>& strides) : size_(NumElements(shape)) {
  for (size_t i = 0; i < shape.size() && size_ > 0; ++i) {
    if (shape[i] == 1) continue;
    Axis axis = {shape[i], {}};
    for (size_t operand = 0; operand < strides.size(); ++operand) axis.strides.at(operand) = strides[operand][i];
    if (!axes_.empty() && axes_.back().strides == Moved({}, axis.strides, axis.length)) {
      axes_.back() = {axes_.back().length * axis.length, axis.strides};
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({size_, {}});
}

int64_t StridedLoop::Seek(int64_t position, Cursor& cursor) const {
  cursor.offsets = {};
  if (position == 0) {  // Spares small loops the divisions.
    std::fill_n(cursor.index.begin(), axes_.size() - 1, 0);
    return 0;
  }
  int64_t rows = position / axes_.back().length;
  for (size_t i = axes_.size() - 1; i-- > 0;) {
    cursor.index[i] = rows % axes_[i].length;
    cursor.offsets = Moved(cursor.offsets, axes_[i].strides, cursor.index[i]);
    rows /= axes_[i].length;
  }
  return position % axes_.back().length;
}

}  // namespace caffe2_lite
