#include <utility>

#include "caffe2_lite/base/thread_pool.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "operators/common/transposer.h"
#include "operators/fused/conv_algorithms.h"
#include "operators/simd/depthwise.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kGrainOutputs = 8192;

using Rows = std::vector<simd::DepthwisePixels::Row>;

// For each row of output pixels, the rows of its windows that lie inside the input.
std::vector<Rows> RowsOfWindows(const Window& window, int64_t channels) {
  const WindowAxis& last = window.axes.back();
  const Window leading = {{window.axes.begin(), window.axes.end() - 1}};
  std::vector<Rows> rows(leading.Count(&WindowAxis::output));
  leading.ForEachRun([&](const Window::Run& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t input = run.input + i * leading.axes.back().stride;
      rows[run.output + i].push_back({input * last.input * channels, run.tap * last.kernel * channels});
    }
  });
  return rows;
}

// Consecutive outputs along the last axis that have the same taps inside the input.
struct Span {
  int64_t first;
  int64_t count;
  WindowAxis::Range taps;
};

std::vector<Span> SpansOf(const WindowAxis& axis) {
  std::vector<Span> spans;
  for (int64_t out = 0; out < axis.output; ++out) {
    const WindowAxis::Range taps = axis.TapsInside(out);
    if (spans.empty() || spans.back().taps != taps) spans.push_back({out, 0, taps});
    ++spans.back().count;
  }
  return spans;
}

}  // namespace

bool IsDepthwise(const ConvShape& shape) { return shape.group_inputs() == 1 && shape.group_outputs() == 1; }

Tail::Product PrepareDepthwiseConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  const int64_t channels = shape.groups;
  const Tensor by_tap = ctx.cache().GetTensor({&w}, "depthwise", [&] {
    Tensor result = Tensor::Uninitialized(DType::kFloat32, {w.size() / channels, channels});
    Transposer(DType::kFloat32, Shape{channels, w.size() / channels}, Shape{1, 0}, /*tuned=*/true)(
        w.raw_data(), result.mutable_raw_data(), 1);
    return result;
  });
  const WindowAxis axis = shape.window.axes.back();
  return [=, batch = shape.input.batch, image_size = shape.window.Count(&WindowAxis::input) * channels,
          rows = RowsOfWindows(shape.window, channels),
          spans = SpansOf(axis)](const RunContext& run, const simd::Epilogue& epilogue, float* y) {
    const int64_t height = std::ssize(rows);
    const int64_t grain = CeilDiv(kGrainOutputs, axis.output * channels);
    ParallelForRanges(run.threads, batch * height, grain, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        for (const Span& span : spans) {
          const int64_t column = span.taps.size() > 0 ? axis.Position(span.first, span.taps.begin) : 0;
          const int64_t at = (row * axis.output + span.first) * channels;
          simd::Depthwise({.x = run.In<float>(0) + row / height * image_size + column * channels,
                           .w = by_tap.data<float>() + span.taps.begin * channels,
                           .rows = rows[row % height],
                           .taps_per_row = span.taps.size(),
                           .tap_step = axis.dilation * channels,
                           .pixel_step = axis.stride * channels,
                           .channels = channels,
                           .count = span.count,
                           .y = y + at,
                           .epilogue = epilogue.At(0, at)});
        }
      }
    });
  };
}

}  // namespace caffe2_lite
