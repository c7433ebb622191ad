// Packs weights a block at a time, so that neither they nor any step on the way is ever in memory as a whole. A packing
// that only moves the elements becomes their home: see stored_weight.h.
#pragma once

#include <cstdint>
#include <memory>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/operator/operator.h"
#include "caffe2_lite/tensor.h"
#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite {

// The sizes of a layer's weights. `outputs` and `inputs` are those of one group.
struct WeightShape {
  int64_t outputs;
  int64_t inputs;
  int64_t taps = 1;
  int64_t groups = 1;

  bool operator==(const WeightShape&) const = default;
};

enum class WeightOrder : int64_t {  // NOLINT(performance-enum-size): a CacheKey has no padding.
  // From [group, output, input, tap], as FC and Conv store them, to a matrix [tap * input, output] for each group.
  kOutputsFirst,
  // From [input, output, tap], as FCTransposed and ConvTranspose store them, to a matrix [input, tap * output].
  kInputsFirst,
};

constexpr WeightOrder FcWeightOrder(bool transposed) {
  return transposed ? WeightOrder::kInputsFirst : WeightOrder::kOutputsFirst;
}

// `w` is float32. If it was widened from halves, or is a QuantizedMatrix, the packed weights stay as narrow as that.
simd::PackedMatrices PackGemmWeights(const Tensor& w, const WeightShape& shape, WeightOrder order, int threads);

// The same through the cache, so that all Plans and Programs share them. Under Precision::kFast they get an Int16Form
// too, if they suit one and `may_round`.
std::shared_ptr<const simd::PackedMatrices> GemmWeights(const PrepareContext& ctx, const Tensor& w,
                                                        const WeightShape& shape, WeightOrder order,
                                                        bool may_round = true);

// The packing of an FC's or FCTransposed's weights is the same for all shapes. If they are still in their file, this
// packs them from there, which spares them a copy while they wait for their first Plan.
void PackWhileLoading(const Tensor& w, bool transposed, int threads);

// The weights of some neighbouring outputs of one group, as [input, tap, output].
struct OutputBlock {
  const float* data;
  int64_t group;
  int64_t first;  // A multiple of simd::kPackedColumnGrain.
  int64_t count;
};

// For other packings of [group, output, input, tap]. Calls `body` on up to `threads` threads.
void ForEachOutputBlock(const Tensor& w, const WeightShape& shape, int threads,
                        FunctionRef<void(const OutputBlock&)> body);

// Says that `panels` holds all of `w`, which is [output, input, tap], as [block of outputs, input, tap, output of the
// block], with `width` outputs in every block.
void MoveToPanels(const Tensor& w, const WeightShape& shape, std::shared_ptr<const float> panels, int64_t width);

}  // namespace caffe2_lite
