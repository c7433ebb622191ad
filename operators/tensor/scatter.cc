// ScatterElements and ScatterND. Updates are applied in order, so of two at one position the later wins.
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/widen.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/tensor/index_axes.h"
#include "operators/tensor/indexing.h"
#include "operators/tensor/scatter_updates.h"

namespace caffe2_lite {
namespace {

Kernel PrepareScatter(PrepareContext& ctx, ScatterRoutes routes, ScatterReduction reduction) {
  const TensorInfo& data = reduction.operation ? ctx.Input(0, NumericTypes::kSet) : ctx.Input(0);
  const Shape& given = ctx.InputLike(kScatterUpdates, 0).shape;
  const Shape& updates = routes.sources ? routes.sources->shape : given;
  C2L_CHECK(updates == routes.targets.shape, "updates has shape ", updates, " but must have shape ",
            routes.targets.shape);
  C2L_CHECK(data.size() > 0 || NumElements(updates) == 0, "data is empty, so every index is out of range");
  ctx.SetOutput(0, data.dtype, data.shape);
  if (data.size() == 0) return {};
  ctx.AllowInPlace(0);

  return [dtype = data.dtype, size = data.size(),
          update = PrepareUpdates(ctx, std::move(routes), reduction)](const RunContext& run) {
    ParallelForRanges(run.threads, run.Out(0) != run.In(0) ? size : 0, kElementsPerTask,
                      [&](int64_t begin, int64_t end) {
                        const int64_t skipped = begin * WidthOf(dtype);
                        CopyElements(dtype, AddBytes(run.In(0), skipped), AddBytes(run.Out(0), skipped), end - begin);
                      });
    update(run);
  };
}

class ScatterElements final : public Operator {
 public:
  explicit ScatterElements(const Args& args) : axis_(args.Int("axis", 0)), reduction_(ScatterReduction::Read(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const auto targets = IndexedElements::Paired(ctx.Input(0).shape, axis_, ctx.Input(1, IndexTypes::kSet));
    return PrepareScatter(ctx, {targets.Select(1)}, reduction_);
  }

  void Axes(AxisContext& ctx) const { PairsElements(ctx, axis_); }

 private:
  int64_t axis_;
  ScatterReduction reduction_;
};

// A ScatterElements of indices that are repeated by an Expand or a Tile. With `sources`, its updates are a Gather of
// that input along `source_axis`. None of these is carried out.
class ScatterRepeated final : public Operator {
 public:
  explicit ScatterRepeated(const Args& args)
      : axis_(args.Int("axis", 0)),
        source_axis_(args.Int("source_axis", 0)),
        is_tile_(args.Bool("is_tile", false)),
        reduction_(ScatterReduction::Read(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const IndexedElements targets = PairRepeated(ctx, axis_, kScatterSizes, is_tile_);
    if (!ctx.HasInput(kScatterSources)) {
      return PrepareScatter(ctx, {targets.Select(targets.LongestSlice())}, reduction_);
    }
    const auto sources = IndexedElements::Picked(ctx.Input(kScatterUpdates).shape, source_axis_,
                                                 ctx.Input(kScatterSources, IndexTypes::kSet));
    const int64_t length = std::gcd(targets.LongestSlice(), sources.LongestSlice());
    return PrepareScatter(ctx, {targets.Select(length), sources.Select(length)}, reduction_);
  }

 private:
  int64_t axis_;
  int64_t source_axis_;
  bool is_tile_;
  ScatterReduction reduction_;
};

class ScatterND final : public Operator {
 public:
  explicit ScatterND(const Args& args) : reduction_(ScatterReduction::Read(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    return PrepareScatter(ctx, {SelectByCoordinates(ctx, /*batch_dims=*/0)}, reduction_);
  }

  void Axes(AxisContext& ctx) const {
    const int tuples = ctx.Input(1).rank() - 1;
    const int64_t coordinates = ctx.Input(1).shape().back();
    const std::optional<int> axis = ctx.AxisOf(0);
    if (!axis) return;
    // Each position is updated from its own part, where the indices count through them or leave their axis whole.
    const bool is_indexed = *axis < coordinates;
    if (is_indexed && !PicksOwnPositions(ctx, coordinates, *axis)) return;
    const std::optional<int> updated =
        is_indexed ? GrowingAxis(ctx.Input(1).infos, ctx.counts()) : *axis - static_cast<int>(coordinates) + tuples;
    if (ctx.AxisOf(2) != updated) return;
    if (is_indexed) ctx.TakeCounted(1);
    ctx.Keep(0);
    ctx.Keep(2);
  }

 private:
  ScatterReduction reduction_;
};

// Halves are widened only for a reduction: writing one row of a float16 cache should not convert all of it.
template <class Scatter>
Schema& AddScatter(Registry& registry, const char* type) {
  const auto create = [](const Args& args) {
    std::unique_ptr<OperatorBase> op = std::make_unique<Scatter>(args);
    return ScatterReduction::Read(args).operation ? WidenHalves(std::move(op), /*narrowed_outputs=*/1) : std::move(op);
  };
  return registry.Add(Schema(type, create, /*dynamic=*/false))
      .Inputs({"data", "indices", "updates"})
      .Sizes(ShapedLike(0))
      .MovesData()
      .NeedsOpset(29, [](const Node& node) { return node.args.String("reduction", "") == "mean"; });
}

}  // namespace

void RegisterScatter(Registry& registry) {
  AddScatter<ScatterElements>(registry, "ScatterElements").Axes(RuleOf<ScatterElements>);
  AddScatter<ScatterND>(registry, "ScatterND").Axes(RuleOf<ScatterND>);
  AddScatter<ScatterRepeated>(registry, "ScatterRepeated")
      .Inputs({"data", "indices", "updates", "sizes", "sources?"})
      .ReadsValues({kScatterSizes})
      .Internal();
}

}  // namespace caffe2_lite
