// Operators that move the blocks of an image or the steps of a sequence.
#include <algorithm>
#include <type_traits>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/memory/undo_log.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/state_writer.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/grain.h"
#include "operators/common/operands.h"
#include "operators/common/strided_copy.h"
#include "operators/common/transposer.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

// DepthToSpace and its inverse. The channels of the deep image are [row in block, column in block, channel] in the mode
// DCR, and [channel, row in block, column in block] in CRD.
class MoveBlocks final : public OperatorWith<MoveBlocksArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    C2L_CHECK(x.rank() == 4, "X has shape ", x.shape, " but must be [N,C,H,W]");
    const int64_t area = CheckedMul(args_.block, args_.block);
    C2L_CHECK(args_.to_space ? x.shape[1] % area == 0 : x.shape[2] % args_.block == 0 && x.shape[3] % args_.block == 0,
              "X has shape ", x.shape, ", which does not divide into blocks of ", args_.block, " by ", args_.block);
    const int64_t n = x.shape[0];
    const int64_t c = x.shape[1] / (args_.to_space ? area : 1);
    const int64_t h = x.shape[2] / (args_.to_space ? 1 : args_.block);
    const int64_t w = x.shape[3] / (args_.to_space ? 1 : args_.block);
    const Shape wide = {n, c, h, args_.block, w, args_.block};
    const Shape to_deep = args_.channel_first ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4};
    NumElements(wide);  // Rules out overflow below.
    ctx.SetOutput(0, x.dtype,
                  args_.to_space ? Shape{n, c, h * args_.block, w * args_.block} : Shape{n, c * area, h, w});
    const Transposer transpose(x.dtype, args_.to_space ? Permute(wide, to_deep) : wide,
                               args_.to_space ? InversePermutation(to_deep) : to_deep, ctx.tuned());
    return [transpose](const RunContext& run) { transpose(run.In(0), run.Out(0), run.threads); };
  }

  void Sizes(SizeContext& ctx) const {
    const Fact& x = ctx.Input(0);
    const Dim block = args_.block;
    ctx.SetShape(0, args_.to_space ? Dims{x.dim(0), x.dim(1) / block / block, x.dim(2) * block, x.dim(3) * block}
                                   : Dims{x.dim(0), x.dim(1) * block * block, x.dim(2) / block, x.dim(3) / block});
  }
};

// Crops, or pads with zeros, equally at both ends of each axis. An odd element goes or comes at the far end.
class CenterCropPad final : public Operator {
 public:
  explicit CenterCropPad(const Args& args) : axes_(args.Ints("axes")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const std::vector<int> axes = NormalizeAxesOrAll(axes_, x.rank());
    const Shape sizes = ctx.Ints(1);
    C2L_CHECK(sizes.size() == axes.size(), "shape is ", sizes, " but must have a size for each of ", axes.size(),
              " axes");
    Shape shape = x.shape;
    for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
    ctx.SetOutput(0, x.dtype, shape);

    Shape kept(x.rank());
    View from = {StridesOf(x.shape)};
    View to = {StridesOf(shape)};
    for (int axis = 0; axis < x.rank(); ++axis) {
      kept[axis] = std::min(x.shape[axis], shape[axis]);
      from.offset += (x.shape[axis] - kept[axis]) / 2 * from.strides[axis];
      to.offset += (shape[axis] - kept[axis]) / 2 * to.strides[axis];
    }
    return [copy = StridedCopy(x.dtype, kept, from, to), zero = Tensor(x.dtype, {}),
            zeros = kept == shape ? 0 : NumElements(shape)](const RunContext& run) {
      FillElements(zero.dtype(), zero.raw_data(), run.Out(0), zeros);
      copy(run.In(0), run.Out(0), run.threads);
    };
  }

  void Sizes(SizeContext& ctx) const {
    std::optional<Dims> shape = ctx.ShapeOf(0);
    if (!shape) return;
    const std::vector<int> axes = NormalizeAxesOrAll(axes_, *ctx.Input(0).rank);
    Dims sizes = ctx.Elements(1).value_or(Dims());
    sizes.resize(axes.size());
    for (size_t i = 0; i < axes.size(); ++i) (*shape)[axes[i]] = sizes[i];
    ctx.SetShape(0, std::move(shape));
  }

 private:
  Shape axes_;
};

void CheckOnePerSequence(const PrepareContext& ctx, int input, int64_t batch) {
  const Shape& shape = ctx.Input(input, {DType::kInt64}).shape;
  C2L_CHECK(shape == Shape{batch}, ctx.InputName(input), " has shape ", shape, " but the batch has size ", batch);
}

// Reverses the first steps of each sequence, and copies the rest.
class ReverseSequence final : public Operator {
 public:
  explicit ReverseSequence(const Args& args) : time_axis_(args.Int("time_axis", 0)) {
    const int64_t batch_axis = args.Int("batch_axis", 1);
    C2L_CHECK((time_axis_ == 0 || time_axis_ == 1) && batch_axis == 1 - time_axis_, "time_axis is ", time_axis_,
              " and batch_axis ", batch_axis, " but one must be 0 and the other 1");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    C2L_CHECK(x.rank() >= 2, "X has shape ", x.shape, " but needs a time axis and a batch axis");
    const int64_t steps = x.shape[time_axis_];
    const int64_t batch = x.shape[1 - time_axis_];
    CheckOnePerSequence(ctx, 1, batch);
    ctx.SetOutput(0, x.dtype, x.shape);
    const int64_t inner = SplitAtAxis(x.shape, 1).inner;
    return [=, rows = RowCopier(x.dtype, inner), step = (time_axis_ == 0 ? batch : 1) * inner,
            sequence = (time_axis_ == 0 ? 1 : steps) * inner](const RunContext& run) {
      ParallelForRanges(run.threads, batch, GrainFor(kElementsPerTask, steps * inner), [&](int64_t begin, int64_t end) {
        for (int64_t b = begin; b < end; ++b) {
          const int64_t length = run.In<int64_t>(1)[b];
          C2L_CHECK(length >= 0 && length <= steps, "sequence_lens holds ", length, " but X has ", steps, " steps");
          const auto at = [&](auto* data, int64_t t) {
            return AddBytes(data, (b * sequence + t * step) * rows.width());
          };
          if (length > 0) rows.Strided(at(run.In(0), length - 1), -step, at(run.Out(0), 0), step, length);
          if (length < steps) rows.Strided(at(run.In(0), length), step, at(run.Out(0), length), step, steps - length);
        }
      });
    };
  }

  void Axes(AxisContext& ctx) const {
    ctx.KeepExcept(0, time_axis_);
    ctx.Keep(1);
  }

 private:
  int64_t time_axis_;
};

// Writes `update` into a cache along `axis`, from a position that each sequence of the batch has for itself.
// As a StateWriter it overwrites the cache of a Stream.
template <class Base>
class TensorScatter final : public Base {
 public:
  explicit TensorScatter(const Args& args)
      : axis_(args.Int("axis", -2)), circular_(args.Choice("mode", {"linear", "circular"}) == 1) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& cache = ctx.Input(0);
    const TensorInfo& update = ctx.InputLike(1, 0);
    const int axis = NormalizeAxis(axis_, cache.rank());
    C2L_CHECK(axis > 0, "axis must not be 0, which is the batch");
    Shape needed = cache.shape;
    if (update.rank() == cache.rank()) needed[axis] = std::min(update.shape[axis], cache.shape[axis]);
    C2L_CHECK(update.shape == needed, "update has shape ", update.shape, " but may differ from the cache's ",
              cache.shape, " only by being shorter along axis ", axis);
    if (ctx.HasInput(2)) CheckOnePerSequence(ctx, 2, cache.shape[0]);
    ctx.SetOutput(0, cache.dtype, cache.shape);
    ctx.AllowInPlace(0);

    return [this, dtype = cache.dtype, split = SplitAtAxis(cache.shape, axis), batch = cache.shape[0],
            steps = needed[axis]](const RunContext& run) {
      if (run.Out(0) != run.In(0)) CopyElements(dtype, run.In(0), run.Out(0), split.outer * split.length * split.inner);
      const int64_t bytes = split.inner * WidthOf(dtype);
      for (int64_t block = 0; block < split.outer; ++block) {
        const int64_t index = run.In(2) != nullptr ? run.In<int64_t>(2)[block / (split.outer / batch)] : 0;
        const int64_t start = Start(index, steps, split.length);
        const int64_t before_wrap = std::min(steps, split.length - start);
        const void* const from = AddBytes(run.In(1), block * steps * bytes);
        void* const to = AddBytes(run.Out(0), block * split.length * bytes);
        if constexpr (std::is_same_v<Base, StateWriter>) {
          UndoLog::Save(AddBytes(to, start * bytes), before_wrap * bytes);
          UndoLog::Save(to, (steps - before_wrap) * bytes);
        }
        CopyElements(dtype, from, AddBytes(to, start * bytes), before_wrap * split.inner);
        CopyElements(dtype, AddBytes(from, before_wrap * bytes), to, (steps - before_wrap) * split.inner);
      }
    };
  }

 private:
  int64_t Start(int64_t index, int64_t steps, int64_t capacity) const {
    if (circular_) return (index % capacity + capacity) % capacity;
    C2L_CHECK(index >= 0 && index <= capacity - steps, "write_indices holds ", index, ", from where ", steps,
              " steps do not fit in a cache of ", capacity);
    return index;
  }

  int64_t axis_;
  bool circular_;
};

}  // namespace

void RegisterRearrange(Registry& registry) {
  registry.Add<MoveBlocks>("DepthToSpace", true).Axes(BySample()).MovesData().Sizes(SizeRuleOf<MoveBlocks>).Selects();
  registry.Add<MoveBlocks>("SpaceToDepth", false)
      .Axes(BySample())
      .MovesData()
      .Sizes(SizeRuleOf<MoveBlocks>)
      .Selects()
      .NeedsOpset(28, WithArgument("mode"));
  registry.Add<CenterCropPad>("CenterCropPad")
      .Inputs({"X", "shape"})
      .ReadsValues({1})
      .Axes(KeepsFirstInput)
      .MovesData()
      .Sizes(SizeRuleOf<CenterCropPad>);
  registry.Add<ReverseSequence>("ReverseSequence")
      .Inputs({"X", "sequence_lens"})
      .Axes(RuleOf<ReverseSequence>)
      .MovesData()
      .Sizes(ShapedLike(0))
      .NeedsOpset(28, WithInputOf({DType::kBFloat16}));
  registry.Add<TensorScatter<StateWriter>>("ScatterIntoState")
      .Inputs({"past_cache", "update", "write_indices?"})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(ShapedLike(0));
  registry.Add<TensorScatter<Operator>>("TensorScatter")
      .Inputs({"past_cache", "update", "write_indices?"})
      .Axes(BySample({0, 1, 2}))
      .MovesData()
      .Sizes(ShapedLike(0))
      .NeedsOpset(24);
}

}  // namespace caffe2_lite
