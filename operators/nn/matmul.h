// The shape rules that the plain, the packed and the quantised products share.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/fact.h"
#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

class SizeContext;
struct CostContext;

// Of FC, and of FCTransposed.
struct FcArgs {
  FcArgs(const Args& args, bool is_transposed);

  // The shape of the product of input 0 with the weights in input `w`.
  std::optional<Dims> ResultDims(const SizeContext& ctx, int w) const;

  bool operator==(const FcArgs&) const = default;

  int64_t axis;     // X's rows span the axes from this one on.
  bool transposed;  // W is [k, n], and otherwise [n, k].
  // If not 0, the host first rounds each row of a float32 X to int8, in blocks of this many with the scale max|x| /
  // 127.
  int64_t int8_block;
};

// That rounding, as floats.
void RoundToInt8Blocks(const float* x, int64_t rows, int64_t cols, int64_t block, float* to);

// Of the internal layers that take the place of either.
struct FusedFcArgs : FcArgs {
  explicit FusedFcArgs(const Args& args) : FcArgs(args, args.Bool("transposed", false)) {}
  static Args Of(int64_t axis, bool transposed) { return {{"axis", axis}, {"transposed", int64_t{transposed}}}; }
};

// Each flag swaps an operand's last two axes first, and does nothing to a vector.
struct MatMulArgs {
  MatMulArgs() = default;
  explicit MatMulArgs(const Args& args) : trans_a(args.Bool("trans_a", false)), trans_b(args.Bool("trans_b", false)) {}

  // The size rule and the cost of the product of input 0 with input `b`.
  void Sizes(SizeContext& ctx, int b) const;
  double Cost(const CostContext& ctx) const;

  bool trans_a = false;
  bool trans_b = false;
};

// An operand as it is multiplied.
template <class List>
List Upright(List shape, bool transposed) {
  if (transposed && shape.size() > 1) std::swap(shape.end()[-1], shape.end()[-2]);
  return shape;
}

// FC reads X as [m, k], split at `axis`, and gives [m, n] under the shape `output`.
struct FcShape {
  // Checks the inputs X, W and B. W is [n, k], or [k, n] if `transposed`.
  FcShape(const PrepareContext& ctx, int64_t axis, bool transposed);
  // The same from the shapes alone.
  FcShape(ShapeView x, ShapeView w, int64_t axis, bool transposed);

  int64_t m;
  int64_t n;
  int64_t k;
  Shape output;
};

// NumPy's matmul: a batch of products of [m, k] and [k, n].
struct MatMulShape {
  MatMulShape(ShapeView a, ShapeView b);

  int64_t m;
  int64_t n;
  int64_t k;
  Shape a_batch;
  Shape b_batch;
  Shape batch;  // What those two broadcast to.
  Shape output;
};

}  // namespace caffe2_lite
