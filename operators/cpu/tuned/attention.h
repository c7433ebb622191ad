// The arguments and the shape rule of FusedAttention, which the host and the devices share.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "operators/nn/tiled_attention.h"

namespace caffe2_lite {

// Y = Softmax(scale * Q * transpose(K) + mask) * V along the last axis, with BatchMatMul's broadcasting. Each of Q, K
// and V is first seen through its layout, if it has one, and then transposed by its `perm` argument. Y is transposed
// afterwards, by a `perm` that keeps the last axis in place. A mask at or below `fill` replaces the score. With
// `nan_to_zero`, weights that would be NaN are zero.
class FusedAttentionArgs {
 public:
  enum Input : uint8_t { kQuery, kKey, kValue, kMask, kFirstLayout };

  struct Problem {
    Shape output;
    simd::Weighting weighting;
    std::optional<TiledAttention::Layouts> layouts = {};  // Unless the output is empty.
  };

  explicit FusedAttentionArgs(const Args& args);

  float scale() const { return weighting_.scale; }
  bool transposes_result() const { return !y_perm_.empty(); }
  const Shape& y_perm() const { return y_perm_; }

  // Checks the shapes of the inputs, but not their types.
  Problem Resolve(const PrepareContext& ctx) const;

 private:
  simd::Weighting weighting_;
  std::array<Shape, 3> perms_;
  Shape y_perm_;
};

}  // namespace caffe2_lite
