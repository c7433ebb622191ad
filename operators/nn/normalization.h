#pragma once

#include "caffe2_lite/net/args.h"
#include "operators/common/type_argument.h"

namespace caffe2_lite {

// What every normalisation adds to its variance.
inline float EpsilonArgument(const Args& args) { return args.Float("epsilon", 1e-5F); }

struct SpatialBnArgs {
  explicit SpatialBnArgs(const Args& args) : epsilon(EpsilonArgument(args)) {}

  float epsilon;
};

// Of LayerNormalization, and of RMSNormalization, which does not centre.
struct LayerNormArgs {
  LayerNormArgs(const Args& args, bool subtracts_mean)
      : axis(args.Int("axis", -1)),
        epsilon(EpsilonArgument(args)),
        stash_type(TypeArgument(args, "stash_type", kRealTypes).value_or(DType::kFloat32)),
        centres(subtracts_mean) {}

  int64_t axis;
  float epsilon;
  DType stash_type;
  bool centres;
};

// Of GroupNormalization, and of InstanceNormalization, which is `per_channel`.
struct GroupNormArgs {
  GroupNormArgs(const Args& args, bool per_channel)
      : epsilon(EpsilonArgument(args)), groups(per_channel ? 0 : args.Int("num_groups")) {
    if (per_channel) return;
    C2L_CHECK(groups > 0, "num_groups is ", groups, " but must be positive");
    TypeArgument(args, "stash_type", kRealTypes);  // The statistics are float64, which is enough for any.
  }

  int64_t GroupsOf(int64_t channels) const { return groups > 0 ? groups : channels; }

  float epsilon;
  int64_t groups;  // 0 for as many as there are channels.
};

}  // namespace caffe2_lite
