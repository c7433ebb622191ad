// Operators whose output is a strided view of their input: Transpose, Slice, Expand and Tile.
#include <algorithm>
#include <numeric>

#include "caffe2_lite/operator/registry.h"
#include "operators/common/strided_copy.h"
#include "operators/common/transposer.h"
#include "operators/tensor/slice.h"

namespace caffe2_lite {
namespace {

// Without `perm`, reverses the axes.
class Transpose final : public Operator {
 public:
  explicit Transpose(const Args& args) : perm_(args.Ints("perm")) {
    C2L_CHECK(IsPermutation(perm_), "perm ", perm_, " must name each axis once");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    Shape perm = perm_;
    if (perm.empty()) {
      perm.resize(x.rank());
      std::iota(perm.rbegin(), perm.rend(), 0);
    }
    const Shape shape = Permute(x.shape, perm);
    if (TransposeIsReshape(x.shape, perm)) return ctx.AliasInput(shape);
    ctx.SetOutput(0, x.dtype, shape);
    return [transpose = Transposer(x.dtype, x.shape, perm, ctx.tuned())](const RunContext& run) {
      transpose(run.In(0), run.Out(0), run.threads);
    };
  }

 private:
  Shape perm_;
};

class Slice final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    Shape shape = x.shape;
    View view = {StridesOf(x.shape)};
    bool is_whole = true;
    for (int axis = 0; const AxisSlice& slice : SliceAxes(ctx)) {
      is_whole &= slice.count == x.shape[axis] && slice.first == 0;
      shape[axis] = slice.count;
      if (slice.count > 0) view.offset += slice.first * view.strides[axis];
      view.strides[axis] *= slice.step;
      ++axis;
    }
    if (is_whole) return ctx.AliasInput(shape);
    ctx.SetOutput(0, x.dtype, shape);
    return CopyViewKernel(x.dtype, shape, view);
  }
};

// Broadcasts X and `shape` against each other.
class Expand final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const Shape shape = BroadcastShapes(x.shape, ctx.Ints(1));
    if (NumElements(shape) == x.size()) return ctx.AliasInput(shape);
    ctx.SetOutput(0, x.dtype, shape);
    return CopyViewKernel(x.dtype, shape, {BroadcastStrides(x.shape, shape)});
  }
};

// An Expand in which each axis has a new one before it.
class Tile final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const Shape repeats = ctx.Ints(1);
    C2L_CHECK(repeats.size() == x.shape.size() && std::ranges::all_of(repeats, [](int64_t n) { return n >= 0; }),
              "repeats is ", repeats, " but must be ", x.rank(), " numbers that are not negative");
    Shape shape;
    Shape source;
    Shape tiled;
    for (int i = 0; i < x.rank(); ++i) {
      shape.push_back(CheckedMul(repeats[i], x.shape[i]));
      source.insert(source.end(), {1, x.shape[i]});
      tiled.insert(tiled.end(), {repeats[i], x.shape[i]});
    }
    if (NumElements(shape) == x.size()) return ctx.AliasInput(shape);
    ctx.SetOutput(0, x.dtype, shape);
    if (ctx.Output(0).size() == 0) return {};
    return CopyViewKernel(x.dtype, tiled, {BroadcastStrides(source, tiled)});
  }
};

}  // namespace

void RegisterViews(Registry& registry) {
  registry.Add<Transpose>("Transpose");
  registry.Add<Slice>("Slice").Inputs({"X", "starts", "ends", "axes?", "steps?"}).ReadsValues({1, 2, 3, 4});
  registry.Add<Expand>("Expand").Inputs({"X", "shape"}).ReadsValues({1});
  registry.Add<Tile>("Tile").Inputs({"X", "repeats"}).ReadsValues({1});
}

}  // namespace caffe2_lite
