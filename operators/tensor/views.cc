// Operators whose output is a strided view of their input: Transpose, Slice, Expand and Tile.
#include <algorithm>
#include <numeric>

#include "caffe2_lite/graph/axis_rule.h"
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

  // Along the positions it may take the same of each, or a part of the last.
  static void Axes(AxisContext& ctx) {
    const std::optional<int> axis = ctx.AxisOf(0);
    if (!axis) return;
    const std::vector<AxisSlice> one = SliceAxes(ctx.Preparing());
    const int64_t each = ctx.Input(0).shape()[*axis];
    const AxisSlice first = one[*axis];
    const bool is_whole = first.first == 0 && first.count == each;
    bool takes_each =
        first.step > 0 && (is_whole || (ctx.Input(0).fact.outer == 1 && first.count * first.step == each));
    bool takes_last = first.step > 0 && ctx.Input(0).fact.outer == 1;
    for (int trial = 1; trial < ctx.trials(); ++trial) {
      std::vector<AxisSlice> slices = SliceAxes(ctx.Preparing(trial));
      const AxisSlice slice = std::exchange(slices[*axis], first);
      if (slices != one) return;
      const int64_t count = ctx.counts()[trial];
      takes_each &= slice == AxisSlice{first.first, first.count * count, first.step};
      takes_last &= slice == AxisSlice{first.first + each * (count - 1), first.count, first.step};
    }
    if (!takes_each && !takes_last) return;
    ctx.Keep(0);
    for (int input = 1; input < ctx.num_inputs(); ++input) ctx.TakeCounted(input);
    if (!takes_each) ctx.EndWithLast(0);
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

  static void Axes(AxisContext& ctx) {
    ctx.Keep(0);
    ctx.TakeCounted(1);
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

  static void Axes(AxisContext& ctx) {
    ctx.TakeCounted(1);
    if (const std::optional<int> axis = ctx.AxisOf(0))
      ctx.KeepAs(0, ctx.Input(0).fact.outer * ctx.Preparing().Ints(1)[*axis]);
  }
};

}  // namespace

void RegisterViews(Registry& registry) {
  registry.Add<Transpose>("Transpose").Axes(KeepsFirstInput).MovesData();
  registry.Add<Slice>("Slice")
      .Inputs({"X", "starts", "ends", "axes?", "steps?"})
      .ReadsValues({1, 2, 3, 4})
      .Axes(Slice::Axes)
      .MovesData();
  registry.Add<Expand>("Expand").Inputs({"X", "shape"}).ReadsValues({1}).Axes(Expand::Axes).MovesData();
  registry.Add<Tile>("Tile").Inputs({"X", "repeats"}).ReadsValues({1}).Axes(Tile::Axes).MovesData();
}

}  // namespace caffe2_lite
