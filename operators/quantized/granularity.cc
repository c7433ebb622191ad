#include "operators/quantized/granularity.h"

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

Granularity::Granularity(ShapeView tensor, ShapeView parameters, int64_t axis, int64_t block_size) {
  if (NumElements(parameters) == 1 && (block_size == 0 || parameters.size() != tensor.size() || tensor.empty())) return;
  const AxisSplit split = SplitAtAxis(tensor, axis);
  Shape needed = {split.length};
  if (block_size > 0) {
    const int64_t blocks = CeilDiv(split.length, block_size);
    needed.assign(tensor.begin(), tensor.end());
    needed[NormalizeAxis(axis, std::ssize(tensor))] = blocks;
    block_ = std::min(block_size, split.length);
    outer_step_ = blocks * split.inner;
  }
  C2L_CHECK(std::ranges::equal(parameters, needed), "the scale has shape ", parameters, " but axis=", axis,
            block_size > 0 ? StrCat(" and block_size=", block_size) : "", " of ", tensor, " need ", needed);

  if (block_size == 0 && split.inner == 1) {  // Seen this way, the runs are rows and not single elements.
    inner_ = split.length;
    inner_step_ = 1;
    return;
  }
  length_ = split.length;
  inner_ = split.inner;
  block_step_ = block_size > 0 ? inner_ : 1;
  inner_step_ = block_size > 0 && inner_ > 1 ? 1 : 0;
}

Granularity::Run Granularity::RunAt(int64_t position) const {
  const int64_t i = position % inner_;
  const int64_t l = position / inner_ % length_;
  const int64_t o = position / inner_ / length_;
  const int64_t lines = inner_step_ == 0 ? std::min(block_ - l % block_, length_ - l) : 1;
  return {o * outer_step_ + l / block_ * block_step_ + i * inner_step_, inner_step_, lines * inner_ - i};
}

}  // namespace caffe2_lite
