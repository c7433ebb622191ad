#include "operators/cpu/tuned/indirect_conv.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/tuned/pack_weights.h"

namespace caffe2_lite {
namespace {

// Groups share cache lines, so all of them take this many pixels before any goes on.
constexpr int64_t kBlockPixels = 240;
constexpr int64_t kGrainFloats = 16 * 1024;

// Replaces each offset by `count` offsets that lie `step` apart.
void Spread(std::vector<int64_t>& offsets, int64_t count, int64_t step) {
  std::vector<int64_t> spread;
  spread.reserve(offsets.size() * count);
  for (const int64_t offset : offsets) {
    for (int64_t i = 0; i < count; ++i) spread.push_back(offset + i * step);
  }
  offsets = std::move(spread);
}

int64_t PaddedSize(const WindowAxis& axis) { return axis.pad_begin + axis.input + axis.pad_end; }

std::vector<int64_t> PaddedLines(const ConvShape& shape) {
  const std::vector<WindowAxis>& axes = shape.window.axes;
  const Shape strides = StridesOf(shape.input.ToShape(Layout::kChannelsLast));
  std::vector<int64_t> lines = {0};
  Spread(lines, shape.input.batch, strides[0]);
  for (size_t i = 0; i + 1 < axes.size(); ++i) {
    std::vector<int64_t> inner;
    for (const int64_t outer : lines) {
      for (int64_t at = -axes[i].pad_begin; at < axes[i].input + axes[i].pad_end; ++at) {
        inner.push_back(outer >= 0 && at >= 0 && at < axes[i].input ? outer + at * strides[i + 1] : -1);
      }
    }
    lines = std::move(inner);
  }
  return lines;
}

}  // namespace

IndirectConv::IndirectConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w)
    : shape_(shape),
      weights_(GemmWeights(
          ctx, w, {shape.group_outputs(), shape.group_inputs(), shape.window.Count(&WindowAxis::kernel), shape.groups},
          WeightOrder::kOutputsFirst)) {
  const std::vector<WindowAxis>& axes = shape.window.axes;
  Image padded = shape.input;
  std::ranges::transform(axes, padded.spatial.begin(), PaddedSize);
  const Shape dims = padded.ToShape(Layout::kChannelsLast);
  if (padded.spatial != shape.input.spatial) {
    scratch_ = ctx.ReserveScratch<float>(static_cast<int64_t>(ByteSize(DType::kFloat32, dims) / sizeof(float)));
    padded_lines_ = PaddedLines(shape);
  }

  // Neighbouring taps along the last axis are one run if nothing lies between their channels.
  const Shape strides = StridesOf(dims);
  const bool joins_taps = shape.groups == 1 && axes.back().dilation == 1;
  for (size_t i = 0; i < axes.size() - (joins_taps ? 1 : 0); ++i) {
    Spread(runs_, axes[i].kernel, axes[i].dilation * strides[i + 1]);
  }
  if (shape.window.IsPointwise()) return;
  starts_ = {0};
  Spread(starts_, shape.input.batch, strides[0]);
  for (size_t i = 0; i < axes.size(); ++i) Spread(starts_, axes[i].output, axes[i].stride * strides[i + 1]);
}

const float* IndirectConv::PaddedInput(const RunContext& run) const {
  if (padded_lines_.empty()) return run.In<float>(0);
  const WindowAxis& axis = shape_.window.axes.back();
  const int64_t channels = shape_.input.channels;
  const int64_t length = PaddedSize(axis) * channels;
  float* const padded = run.Scratch<float>(scratch_);
  // Threads may share a line, since a signal has just one.
  ParallelForRanges(run.threads, std::ssize(padded_lines_) * length, kGrainFloats, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin / length; line * length < end; ++line) {
      const int64_t first = std::max(begin, line * length);
      const int64_t last = std::min(end, (line + 1) * length);
      const int64_t origin = line * length + axis.pad_begin * channels;
      const int64_t from = std::clamp(origin, first, last);
      const int64_t to = padded_lines_[line] < 0 ? from : std::clamp(origin + axis.input * channels, first, last);
      std::fill(padded + first, padded + from, 0.F);
      if (to > from) std::copy_n(run.In<float>(0) + padded_lines_[line] + (from - origin), to - from, padded + from);
      std::fill(padded + to, padded + last, 0.F);
    }
  });
  return padded;
}

simd::LeftMatrix IndirectConv::Windows(const float* x, int64_t first, int64_t count) const {
  const int64_t stride = shape_.input.channels;
  if (starts_.empty()) return {x + first * stride, count, stride, nullptr, runs_};
  return {x, count, 0, starts_.data() + first, runs_};
}

void IndirectConv::operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const {
  const float* const x = PaddedInput(run);
  const int64_t pixels = shape_.output.batch * shape_.window.Count(&WindowAxis::output);
  const auto multiply = [&](int64_t group, int64_t first, int64_t count, int threads) {
    const int64_t column = group * shape_.group_outputs();
    const int64_t at = first * shape_.output.channels + column;
    simd::Multiply({Windows(x + group * shape_.group_inputs(), first, count), Weights(group), y + at,
                    shape_.output.channels, epilogue.At(column, at)},
                   threads);
  };
  if (shape_.groups == 1) return multiply(0, 0, pixels, run.threads);
  ParallelFor(run.threads, CeilDiv(pixels, kBlockPixels) * shape_.groups, [&](int64_t task, int) {
    const int64_t first = task / shape_.groups * kBlockPixels;
    multiply(task % shape_.groups, first, std::min(kBlockPixels, pixels - first), 1);
  });
}

}  // namespace caffe2_lite
