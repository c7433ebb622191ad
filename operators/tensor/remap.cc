#include "operators/tensor/remap.h"

#include <algorithm>
#include <array>
#include <utility>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/grain.h"
#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"
#include "operators/cpu/simd/resample.h"

namespace caffe2_lite {
namespace {

// Fewer slices are not worth a call for each row.
constexpr int64_t kShortestSegment = 8;
// A batch of rows stays in the first-level cache while its segments are made.
constexpr int64_t kBatchRows = 128;
constexpr int64_t kBatchBytes = 1 << 13;

}  // namespace

// Rows, by their offsets in a source and in the output.
struct Remap::Batch {
  void Add(int64_t source, int64_t target) {
    from[count] = source;
    to[count++] = target;
  }

  int64_t count = 0;
  std::array<int64_t, kBatchRows> from;
  std::array<int64_t, kBatchRows> to;
};

Remap::Remap(const TensorInfo& input, const Shape& output, const std::vector<bool>& mapped, SourceFn source, bool tuned)
    : dtype_(input.dtype), tuned_(tuned), slices_(input.dtype, 1) {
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
  slices_ = RowCopier(dtype_, NumElements(ShapeView(output).subspan(axis + 1)));
  slice_offsets_ = offsets_along(axis);
  FindSegments();
  while (axis-- > 0) {
    rows_ *= output[axis];
    if (!mapped[axis] && !mapped[axis + 1]) {
      outer_.back().length *= output[axis];
    } else {
      outer_.push_back({output[axis], strides[axis], mapped[axis] ? offsets_along(axis) : std::vector<int64_t>()});
    }
  }
  if (outer_.empty()) outer_.push_back({1, 0, {}});
}

bool Remap::FindRepeats() {
  const std::vector<int64_t>& offsets = slice_offsets_;
  if (slices_.length() != 1 || offsets[0] != 0) return false;
  const int64_t times = std::ranges::find_if(offsets, [](int64_t offset) { return offset != 0; }) - offsets.begin();
  if (times == 1 || std::ssize(offsets) % times != 0) return false;
  WorkMeter meter;
  for (int64_t i = 0; i < std::ssize(offsets); ++i, meter.Add()) {
    if (offsets[i] != i / times) return false;
  }
  repeats_ = times;
  return true;
}

void Remap::FindSegments() {
  using enum Segment::Kind;
  const std::vector<int64_t>& offsets = slice_offsets_;
  if (FindRepeats()) {
    const int64_t piece = RoundUp(kElementsPerTask, repeats_);
    for (int64_t begin = 0; begin < std::ssize(offsets); begin += piece)
      segments_.push_back({kRepeat, begin, std::min(piece, std::ssize(offsets) - begin)});
    return;
  }
  const int64_t longest = GrainFor(kElementsPerTask, slices_.length());
  WorkMeter meter;
  for (int64_t begin = 0, count = 0; begin < std::ssize(offsets); begin += count) {
    meter.Add(count);
    const bool outside = offsets[begin] == kOutside;
    const int64_t step = outside ? 0 : slices_.length();
    const int64_t most = std::min(longest, std::ssize(offsets) - begin);
    count = 1;
    while (count < most && offsets[begin + count] == offsets[begin] + count * step) ++count;

    const bool is_run = count >= kShortestSegment || 2 * count > std::ssize(offsets);
    const Segment::Kind kind = outside ? kFill : is_run ? kCopy : kGather;
    if (kind == kGather && !segments_.empty() && segments_.back().kind == kGather && segments_.back().count < longest) {
      segments_.back().count += count;
    } else {
      segments_.push_back({kind, begin, count});
    }
  }
  // Copies go first, since the processor foresees their reads and writes, and the edges then find both in the cache.
  std::ranges::partition(segments_, [](const Segment& segment) { return segment.kind == kCopy; });
}

void Remap::operator()(const void* from, const void* fill, void* to, int threads) const {
  const int64_t length = row_length();
  if (length <= kElementsPerTask) {
    return ParallelForRanges(threads, rows_, kElementsPerTask / length,
                             [&](int64_t begin, int64_t end) { MakeRows(begin, end, from, fill, to); });
  }
  const int64_t segments = std::ssize(segments_);
  const int64_t grain = CeilDiv(kElementsPerTask, length / segments);
  ParallelForRanges(threads, rows_ * segments, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Segment segment = segments_[i % segments];
      Batch row;
      row.Add(OffsetAlong(outer_, i / segments), i / segments * length);
      if (row.from[0] == kOutside) segment.kind = Segment::Kind::kFill;
      MakeSegment(segment, row, from, fill, to);
    }
  });
}

int64_t Remap::OffsetAlong(std::span<const OuterAxis> axes, int64_t position) {
  int64_t sum = 0;
  for (const OuterAxis& axis : axes) {
    const int64_t offset = axis.OffsetOf(position % axis.length);
    if (offset == kOutside) return kOutside;
    sum += offset;
    position /= axis.length;
  }
  return sum;
}

void Remap::MakeRows(int64_t begin, int64_t end, const void* from, const void* fill, void* to) const {
  const int64_t length = row_length();
  const RowCopier whole_rows(dtype_, length);
  // Repeating elements is as quick as copying them, and then the output is written once and in order.
  const bool copies_repeated = repeats_ == 1;
  const int64_t batch_rows =
      copies_repeated ? std::min(kBatchRows, GrainFor(kBatchBytes, length * slices_.width())) : kBatchRows;
  // The rows of a plane differ only along the innermost of the outer axes.
  const int64_t plane_rows = outer_[0].length;
  const int64_t stride = outer_[0].stride;
  const int64_t* const offsets = outer_[0].offsets.empty() ? nullptr : outer_[0].offsets.data();
  const auto offset_of_plane = [&](int64_t plane) { return OffsetAlong(std::span(outer_).subspan(1), plane); };
  int64_t plane = begin / plane_rows;
  int64_t position = begin % plane_rows;
  int64_t base = offset_of_plane(plane);
  int64_t previous = kOutside;
  WorkMeter meter;
  for (int64_t row = begin; row < end; meter.Add(batch_rows * length)) {
    Batch fresh;
    Batch repeated;  // These are copied from the row before them.
    int64_t count = 0;
    for (const int64_t stop = std::min(end, row + batch_rows); row < stop; ++row, ++position) {
      if (position == plane_rows) [[unlikely]] {
        position = 0;
        base = offset_of_plane(++plane);
      }
      const int64_t along = offsets != nullptr ? offsets[position] : position * stride;
      if (base == kOutside || along == kOutside) [[unlikely]] {
        FillElements(dtype_, fill, AddBytes(to, row * length * slices_.width()), length);
        previous = kOutside;
      } else if (copies_repeated && std::exchange(previous, base + along) == base + along) {
        repeated.Add((row - 1) * length, row * length);
      } else {
        fresh.from[count] = base + along;
        fresh.to[count++] = row * length;
      }
    }
    fresh.count = count;
    for (const Segment& segment : segments_) MakeSegment(segment, fresh, from, fill, to);
    whole_rows.Move(to, repeated.from.data(), to, repeated.to.data(), repeated.count);
  }
}

void Remap::MakeSegment(const Segment& segment, const Batch& rows, const void* from, const void* fill, void* to) const {
  if (rows.count == 0) return;
  const int64_t* const offsets = &slice_offsets_[segment.begin];
  const int64_t length = segment.count * slices_.length();
  const auto in = [&](int64_t offset) { return AddBytes(from, offset * slices_.width()); };
  const auto out = [&](int64_t offset) {
    return AddBytes(to, (segment.begin * slices_.length() + offset) * slices_.width());
  };
  const auto in_each_row = [&](const RowCopier& copier, const void* source, const int64_t* sources, void* target) {
    copier.Move(source, sources, target, rows.to.data(), rows.count);
  };
  if (segment.kind == Segment::Kind::kCopy) {
    in_each_row(RowCopier(dtype_, length), in(offsets[0]), rows.from.data(), out(0));
  } else if (segment.kind == Segment::Kind::kRepeat && tuned_ && repeats_ == 2 && slices_.width() <= 4) {
    simd::DoubleColumns(slices_.width(), in(offsets[0]), rows.from.data(), out(0), rows.to.data(), rows.count,
                        segment.count / 2);
  } else if (segment.kind == Segment::Kind::kRepeat) {
    const RepeatFn repeat = SelectRepeat(dtype_);
    for (int64_t i = 0, count = segment.count / repeats_; i < rows.count; ++i)
      repeat(in(rows.from[i] + offsets[0]), count, repeats_, out(rows.to[i]));
  } else if (segment.kind == Segment::Kind::kGather && segment.count < kShortestSegment) {
    for (int64_t i = 0; i < segment.count; ++i)
      in_each_row(slices_, in(offsets[i]), rows.from.data(), out(i * slices_.length()));
  } else if (segment.kind == Segment::Kind::kGather) {
    for (int64_t i = 0; i < rows.count; ++i) slices_.Gather(in(rows.from[i]), offsets, out(rows.to[i]), segment.count);
  } else {
    // The first row's constants serve the others.
    static constexpr std::array<int64_t, kBatchRows> kZeros = {};
    FillElements(dtype_, fill, out(rows.to[0]), length);
    RowCopier(dtype_, length).Move(out(rows.to[0]), kZeros.data(), out(0), rows.to.data() + 1, rows.count - 1);
  }
}

}  // namespace caffe2_lite
