// The arguments of the tensor operators that devices, rewrites or the export read too.
#pragma once

#include <cstdint>
#include <numeric>
#include <optional>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

struct ConcatArgs {
  explicit ConcatArgs(const Args& args) : axis(args.Int("axis")) {}

  int64_t axis;
};

struct SplitArgs {
  explicit SplitArgs(const Args& args) : axis(args.Int("axis", 0)) {
    if (args.Has("num_outputs")) num_outputs = args.Int("num_outputs");
  }

  int64_t axis;
  std::optional<int64_t> num_outputs;
};

struct ConstantOfShapeArgs {
  explicit ConstantOfShapeArgs(const Args& args)
      : value(args.Has("value") ? args.GetTensor("value") : Tensor(DType::kFloat32, {})) {}

  Tensor value;
};

struct FlattenArgs {
  explicit FlattenArgs(const Args& args) : axis(args.Int("axis", 1)) {}

  int64_t axis;
};

// Of Gather and GatherElements.
struct GatherArgs {
  explicit GatherArgs(const Args& args) : axis(args.Int("axis", 0)) {}

  int64_t axis;
};

struct GatherNdArgs {
  explicit GatherNdArgs(const Args& args) : batch_dims(args.Int("batch_dims", 0)) {
    C2L_CHECK(batch_dims >= 0, "batch_dims is ", batch_dims, " but must not be negative");
  }

  int64_t batch_dims;
};

// Of DepthToSpace and SpaceToDepth.
struct MoveBlocksArgs {
  MoveBlocksArgs(const Args& args, bool is_to_space)
      : block(args.Int("blocksize")), channel_first(args.Choice("mode", {"DCR", "CRD"}) == 1), to_space(is_to_space) {
    C2L_CHECK(block > 0, "blocksize is ", block, " but must be positive");
  }

  int64_t block;
  bool channel_first;
  bool to_space;
};

struct OneHotArgs {
  explicit OneHotArgs(const Args& args) : axis(args.Int("axis", -1)), wraps(args.Bool("wrap_indices", true)) {}

  int64_t axis;
  bool wraps;
};

struct TransposeArgs {
  explicit TransposeArgs(const Args& args) : perm(args.Ints("perm")) {}

  // The axes are reversed unless `perm` is given.
  Shape PermFor(int rank) const {
    if (!perm.empty()) return perm;
    Shape reversal(rank);
    std::iota(reversal.rbegin(), reversal.rend(), 0);
    return reversal;
  }

  Shape perm;
};

struct TriluArgs {
  explicit TriluArgs(const Args& args) : upper(args.Bool("upper", true)) {}

  bool upper;
};

}  // namespace caffe2_lite
