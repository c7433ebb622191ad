// The arguments of the mathematical operators that devices, rewrites or the export read too.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "caffe2_lite/net/args.h"
#include "operators/common/operands.h"

namespace caffe2_lite {

// Of ArgMax and ArgMin.
struct ArgExtremeArgs {
  explicit ArgExtremeArgs(const Args& args)
      : axis(args.Int("axis", 0)),
        keep_dims(args.Bool("keepdims", true)),
        last_of_equals(args.Bool("select_last_index", false)) {}

  int64_t axis;
  bool keep_dims;
  bool last_of_equals;
};

// HammingWindow's `alpha` and `beta`, where they are not given.
constexpr double kHammingAlpha = 25.0 / 46;
constexpr double kHammingBeta = 21.0 / 46;

struct IsInfArgs {
  explicit IsInfArgs(const Args& args)
      : negative(args.Bool("detect_negative", true)), positive(args.Bool("detect_positive", true)) {}

  bool negative;
  bool positive;
};

struct ModArgs {
  explicit ModArgs(const Args& args) : truncates(args.Bool("fmod", false)) {}

  bool truncates;  // The remainder then has the sign of A, and otherwise that of B.
};

struct ReduceArgs {
  explicit ReduceArgs(const Args& args)
      : keep_dims(args.Bool("keepdims", true)), no_axes_mean_none(args.Bool("noop_with_empty_axes", false)) {}

  // For each of `rank` axes, whether it is reduced when these are listed.
  std::vector<bool> Reduced(std::span<const int64_t> axes, int rank) const {
    return AxisMask((no_axes_mean_none ? NormalizeAxes : NormalizeAxesOrAll)(axes, rank), rank);
  }

  bool keep_dims;
  bool no_axes_mean_none;
};

}  // namespace caffe2_lite
