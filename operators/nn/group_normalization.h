#pragma once

#include <cstdint>

#include "caffe2_lite/operator/operator.h"
#include "operators/nn/normalization.h"

namespace caffe2_lite {

// Checks the inputs `scale` and `bias`, which have an element for each channel or for each group. Returns the number of
// groups.
inline int64_t CheckGroups(const PrepareContext& ctx, const GroupNormArgs& args, int64_t channels) {
  const int64_t groups = args.GroupsOf(channels);
  C2L_CHECK(args.groups == 0 || channels % groups == 0, "X's ", channels, " channels do not divide into ", groups,
            " groups");
  const Shape& scale = ctx.InputLike(1, 0).shape;
  C2L_CHECK(scale == Shape{channels} || scale == Shape{groups}, "X has ", channels, " channels but scale has shape ",
            scale);
  C2L_CHECK(ctx.InputLike(2, 0).shape == scale, "bias must have scale's shape ", scale);
  return groups;
}

}  // namespace caffe2_lite
