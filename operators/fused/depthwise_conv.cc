#include "caffe2_lite/base/deferred_tensor.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "operators/common/transposer.h"
#include "operators/fused/conv_algorithms.h"
#include "operators/fused/span_walker.h"

namespace caffe2_lite {

bool IsDepthwise(const ConvShape& shape) { return shape.group_inputs() == 1 && shape.group_outputs() == 1; }

Tail::Product PrepareDepthwiseConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  const int64_t channels = shape.groups;
  const Tensor by_tap = ctx.cache().GetTensor({&w}, "depthwise", [&] {
    const int64_t taps = w.size() / channels;
    Tensor result = Tensor::Uninitialized(DType::kFloat32, {taps, channels});
    Transposer(DType::kFloat32, Shape{channels, taps}, Shape{1, 0}, /*tuned=*/true)(Transient(w).raw_data(),
                                                                                    result.mutable_raw_data(), 1);
    return result;
  });
  return [by_tap, walk = SpanWalker(shape.window, shape.input.batch, channels)](
             const RunContext& run, const simd::Epilogue& epilogue, float* y) {
    const float* const weights = by_tap.data<float>();
    walk(run.In<float>(0), y, run.threads,
         [&](const simd::PixelSpan& span, int64_t) { simd::Depthwise(span, weights, epilogue.At(0, span.y - y)); });
  };
}

}  // namespace caffe2_lite
