#include "operators/cpu/tuned/indirect_conv.h"

#include <algorithm>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/tuned/pack_weights.h"

namespace caffe2_lite {
namespace {

// Groups share cache lines, so all of them take this many pixels before any goes on.
constexpr int64_t kBlockPixels = 240;

// Rounding would save a smaller convolution less than a microsecond for each image.
bool IsWorthRounding(const ConvShape& shape, const Tensor& w) {
  constexpr double kMinWork = 128 * 1024;
  return static_cast<double>(shape.window.Count(&WindowAxis::output)) * static_cast<double>(w.size()) >= kMinWork;
}

}  // namespace

IndirectConv::IndirectConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w)
    : shape_(shape),
      weights_(GemmWeights(
          ctx, w, {shape.group_outputs(), shape.group_inputs(), shape.window.Count(&WindowAxis::kernel), shape.groups},
          WeightOrder::kOutputsFirst, IsWorthRounding(shape, w))),
      windows_(ctx, shape) {}

void IndirectConv::operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const {
  const float* const x = windows_.Padded(run);
  const int64_t pixels = shape_.output.batch * shape_.window.Count(&WindowAxis::output);
  const auto multiply = [&](int64_t group, int64_t first, int64_t count, int threads) {
    const int64_t column = group * shape_.group_outputs();
    const int64_t at = first * shape_.output.channels + column;
    simd::Multiply({windows_.Rows(x + group * shape_.group_inputs(), first, count), Weights(group), y + at,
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
