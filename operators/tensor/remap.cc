#include "operators/tensor/remap.h"

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/strided_copy.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {

Remap::Remap(const TensorInfo& input, const Shape& output, const std::vector<bool>& mapped, SourceFn source)
    : dtype_(input.dtype), gather_(SelectGather(input.dtype)) {
  const Shape strides = StridesOf(input.shape);
  const auto offsets_along = [&](int axis) {
    std::vector<int64_t> offsets(ByteSize(DType::kInt64, Shape{output[axis]}) / sizeof(int64_t));
    WorkMeter meter;
    for (int64_t i = 0; i < output[axis]; ++i) {
      meter.Add();
      const int64_t position = source(axis, i);
      offsets[i] = position == kOutside ? kOutside : position * strides[axis];
    }
    return offsets;
  };

  int axis = input.rank() - 1;
  while (!mapped[axis]) --axis;
  slice_length_ = NumElements(ShapeView(output).subspan(axis + 1));
  slice_offsets_ = offsets_along(axis);
  segments_ = Segments(slice_offsets_, slice_length_);
  while (axis-- > 0) {
    outer_.push_back({output[axis], strides[axis], mapped[axis] ? offsets_along(axis) : std::vector<int64_t>()});
    rows_ *= output[axis];
  }
}

std::vector<Remap::Segment> Remap::Segments(const std::vector<int64_t>& offsets, int64_t slice_length) {
  constexpr int64_t kShortestCopy = 8;  // Fewer slices are not worth a call of their own.
  using enum Segment::Kind;
  std::vector<Segment> segments;
  WorkMeter meter;
  for (int64_t begin = 0, count = 0; begin < std::ssize(offsets); begin += count) {
    meter.Add(count);
    const bool outside = offsets[begin] == kOutside;
    const int64_t step = outside ? 0 : slice_length;
    count = 1;
    while (begin + count < std::ssize(offsets) && offsets[begin + count] == offsets[begin] + count * step) ++count;

    const Segment::Kind kind = outside ? kFill : count >= kShortestCopy ? kCopy : kGather;
    if (kind == kGather && !segments.empty() && segments.back().kind == kGather) {
      segments.back().count += count;
    } else {
      segments.push_back({kind, begin, count});
    }
  }
  return segments;
}

void Remap::operator()(const void* from, const void* fill, void* to, int threads) const {
  const int64_t width = WidthOf(dtype_);
  const int64_t length = std::ssize(slice_offsets_) * slice_length_;
  ParallelForRanges(threads, rows_, CeilDiv(kElementsPerTask, length), [&](int64_t begin, int64_t end) {
    int64_t previous = kOutside;
    WorkMeter meter;
    for (int64_t row = begin; row < end; ++row) {
      meter.Add(length);
      void* const out = AddBytes(to, row * length * width);
      const int64_t offset = RowOffset(row);
      if (offset == kOutside) {
        FillElements(dtype_, fill, out, length);
      } else if (offset == previous) {
        CopyElements(dtype_, AddBytes(out, -length * width), out, length);
      } else {
        MakeRow(AddBytes(from, offset * width), fill, out);
      }
      previous = offset;
    }
  });
}

int64_t Remap::RowOffset(int64_t row) const {
  int64_t sum = 0;
  for (const OuterAxis& axis : outer_) {
    const int64_t position = row % axis.length;
    const int64_t offset = axis.offsets.empty() ? position * axis.stride : axis.offsets[position];
    if (offset == kOutside) return kOutside;
    sum += offset;
    row /= axis.length;
  }
  return sum;
}

void Remap::MakeRow(const void* from, const void* fill, void* to) const {
  const int64_t width = WidthOf(dtype_);
  for (const auto& [kind, begin, count] : segments_) {
    const int64_t* const offsets = &slice_offsets_[begin];
    void* const out = AddBytes(to, begin * slice_length_ * width);
    switch (kind) {
      case Segment::Kind::kFill: FillElements(dtype_, fill, out, count * slice_length_); break;
      case Segment::Kind::kCopy: gather_(from, offsets, 1, count * slice_length_, out); break;
      case Segment::Kind::kGather: gather_(from, offsets, count, slice_length_, out); break;
    }
  }
}

}  // namespace caffe2_lite
