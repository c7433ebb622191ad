// The weights of a UsualStep in int16, for Precision::kFast.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "caffe2_lite/operator/operator.h"
#include "operators/cpu/simd/packed_matrix.h"
#include "operators/recurrent/usual_step.h"

namespace caffe2_lite {

// How weights are rounded depends on their whole matrix, and h is rounded again for each matrix. So there is only one,
// however many threads share it. Its columns are [block of units, gate, unit of the block], so that those of a thread's
// units lie together.
struct RoundedStep {
  // The last block may be shorter.
  static constexpr int64_t kBlockUnits = simd::kPackedColumnGrain;

  // Null if int16 would gain no time or lose too much. Even then it owns the cache's entry, so that later Plans need
  // not find that out again.
  static std::shared_ptr<const RoundedStep> Of(const PrepareContext& ctx, const UsualStep& cell);

  simd::PackedMatrices weights;
  std::optional<Tensor> bias;  // In the same order.
};

}  // namespace caffe2_lite
