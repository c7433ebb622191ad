#include <algorithm>

#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/cpu/simd/window_products.h"
#include "operators/cpu/tuned/conv_algorithms.h"
#include "operators/cpu/tuned/filter_matrices.h"
#include "operators/cpu/tuned/input_windows.h"

namespace caffe2_lite {
namespace {

// The multiply-adds of a block of pixels.
constexpr int64_t kBlockWork = 128 * 1024;
constexpr int64_t kTileRows = 8;

struct NarrowFiltersKey {
  using Value = FilterMatrices;
  FilterMatrices::Sizes sizes;
};

FilterMatrices Arrange(const Tensor& w, const FilterMatrices::Sizes& sizes) {
  const int64_t inputs = w.shape()[1];
  const int64_t taps = sizes.depth() / inputs;
  return {sizes, [&](int64_t group, float* matrix) {
            const float* from = w.data<float>() + group * sizes.cols * sizes.depth();
            for (int64_t output = 0; output < sizes.cols; ++output) {
              for (int64_t input = 0; input < inputs; ++input) {
                for (int64_t tap = 0; tap < taps; ++tap) matrix[(tap * inputs + input) * sizes.cols + output] = *from++;
              }
            }
          }};
}

}  // namespace

LayerEpilogue::Product PrepareNarrowConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  const int64_t runs = InputWindows::RunsOf(shape);
  const FilterMatrices::Sizes sizes = {shape.groups, runs, w.size() / shape.output.channels / runs,
                                       shape.group_outputs()};
  if (w.size() == 0 || !simd::DotsPay(sizes.runs, sizes.run_length, sizes.cols)) return {};

  const auto filters = ctx.cache().Get({&w}, NarrowFiltersKey{sizes}, [&] { return Arrange(Transient(w), sizes); });
  const int64_t channels = shape.output.channels;
  const int64_t pixels = shape.output.batch * shape.window.Count(&WindowAxis::output);
  const int64_t block = RoundUp(GrainFor(kBlockWork, w.size()), kTileRows);
  return [=, windows = InputWindows(ctx, shape)](const RunContext& run, const simd::Epilogue& epilogue, float* y) {
    const float* const x = windows.Padded(run);
    ParallelForRanges(run.threads, pixels, block, [&](int64_t begin, int64_t end) {
      float* const c = y + begin * channels;
      filters->Multiply(windows.Rows(x, begin, end - begin), {c}, OnlyClipping(epilogue.At(0, begin * channels)));
      if (!epilogue.activation.only_clips()) simd::Activate(epilogue.activation, c, c, (end - begin) * channels);
    });
  };
}

}  // namespace caffe2_lite
