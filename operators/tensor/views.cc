// Operators whose output is a strided view of their input: Transpose, Slice, Expand and Tile.
#include <algorithm>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/block_copies.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/bytes.h"
#include "operators/common/operands.h"
#include "operators/common/parts.h"
#include "operators/common/strided_copy.h"
#include "operators/common/transposer.h"
#include "operators/tensor/args.h"
#include "operators/tensor/slice.h"

namespace caffe2_lite {
namespace {

// Without `perm`, reverses the axes.
class Transpose final : public OperatorWith<TransposeArgs> {
 public:
  explicit Transpose(const Args& args) : OperatorWith(args) {
    C2L_CHECK(IsPermutation(args_.perm), "perm ", args_.perm, " must name each axis once");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const Shape perm = args_.PermFor(x.rank());
    const Shape shape = Permute(x.shape, perm);
    if (TransposeIsReshape(x.shape, perm)) return ctx.AliasInput(shape);
    ctx.SetOutput(0, x.dtype, shape);
    return [transpose = Transposer(x.dtype, x.shape, perm, ctx.tuned())](const RunContext& run) {
      transpose(run.In(0), run.Out(0), run.threads);
    };
  }

  void Sizes(SizeContext& ctx) const {
    const Fact& x = ctx.Input(0);
    if (!x.rank && args_.perm.empty()) return;
    Dims shape;
    for (const int64_t axis : args_.PermFor(x.rank.value_or(0))) shape.push_back(x.dim(axis));
    ctx.SetShape(0, std::move(shape));
  }
};

Dim SlicedDim(const Dim& length, const Dim& start, const Dim& end, const Dim& step) {
  constexpr int64_t kBeyondAnySize = int64_t{1} << 62;
  if (const std::optional<Shape> n = SizesIn(Dims{length, start, end, step})) {
    return SliceAxis((*n)[0], (*n)[1], (*n)[2], (*n)[3]).count;
  }
  if (!start.Is(0) || !step.Is(1)) return {};
  if (end.Is(length) || end.size() >= kBeyondAnySize) return length;
  if (end.size() >= 0) return length.AtMost(*end.size());
  return end.is_symbolic() && length.size() ? end.AtMost(*length.size()) : Dim();
}

bool IsContiguous(const Shape& shape, const View& view) {
  int64_t dense = 1;
  for (size_t axis = shape.size(); axis-- > 0; dense *= shape[axis]) {
    if (shape[axis] != 1 && view.strides[axis] != dense) return false;
  }
  return true;
}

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
    if (!ctx.tuned() || x.dtype == DType::kString || !IsContiguous(shape, view)) {
      return CopyViewKernel(x.dtype, shape, view);
    }
    BlockCopies copy;
    copy.Add({0, view.offset * WidthOf(x.dtype), 0, 0, NumElements(shape) * WidthOf(x.dtype)});
    return copy;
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

  static void Sizes(SizeContext& ctx) {
    ctx.SetRank(0, ctx.Input(0).rank);
    std::optional<Dims> shape = ctx.ShapeOf(0);
    const std::optional<Dims> starts = ctx.Elements(1);
    const std::optional<Dims> ends = ctx.Elements(2);
    std::optional<Shape> axes = ctx.Ints(3);
    if (!shape || !starts || !ends || !axes) return;
    const std::optional<Dims> steps = ctx.HasInput(4) ? ctx.Elements(4) : Dims(starts->size(), 1);
    while (!ctx.HasInput(3) && axes->size() < starts->size()) axes->push_back(std::ssize(*axes));
    if (!steps || starts->size() != axes->size() || ends->size() != axes->size() || steps->size() != axes->size())
      return;
    for (size_t i = 0; const int axis : NormalizeAxes(*axes, *ctx.Input(0).rank)) {
      (*shape)[axis] = SlicedDim((*shape)[axis], (*starts)[i], (*ends)[i], (*steps)[i]);
      ++i;
    }
    ctx.SetShape(0, shape);

    const std::optional<Dims> list = shape->size() == 1 && axes->size() == 1 ? ctx.Elements(0) : std::nullopt;
    const std::optional<Shape> n = list ? SizesIn(Dims{(*starts)[0], (*ends)[0], (*steps)[0]}) : std::nullopt;
    if (!n) return;
    const AxisSlice slice = SliceAxis(std::ssize(*list), (*n)[0], (*n)[1], (*n)[2]);
    Dims part(slice.count);
    for (int64_t i = 0; i < slice.count; ++i) part[i] = (*list)[slice.first + i * slice.step];
    ctx.SetElements(std::move(part));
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

  static void Sizes(SizeContext& ctx) {
    const std::optional<Dims> target = ctx.Elements(1);
    if (target && ctx.Input(0).rank) ctx.SetShape(0, BroadcastDims(*ctx.ShapeOf(0), *target));
  }

  static std::optional<Args> RowArgs(const Node& node) {
    return node.input(1).count().Is(1) ? std::optional(node.args) : std::nullopt;
  }
};

// An Expand in which each axis has a new one before it.
class Tile final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const Shape repeats = ctx.Ints(1);
    CheckRepeats(repeats, x.rank());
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

  static void Sizes(SizeContext& ctx) {
    ctx.SetRank(0, ctx.Input(0).rank);
    std::optional<Dims> shape = ctx.Elements(1);
    for (int i = 0; shape && i < std::ssize(*shape); ++i) (*shape)[i] = (*shape)[i] * ctx.Input(0).dim(i);
    ctx.SetShape(0, std::move(shape));
  }
};

}  // namespace

void RegisterViews(Registry& registry) {
  registry.Add<Transpose>("Transpose").Axes(KeepsFirstInput).MovesData().Sizes(SizeRuleOf<Transpose>).Selects();
  registry.Add<Slice>("Slice")
      .Inputs({"X", "starts", "ends", "axes?", "steps?"})
      .ReadsValues({1, 2, 3, 4})
      .Axes(Slice::Axes)
      .MovesData()
      .Sizes(Slice::Sizes)
      .Selects()
      .WorksAlong([](const Node& node) { return AxesInInput(node, 3); })
      .PicksAlong([](const Node& node) {
        const std::optional<NamedAxes> named = AxesInInput(node, 3);
        const Shape axes = named ? std::get<Shape>(named->axes) : Shape();
        return axes.size() == 1 ? std::optional(axes[0]) : std::nullopt;
      });
  registry.Add<Expand>("Expand")
      .Inputs({"X", "shape"})
      .ReadsValues({1})
      .Axes(Expand::Axes)
      .MovesData()
      .Sizes(Expand::Sizes)
      .Selects()
      .WorksByRows(Expand::RowArgs);
  registry.Add<Tile>("Tile")
      .Inputs({"X", "repeats"})
      .ReadsValues({1})
      .Axes(Tile::Axes)
      .MovesData()
      .Sizes(Tile::Sizes)
      .Selects();
}

}  // namespace caffe2_lite
