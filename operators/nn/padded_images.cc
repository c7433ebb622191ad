#include "operators/nn/padded_images.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {

void Spread(std::vector<int64_t>& offsets, int64_t count, int64_t step) {
  std::vector<int64_t> spread(offsets.size() * count);
  auto next = spread.begin();
  for (const int64_t offset : offsets) {
    for (int64_t i = 0; i < count; ++i) *next++ = offset + i * step;
  }
  offsets = std::move(spread);
}

PaddedImages::PaddedImages(int64_t batch, std::span<const WindowAxis> axes, int64_t channels)
    : batch_(batch),
      axes_(axes.begin(), axes.end()),
      channels_(channels),
      has_padding_(
          std::ranges::any_of(axes, [](const WindowAxis& axis) { return axis.pad_begin + axis.pad_end > 0; })) {
  Shape dims = {batch};
  for (const WindowAxis& axis : axes) dims.push_back(axis.pad_begin + axis.input + axis.pad_end);
  if (has_padding_) ByteSize(DType::kFloat32, {{NumElements(dims), std::max<int64_t>(channels, 1)}});
  strides_ = StridesOf(dims);
  if (!has_padding_) {
    Append(batch * strides_[0], 0);
    return;
  }
  for (int64_t image = 0; image < batch; ++image) AddStretches(0, image);
}

// `source` is the row-major position in the axes before this one.
void PaddedImages::AddStretches(size_t axis, int64_t source) {
  const WindowAxis& along = axes_[axis];
  Append(along.pad_begin * strides_[axis + 1], Stretch::kPadding);
  if (axis + 1 == axes_.size()) {
    Append(along.input, source * along.input);
  } else {
    for (int64_t at = 0; at < along.input; ++at) AddStretches(axis + 1, source * along.input + at);
  }
  Append(along.pad_end * strides_[axis + 1], Stretch::kPadding);
}

void PaddedImages::Append(int64_t count, int64_t source) {
  if (count == 0) return;
  if (stretches_.empty() || (stretches_.back().source == Stretch::kPadding) != (source == Stretch::kPadding))
    stretches_.push_back({pixels_, 0, source});
  stretches_.back().count += count;
  pixels_ += count;
}

std::vector<int64_t> PaddedImages::Starts(int64_t unit) const {
  std::vector<int64_t> starts = {0};
  Spread(starts, batch_, strides_[0] * unit);
  for (size_t i = 0; i < axes_.size(); ++i) Spread(starts, axes_[i].output, axes_[i].stride * strides_[i + 1] * unit);
  return starts;
}

std::vector<int64_t> PaddedImages::Runs(int64_t unit, bool joined) const {
  std::vector<int64_t> runs = {0};
  for (size_t i = 0; i < axes_.size(); ++i) {
    if (joined && i + 1 == axes_.size() && axes_[i].dilation == 1) break;
    Spread(runs, axes_[i].kernel, axes_[i].dilation * strides_[i + 1] * unit);
  }
  return runs;
}

void PaddedImages::Pad(const float* x, float* padded, int threads) const {
  constexpr int64_t kGrainFloats = 16 * 1024;
  // Threads may share a stretch, since a signal has just one.
  ParallelForRanges(threads, pixels_ * channels_, kGrainFloats, [&](int64_t begin, int64_t end) {
    auto stretch = std::ranges::upper_bound(stretches_, begin / channels_, {}, &Stretch::first) - 1;
    for (; begin < end; ++stretch) {
      const int64_t count = std::min(end, (stretch->first + stretch->count) * channels_) - begin;
      if (stretch->source == Stretch::kPadding) {
        std::fill_n(padded + begin, count, 0.F);
      } else {
        std::copy_n(x + (stretch->source - stretch->first) * channels_ + begin, count, padded + begin);
      }
      begin += count;
    }
  });
}

}  // namespace caffe2_lite
