#include <algorithm>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/arithmetic.h"
#include "operators/cpu/tuned/conv_algorithms.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/nn/column_blocks.h"

namespace caffe2_lite {
namespace {

// Threads share out the channels of the sum, which keeps their writes apart.
constexpr int64_t kGrainChannels = 64;

}  // namespace

LayerEpilogue::Product PreparePatchConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  const int64_t inputs = shape.input.channels;
  const int64_t outputs = shape.output.channels;
  const int64_t taps = shape.window.Count(&WindowAxis::kernel);
  const int64_t input_pixels = NumElements(shape.input.spatial);
  const int64_t output_pixels = NumElements(shape.output.spatial);
  const auto weights = GemmWeights(ctx, w, {outputs, inputs, taps}, WeightOrder::kInputsFirst);
  // Each block is two parallel regions, so it is as large as the bound on memory allows.
  const ColumnBlocks blocks(input_pixels, NumElements({{taps, outputs, sizeof(float)}}), input_pixels);
  const size_t scratch = ctx.ReserveScratch<float>(NumElements({{blocks.width(), taps, outputs}}));
  const RowFn add_row = ArithmeticRow(Arithmetic::kAdd, DType::kFloat32, /*tuned=*/true);

  return [=](const RunContext& run, const simd::Epilogue& epilogue, float* y) {
    float* const patches = run.Scratch<float>(scratch);
    for (int64_t image = 0; image < shape.input.batch; ++image) {
      const float* const x = run.In<float>(0) + image * input_pixels * inputs;
      // An empty image has no block, but its output is still begun and finished.
      for (int64_t index = 0; index < std::max<int64_t>(blocks.count(), 1); ++index) {
        const WindowAxis::Range block = blocks[index];
        simd::Multiply({{x + block.begin * inputs, block.size(), inputs}, (*weights)[0], patches, taps * outputs},
                       run.threads);
        ParallelForRanges(run.threads, outputs, kGrainChannels, [&](int64_t begin, int64_t end) {
          const int64_t at = image * output_pixels * outputs + begin;
          const simd::Epilogue part = epilogue.At(begin, at);
          const auto add = [&](const float* from, float* to) { add_row({{to, from}, {1, 1}, to, end - begin}); };
          for (int64_t offset = 0; index == 0 && offset < output_pixels * outputs; offset += outputs) {
            float* const pixel = y + at + offset;
            if (part.residual == nullptr) {
              std::fill_n(pixel, end - begin, 0);
            } else if (part.residual + offset != pixel) {
              std::copy_n(part.residual + offset, end - begin, pixel);
            }
            if (part.bias != nullptr) add(part.bias, pixel);
          }
          shape.window.ForEachRun(block, [&](const Window::Run& r) {
            for (int64_t i = 0; i < r.count; ++i) {
              add(patches + ((r.output + i) * taps + r.tap) * outputs + begin,
                  y + at + (r.input + i * shape.window.axes.back().stride) * outputs);
            }
          });
          if (block.end == input_pixels && part.activation != Activation())
            simd::Activate(part.activation, y + at, y + at, end - begin, output_pixels, outputs);
        });
      }
    }
  };
}

}  // namespace caffe2_lite
