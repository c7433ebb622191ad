#include "operators/tensor/vector_interpolation.h"

#include <algorithm>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"
#include "operators/cpu/simd/resample.h"

namespace caffe2_lite {
namespace {

// Shorter slices, such as the colours of a pixel, would leave most of a vector empty. Their elements count as columns.
constexpr int64_t kShortestRow = 8;
// The elements of a band between two axes, which should fit the second-level cache several times over.
constexpr int64_t kBandElements = 1 << 13;
constexpr int64_t kLargestSlice = 1 << 17;
// BlendColumns is quickest on a multiple of this many.
constexpr int64_t kBlocksAtOnce = 4;

// One axis of blocks that are [length, inner].
class AxisBlend {
 public:
  AxisBlend(const AxisSplit& input, const FilterTaps& filter, bool by_columns)
      : input_(input),
        by_columns_(by_columns),
        output_length_(filter.output_length()),
        points_(output_length_ * (by_columns ? input.inner : 1)),
        window_(filter.window),
        stride_(RoundUp(points_, simd::kTapPadding)),
        positions_(ByteSize(DType::kInt64, Shape{window_, stride_}) / sizeof(int64_t)),
        weights_(positions_.size()) {
    const int64_t columns = points_ / output_length_;
    WorkMeter meter;
    for (int64_t i = 0; i < stride_; ++i, meter.Add(window_)) {
      // The padding repeats the last point, and so keeps a vector's positions close together.
      const int64_t point = std::min(i, points_ - 1);
      for (int64_t tap = 0, at = point / columns * window_; tap < window_; ++tap, ++at) {
        positions_[tap * stride_ + i] = static_cast<int32_t>(filter.positions[at] * columns + point % columns);
        weights_[tap * stride_ + i] = static_cast<float>(filter.weights[at]);
      }
    }
  }

  const AxisSplit& input() const { return input_; }
  bool by_columns() const { return by_columns_; }
  int64_t input_size() const { return input_.length * input_.inner; }
  int64_t output_size() const { return output_length_ * input_.inner; }
  simd::Taps taps() const { return {positions_.data(), weights_.data(), points_, window_, stride_}; }

  // Makes some points of so many blocks.
  void Make(const float* x, int64_t blocks, int64_t first, int64_t count, float* y) const {
    const simd::Taps some = taps().Some(first, count);
    if (by_columns_) return simd::BlendColumns(some, x, blocks, input_size(), y + first, points_);
    for (int64_t block = 0; block < blocks; ++block) {
      simd::BlendRows(some, simd::Rows<float>{x + block * input_size(), input_.inner, input_.inner},
                      y + block * output_size() + first * input_.inner);
    }
  }

  void operator()(const void* from, void* to, const RunContext& run) const {
    // Columns come in pieces whose taps stay in the first-level cache for all the blocks of a task.
    constexpr int64_t kTapsPerPiece = 2048;
    const int64_t work = window_ * output_size() / points_;
    const int64_t piece = std::min(points_, by_columns_ ? RoundUp(GrainFor(kTapsPerPiece, window_), simd::kTapPadding)
                                                        : GrainFor(kElementsPerTask, work));
    const int64_t blocks = RoundUp(GrainFor(kElementsPerTask, piece * work), by_columns_ ? kBlocksAtOnce : 1);
    const int64_t pieces = CeilDiv(points_, piece);
    ParallelForRanges(run.threads, CeilDiv(input_.outer, blocks) * pieces, 1, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t block = task / pieces * blocks;
        const int64_t first = task % pieces * piece;
        Make(static_cast<const float*>(from) + block * input_size(), std::min(blocks, input_.outer - block), first,
             std::min(piece, points_ - first), static_cast<float*>(to) + block * output_size());
      }
    });
  }

 private:
  AxisSplit input_;
  bool by_columns_;
  int64_t output_length_;
  int64_t points_;
  int64_t window_;
  int64_t stride_;
  std::vector<int32_t> positions_;
  std::vector<float> weights_;
};

// The tensor is [block, position along the outermost resized axis, slice]. The other axes lie within a slice.
// Bytes are read only where that axis leads.
template <class T>
class BandedBlend {
 public:
  BandedBlend(PrepareContext& ctx, AxisBlend lead, bool leads_first, std::vector<AxisBlend> others,
              int64_t largest_slice)
      : lead_(std::move(lead)), leads_first_(leads_first), others_(std::move(others)) {
    const simd::Taps taps = lead_.taps();
    // Neighbouring bands of an enlargement both need the slices between them, which must remain a small share.
    const int64_t fitting = GrainFor(kBandElements, largest_slice);
    const int64_t slices = ShrinksBilinearly() ? GrainFor(kBandElements, output_slice())
                           : leads_first       ? RoundUp(fitting, kBlocksAtOnce)
                                               : std::max(fitting, 2 * taps.per_point);
    const int64_t length = leads_first ? slices : slices * std::max<int64_t>(taps.points / lead_.input().length, 1);
    int64_t most_slices = 0;
    WorkMeter meter;
    for (int64_t first = 0; first < taps.points; first += length) {
      Band band = {first, std::min(length, taps.points - first), lead_.input().length, 0};
      for (int64_t tap = 0; tap < taps.per_point; ++tap, meter.Add(band.count)) {
        const auto [low, high] = std::ranges::minmax(std::span(taps.positions + tap * taps.stride + first, band.count));
        band.low = std::min<int64_t>(band.low, low);
        band.high = std::max<int64_t>(band.high, high + 1);
      }
      most_slices = std::max(most_slices, leads_first ? band.count : band.high - band.low);
      bands_.push_back(band);
    }
    bands_per_task_ = GrainFor(kElementsPerTask, most_slices * largest_slice * taps.per_point);
    buffer_size_ = ShrinksBilinearly() ? 0 : RoundUp(most_slices * largest_slice, simd::kTapPadding);
    buffers_ = ctx.ReserveScratch<float>(CheckedMul(2 * std::min<int64_t>(ctx.threads(), tasks()), buffer_size_));
  }

  void operator()(const void* from, void* to, const RunContext& run) const {
    const int64_t bands = std::ssize(bands_);
    const int64_t input_size = lead_.input().length * input_slice();
    const int64_t output_size = lead_.taps().points * output_slice();
    ParallelFor(run.threads, tasks(), [&](int64_t task, int worker) {
      float* const buffers = run.Scratch<float>(buffers_) + 2 * buffer_size_ * worker;
      const int64_t end = std::min((task + 1) * bands_per_task_, lead_.input().outer * bands);
      for (int64_t i = task * bands_per_task_; i < end; ++i) {
        MakeBand(bands_[i % bands], static_cast<const T*>(from) + i / bands * input_size, buffers,
                 static_cast<float*>(to) + i / bands * output_size);
      }
    });
  }

 private:
  // Positions in the output, and those in the input that they blend.
  struct Band {
    int64_t first;
    int64_t count;
    int64_t low;
    int64_t high;
  };

  int64_t tasks() const { return CeilDiv(lead_.input().outer * std::ssize(bands_), bands_per_task_); }
  int64_t input_slice() const { return others_.front().input().outer * others_.front().input_size(); }
  int64_t output_slice() const { return others_.back().input().outer * others_.back().output_size(); }

  // Then nothing lies between the two axes.
  bool ShrinksBilinearly() const {
    const simd::Taps across = others_[0].taps();
    return std::is_same_v<T, float> && leads_first_ && others_.size() == 1 && lead_.taps().per_point == 2 &&
           across.per_point == 2 && across.points == output_slice() && others_[0].by_columns() &&
           2 * output_slice() < input_slice();
  }

  void MakeBand(const Band& band, const T* x, float* buffers, float* y) const {
    const simd::Taps taps = lead_.taps().Some(band.first, band.count);
    y += band.first * output_slice();
    if constexpr (std::is_same_v<T, float>) {
      if (ShrinksBilinearly()) return simd::ShrinkBilinear(taps, others_[0].taps(), x, input_slice(), y);
    }
    const float* from = buffers;
    if (leads_first_) {
      simd::BlendRows(taps, simd::Rows<T>{x, input_slice(), input_slice()}, buffers);
    } else if constexpr (std::is_same_v<T, float>) {
      from = x + band.low * input_slice();
    }
    const int64_t slices = leads_first_ ? band.count : band.high - band.low;
    for (const AxisBlend& blend : others_) {
      float* const to = leads_first_ && &blend == &others_.back() ? y : buffers + (from == buffers ? buffer_size_ : 0);
      blend.Make(from, slices * blend.input().outer, 0, blend.taps().points, to);
      from = to;
    }
    if (!leads_first_) simd::BlendRows(taps, simd::Rows<float>{from, output_slice(), output_slice(), band.low}, y);
  }

  AxisBlend lead_;
  bool leads_first_;
  std::vector<AxisBlend> others_;  // Each of one slice.
  std::vector<Band> bands_;
  int64_t bands_per_task_;
  // Each worker has two buffers, between which the axes alternate.
  int64_t buffer_size_;
  size_t buffers_;
};

}  // namespace

ResizePass PrepareVectorInterpolation(PrepareContext& ctx, const TensorInfo& x, std::span<const AxisFilter> filters) {
  Shape shape = x.shape;
  const AxisFilter& lead = *std::ranges::min_element(filters, {}, &AxisFilter::axis);
  const AxisSplit split = SplitAtAxis(shape, lead.axis);
  if (split.length > std::numeric_limits<int32_t>::max() / kShortestRow) return {};
  const bool leads_first = &lead == &filters.front();
  const bool shrinks_bytes =
      x.dtype == DType::kUInt8 && leads_first && filters.size() > 1 && split.inner >= simd::kTapPadding;
  if (!ctx.tuned() || (x.dtype != DType::kFloat32 && !shrinks_bytes)) return {};
  if (filters.size() == 1) return AxisBlend(split, lead.taps, split.inner < kShortestRow);

  shape.erase(shape.begin(), shape.begin() + lead.axis + 1);
  int64_t largest_slice = split.inner;
  std::vector<AxisBlend> others;
  for (const AxisFilter& filter : filters) {
    if (&filter == &lead) continue;
    const int axis = filter.axis - lead.axis - 1;
    const AxisSplit within = SplitAtAxis(shape, axis);
    shape[axis] = filter.taps.output_length();
    largest_slice = std::max(largest_slice, NumElements(shape));
    if (largest_slice > kLargestSlice) return {};
    others.emplace_back(within, filter.taps, within.inner < kShortestRow);
  }
  AxisBlend outermost(split, lead.taps, /*by_columns=*/false);
  if (shrinks_bytes) return BandedBlend<uint8_t>(ctx, std::move(outermost), true, std::move(others), largest_slice);
  return BandedBlend<float>(ctx, std::move(outermost), leads_first, std::move(others), largest_slice);
}

}  // namespace caffe2_lite
