// Operators whose output is a strided view of their input: Transpose, Slice, Expand and Tile.
#include <algorithm>
#include <numeric>

#include "caffe2_lite/operator/registry.h"
#include "operators/common/operands.h"
#include "operators/common/strided_copy.h"
#include "operators/common/transposer.h"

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

struct AxisSlice {
  int64_t first;
  int64_t count;
  int64_t step;
};

// The bounds count from the end if negative and are then clamped. Any int64 is safe for all three.
AxisSlice SliceAxis(int64_t length, int64_t start, int64_t end, int64_t step) {
  C2L_CHECK(step != 0, "a step must not be 0");
  if (length == 0) return {0, 0, 1};
  if (start < 0) start += length;
  if (end < 0) end += length;
  step = std::clamp(step, -length, length);
  const int64_t first = std::clamp<int64_t>(start, 0, step > 0 ? length : length - 1);
  const int64_t distance =
      step > 0 ? std::clamp<int64_t>(end, 0, length) - first : first - std::clamp<int64_t>(end, -1, length - 1);
  return {first, CeilDiv(std::max<int64_t>(distance, 0), std::abs(step)), step};
}

class Slice final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const Shape starts = ctx.Ints(1);
    const Shape ends = ctx.Ints(2);
    Shape axes(starts.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (ctx.HasInput(3)) axes = ctx.Ints(3);
    const Shape steps = ctx.HasInput(4) ? ctx.Ints(4) : Shape(starts.size(), 1);
    C2L_CHECK(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(), "starts ",
              starts, ", ends ", ends, ", axes ", axes, " and steps ", steps, " must have one length");

    Shape shape = x.shape;
    View view = {StridesOf(x.shape)};
    bool is_whole = true;
    for (size_t i = 0; const int axis : NormalizeAxes(axes, x.rank())) {
      const AxisSlice slice = SliceAxis(x.shape[axis], starts[i], ends[i], steps[i]);
      is_whole &= slice.count == x.shape[axis] && slice.first == 0;
      shape[axis] = slice.count;
      if (slice.count > 0) view.offset += slice.first * view.strides[axis];
      view.strides[axis] *= slice.step;
      ++i;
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
