#include <algorithm>
#include <optional>
#include <utility>

#include "caffe2_lite/base/thread_pool.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "operators/common/strided_copy.h"
#include "operators/fused/conv_algorithms.h"
#include "operators/fused/pack_weights.h"

namespace caffe2_lite {
namespace {

// Groups share cache lines, so all of them take this many pixels before any goes on.
constexpr int64_t kBlockPixels = 240;

// Replaces each offset by `count` offsets that lie `step` apart.
void Spread(std::vector<int64_t>& offsets, int64_t count, int64_t step) {
  std::vector<int64_t> spread;
  spread.reserve(offsets.size() * count);
  for (const int64_t offset : offsets) {
    for (int64_t i = 0; i < count; ++i) spread.push_back(offset + i * step);
  }
  offsets = std::move(spread);
}

// Where the windows lie in the input. If there is padding they lie in a copy that has it, so that all are alike.
struct Windows {
  explicit Windows(const ConvShape& shape) {
    const std::vector<WindowAxis>& axes = shape.window.axes;
    const Shape input = Image{shape.input.batch, shape.input.channels, shape.window.Dims(&WindowAxis::input)}.ToShape(
        Layout::kChannelsLast);
    Shape padded = input;
    for (size_t i = 0; i < axes.size(); ++i) padded[i + 1] += axes[i].pad_begin + axes[i].pad_end;
    padded_size = NumElements(padded);
    View interior = {StridesOf(padded)};
    for (size_t i = 0; i < axes.size(); ++i) interior.offset += axes[i].pad_begin * interior.strides[i + 1];
    if (padded != input) pad.emplace(DType::kFloat32, input, View{StridesOf(input)}, interior);

    // Neighbouring taps along the last axis are one run if nothing lies between their channels.
    const bool joins_taps = shape.groups == 1 && axes.back().dilation == 1;
    for (size_t i = 0; i < axes.size() - (joins_taps ? 1 : 0); ++i) {
      Spread(runs, axes[i].kernel, axes[i].dilation * interior.strides[i + 1]);
    }
    if (shape.window.IsPointwise()) return;
    starts = {0};
    Spread(starts, shape.input.batch, interior.strides[0]);
    for (size_t i = 0; i < axes.size(); ++i) Spread(starts, axes[i].output, axes[i].stride * interior.strides[i + 1]);
  }

  std::optional<StridedCopy> pad;
  int64_t padded_size;
  std::vector<int64_t> starts;  // One for each output pixel. Empty if these are just the input's pixels.
  std::vector<int64_t> runs = {0};
};

}  // namespace

Tail::Product PrepareIndirectConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  const auto weights = ctx.cache().Get<simd::PackedMatrices>({&w}, StrCat("conv", shape.groups), [&] {
    const int64_t taps = shape.window.Count(&WindowAxis::kernel);
    return PackOutputsFirst(w, {shape.group_outputs(), shape.group_inputs(), taps, shape.groups}, ctx.threads());
  });
  Windows windows(shape);
  const size_t scratch = ctx.ReserveScratch<float>(windows.pad ? windows.padded_size : 0);
  const int64_t pixels = shape.output.batch * shape.window.Count(&WindowAxis::output);
  return [=, windows = std::move(windows)](const RunContext& run, const simd::Epilogue& epilogue, float* y) {
    const float* x = run.In<float>(0);
    if (windows.pad) {
      float* const padded = run.Scratch<float>(scratch);
      std::fill_n(padded, windows.padded_size, 0);
      (*windows.pad)(x, padded, run.threads);
      x = padded;
    }
    const auto multiply = [&](int64_t group, int64_t first, int64_t count, int threads) {
      const int64_t stride = shape.input.channels;
      const float* const channels = x + group * shape.group_inputs();
      const simd::LeftMatrix a = windows.starts.empty()
                                     ? simd::LeftMatrix{channels + first * stride, count, stride, nullptr, windows.runs}
                                     : simd::LeftMatrix{channels, count, 0, &windows.starts[first], windows.runs};
      const int64_t column = group * shape.group_outputs();
      const int64_t at = first * shape.output.channels + column;
      simd::Multiply({a, (*weights)[group], y + at, shape.output.channels, epilogue.At(column, at)}, threads);
    };
    if (shape.groups == 1) return multiply(0, 0, pixels, run.threads);
    ParallelFor(run.threads, CeilDiv(pixels, kBlockPixels) * shape.groups, [&](int64_t task, int) {
      const int64_t first = task / shape.groups * kBlockPixels;
      multiply(task % shape.groups, first, std::min(kBlockPixels, pixels - first), 1);
    });
  };
}

}  // namespace caffe2_lite
