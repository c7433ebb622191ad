// Operators that surround part of their input with other values: Pad and Trilu.
#include <algorithm>

#include "caffe2_lite/base/thread_pool.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/bytes.h"
#include "operators/common/operands.h"
#include "operators/common/strided_copy.h"
#include "operators/tensor/remap.h"

namespace caffe2_lite {
namespace {

// A negative pad crops. The other side is then padded from what is left.
class Pad final : public Operator {
 public:
  explicit Pad(const Args& args)
      : mode_(static_cast<Mode>(args.Choice("mode", {"constant", "reflect", "edge", "wrap"}))) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const bool has_value = ctx.HasInput(2) && ctx.Input(2).size() > 0;
    if (has_value) CheckScalar("constant_value", ctx.InputLike(2, 0).shape);
    const Shape pads = ctx.Ints(1);
    const std::vector<int> axes = (ctx.HasInput(3) ? NormalizeAxes : NormalizeAxesOrAll)(ctx.Ints(3), x.rank());
    C2L_CHECK(pads.size() == 2 * axes.size(), "pads is ", pads, " but must have two numbers for each of ", axes.size(),
              " axes");
    if (std::ranges::all_of(pads, [](int64_t pad) { return pad == 0; })) return ctx.AliasInput(x.shape);

    Shape shape = x.shape;
    std::vector<Layout> layouts(x.rank());
    std::vector<bool> padded(x.rank());
    for (size_t i = 0; const int axis : axes) {
      const int64_t before = pads[i];
      const int64_t after = pads[i++ + axes.size()];
      shape[axis] = CheckedAdd(CheckedAdd(x.shape[axis], before), after);
      layouts[axis] = LayOut(axis, x.shape[axis], before, after);
      padded[axis] = before != 0 || after != 0;
    }
    ctx.SetOutput(0, x.dtype, shape);
    if (ctx.Output(0).size() == 0) return {};

    const auto source = [&](int axis, int64_t position) { return Source(layouts[axis], position); };
    return [remap = Remap(x, shape, padded, source), zero = Tensor(x.dtype, {}), has_value](const RunContext& run) {
      remap(run.In(0), has_value ? run.In(2) : zero.raw_data(), run.Out(0), run.threads);
    };
  }

 private:
  enum class Mode : uint8_t { kConstant, kReflect, kEdge, kWrap };

  // Along one axis, `kept` input elements from `first` on land at `start` in the output.
  struct Layout {
    int64_t first;
    int64_t kept;
    int64_t start;
  };

  Layout LayOut(int axis, int64_t length, int64_t before, int64_t after) const {
    const int64_t kept = CheckedAdd(length + std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
    C2L_CHECK(kept >= 0, "pads ", before, " and ", after, " crop more than the ", length, " elements of axis ", axis);
    C2L_CHECK(kept > 0 || mode_ == Mode::kConstant || std::max(before, after) <= 0, "axis ", axis,
              " has no element to pad with");
    return {-std::min<int64_t>(before, 0), kept, std::max<int64_t>(before, 0)};
  }

  int64_t Source(const Layout& layout, int64_t position) const {
    const auto& [first, kept, start] = layout;
    const int64_t i = position - start;
    if (i >= 0 && i < kept) return first + i;
    if (mode_ == Mode::kConstant) return Remap::kOutside;
    if (mode_ == Mode::kEdge || kept == 1) return i < 0 ? first : first + kept - 1;
    const int64_t period = mode_ == Mode::kWrap ? kept : 2 * (kept - 1);
    const int64_t phase = (i % period + period) % period;
    return first + (phase < kept ? phase : period - phase);
  }

  Mode mode_;
};

// Keeps the triangle of each matrix that lies above or below diagonal k, the diagonal included, and zeroes the rest.
class Trilu final : public Operator {
 public:
  explicit Trilu(const Args& args) : upper_(args.Bool("upper", true)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    C2L_CHECK(x.rank() >= 2, "X has rank ", x.rank(), " but must have at least rank 2");
    const AxisSplit matrices = SplitAtAxis(x.shape, -2);
    const int64_t rows = matrices.length;
    const int64_t cols = matrices.inner;
    const int64_t k = std::clamp<int64_t>(ctx.HasInput(1) ? ScalarInt(ctx, 1) : 0, -rows, cols);
    ctx.SetOutput(0, x.dtype, x.shape);

    return [=, upper = upper_, dtype = x.dtype, zero = Tensor(x.dtype, {})](const RunContext& run) {
      const int64_t width = WidthOf(dtype);
      const int64_t grain = CeilDiv(kElementsPerTask, cols);
      ParallelForRanges(run.threads, matrices.outer * rows, grain, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          const auto at = [&](auto* data, int64_t col) { return AddBytes(data, (row * cols + col) * width); };
          const int64_t left = std::clamp<int64_t>(row % rows + k + (upper ? 0 : 1), 0, cols);
          const int64_t kept = upper ? cols - left : left;
          CopyElements(dtype, at(run.In(0), upper ? left : 0), at(run.Out(0), upper ? left : 0), kept);
          FillElements(dtype, zero.raw_data(), at(run.Out(0), upper ? 0 : left), cols - kept);
        }
      });
    };
  }

 private:
  bool upper_;
};

}  // namespace

void RegisterPad(Registry& registry) {
  registry.Add<Pad>("Pad").Inputs({"X", "pads", "constant_value?", "axes?"}).ReadsValues({1, 3});
  registry.Add<Trilu>("Trilu").Inputs({"X", "k?"}).ReadsValues({1});
}

}  // namespace caffe2_lite
