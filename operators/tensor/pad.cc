// Operators that surround part of their input with other values: Pad and Trilu.
#include <algorithm>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/grain.h"
#include "operators/common/operands.h"
#include "operators/common/row_copier.h"
#include "operators/common/strided_loop.h"
#include "operators/tensor/args.h"
#include "operators/tensor/padding.h"
#include "operators/tensor/remap.h"

namespace caffe2_lite {
namespace {

class Pad final : public Operator {
 public:
  explicit Pad(const Args& args) : mode_(Padding::ReadMode(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const Padding padding(ctx, mode_);
    if (std::ranges::count(padding.padded(), true) == 0) return ctx.AliasInput(x.shape);
    ctx.SetOutput(0, x.dtype, padding.shape());
    if (ctx.Output(0).size() == 0) return {};

    const auto source = [&](int axis, int64_t position) { return padding.Source(axis, position); };
    return [remap = Remap(x, padding.shape(), padding.padded(), source, ctx.tuned()), zero = Tensor(x.dtype, {}),
            has_value = padding.has_value()](const RunContext& run) {
      remap(run.In(0), has_value ? run.In(2) : zero.raw_data(), run.Out(0), run.threads);
    };
  }

  void Axes(AxisContext& ctx) const {
    ctx.KeepIf(0, [&](int axis) { return !Padding(ctx.Preparing(), mode_).padded()[axis]; });
  }

  static void Sizes(SizeContext& ctx) {
    ctx.SetRank(0, ctx.Input(0).rank);
    std::optional<Dims> shape = ctx.ShapeOf(0);
    const std::optional<Dims> pads = ctx.Elements(1);
    if (!shape || !pads || !ctx.Ints(3)) return;
    const std::vector<int> axes =
        (ctx.HasInput(3) ? NormalizeAxes : NormalizeAxesOrAll)(*ctx.Ints(3), *ctx.Input(0).rank);
    if (pads->size() != 2 * axes.size()) return;
    for (size_t i = 0; i < axes.size(); ++i)
      (*shape)[axes[i]] = (*shape)[axes[i]] + ((*pads)[i] + (*pads)[i + axes.size()]);
    ctx.SetShape(0, std::move(shape));
  }

  static std::optional<NamedAxes> Along(const Node& node) {
    return node.inputs[3] != nullptr ? AxesInInput(node, 3) : NamedAxes{Shape(), 3};
  }

 private:
  Padding::Mode mode_;
};

// Keeps the triangle of each matrix that lies above or below diagonal k, the diagonal included, and zeroes the rest.
class Trilu final : public OperatorWith<TriluArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    C2L_CHECK(x.rank() >= 2, "X has rank ", x.rank(), " but must have at least rank 2");
    const AxisSplit matrices = SplitAtAxis(x.shape, -2);
    const int64_t rows = matrices.length;
    const int64_t cols = matrices.inner;
    const int64_t k = std::clamp<int64_t>(ctx.HasInput(1) ? ScalarInt(ctx, 1) : 0, -rows, cols);
    ctx.SetOutput(0, x.dtype, x.shape);
    if (x.size() == 0) return {};

    // Small matrices come in batches that stay in the first-level cache, and one row of all of them is made at once.
    constexpr int64_t kBatchElements = 4096;
    const int64_t batch = std::min(matrices.outer, GrainFor(kBatchElements, rows * cols));
    return [=, upper = args_.upper, zeros = Tensor(x.dtype, {cols})](const RunContext& run) {
      const int64_t width = WidthOf(zeros.dtype());
      const int64_t grain = GrainFor(kElementsPerTask, batch * cols);
      ParallelForRanges(run.threads, CeilDiv(matrices.outer, batch) * rows, grain, [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t first = task / rows * batch;
          const int64_t row = task % rows;
          const int64_t count = std::min(batch, matrices.outer - first);
          const auto at = [&](auto* data, int64_t col) {
            return AddBytes(data, ((first * rows + row) * cols + col) * width);
          };
          const int64_t left = std::clamp<int64_t>(row + k + (upper ? 0 : 1), 0, cols);
          const int64_t kept = upper ? cols - left : left;
          RowCopier(zeros.dtype(), kept)
              .Strided(at(run.In(0), upper ? left : 0), rows * cols, at(run.Out(0), upper ? left : 0), rows * cols,
                       count);
          RowCopier(zeros.dtype(), cols - kept)
              .Strided(zeros.raw_data(), 0, at(run.Out(0), upper ? 0 : left), rows * cols, count);
        }
      });
    };
  }

  static void Axes(AxisContext& ctx) {
    ctx.KeepIf(0, [&](int axis) { return axis < ctx.Input(0).rank() - 2; });
  }
};

}  // namespace

void RegisterPad(Registry& registry) {
  registry.Add<Pad>("Pad")
      .Inputs({"X", "pads", "constant_value?", "axes?"})
      .ReadsValues({1, 3})
      .Axes(RuleOf<Pad>)
      .MovesData()
      .Sizes(Pad::Sizes)
      .WorksAlong(Pad::Along);
  registry.Add<Trilu>("Trilu").Inputs({"X", "k?"}).ReadsValues({1}).Axes(Trilu::Axes).MovesData().Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
