// ScatterElements and ScatterND. Updates are applied in order, so of two at one position the later wins.
#include <algorithm>
#include <array>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/widen.h"
#include "operators/common/arithmetic.h"
#include "operators/common/bytes.h"
#include "operators/common/work_meter.h"
#include "operators/tensor/index_axes.h"
#include "operators/tensor/indexing.h"

namespace caffe2_lite {
namespace {

struct Reduction {
  std::optional<Arithmetic> operation;  // How an update is combined with the element that is there, if at all.
  bool averages = false;
};

Reduction ReadReduction(const Args& args) {
  using enum Arithmetic;
  constexpr std::array<Reduction, 6> kChoices = {{{}, {kAdd}, {kMul}, {kMax}, {kMin}, {kAdd, true}}};
  return kChoices[args.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"})];
}

// Applies the updates to output 0, which holds the data.
using Update = std::function<void(const RunContext& run, const int64_t* offsets)>;

template <class T>
void ReplaceRow(const Row& row) {
  std::copy_n(static_cast<const T*>(row.in[1]), row.count, static_cast<T*>(row.out));
}

Update UpdateEach(RowFn update, const Selection& selection, DType dtype) {
  return [update, count = selection.count, length = selection.slice_length, width = WidthOf(dtype)](
             const RunContext& run, const int64_t* offsets) {
    WorkMeter().InPieces(count, length, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        void* const slice = AddBytes(run.Out(0), offsets[i] * width);
        update({{slice, AddBytes(run.In(2), i * length * width)}, {1, 1}, slice, length});
      }
    });
  };
}

// No sum of elements overflows it.
template <class T>
using Total = std::conditional_t<std::integral<T>, __int128_t, std::conditional_t<sizeof(T) == 4, double, long double>>;

// That of integers is rounded down.
template <class T>
T MeanOf(Total<T> sum, int64_t count) {
  if constexpr (std::integral<T>) {
    if (sum < 0) sum -= count - 1;
  }
  return static_cast<T>(sum / static_cast<Total<T>>(count));
}

// Each element that is updated becomes the mean of itself and its updates.
template <class T>
Update Average(PrepareContext& ctx, const Selection& selection) {
  const int64_t length = selection.slice_length;
  const int64_t slices = ctx.Input(0).size() / length;
  return [=, count = selection.count, counts_at = ctx.ReserveScratch<int64_t>(slices),
          sums_at = ctx.ReserveScratch<Total<T>>(ctx.Input(0).size())](const RunContext& run, const int64_t* offsets) {
    auto* const counts = run.Scratch<int64_t>(counts_at);
    auto* const sums = run.Scratch<Total<T>>(sums_at);
    T* const y = run.Out<T>(0);
    WorkMeter().InPieces(slices, length, [&](int64_t begin, int64_t end) {
      std::fill(counts + begin, counts + end, 1);
      std::copy(y + begin * length, y + end * length, sums + begin * length);
    });
    WorkMeter().InPieces(count, length, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        ++counts[offsets[i] / length];
        for (int64_t j = 0; j < length; ++j) sums[offsets[i] + j] += run.In<T>(2)[i * length + j];
      }
    });
    WorkMeter().InPieces(slices * length, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (const int64_t terms = counts[i / length]; terms > 1) y[i] = MeanOf<T>(sums[i], terms);
      }
    });
  };
}

Update PrepareUpdate(PrepareContext& ctx, const Selection& selection, Reduction reduction) {
  const DType dtype = ctx.Input(0).dtype;
  if (reduction.averages) return NumericTypes::Dispatch(dtype, [&]<class T>() { return Average<T>(ctx, selection); });
  const RowFn row = reduction.operation
                        ? ArithmeticRow(*reduction.operation, dtype, ctx.tuned() && selection.slice_length > 1)
                        : DispatchByWidth(dtype, []<class T>() -> RowFn { return ReplaceRow<T>; });
  return UpdateEach(row, selection, dtype);
}

Kernel PrepareScatter(PrepareContext& ctx, const Selection& selection, Reduction reduction) {
  const TensorInfo& data = reduction.operation ? ctx.Input(0, NumericTypes::kSet) : ctx.Input(0);
  const Shape& updates = ctx.InputLike(2, 0).shape;
  C2L_CHECK(updates == selection.shape, "updates has shape ", updates, " but must have shape ", selection.shape);
  C2L_CHECK(data.size() > 0 || NumElements(updates) == 0, "data is empty, so every index is out of range");
  ctx.SetOutput(0, data.dtype, data.shape);
  if (data.size() == 0) return {};
  ctx.AllowInPlace(0);

  return [=, dtype = data.dtype, size = data.size(), update = PrepareUpdate(ctx, selection, reduction),
          scratch = ctx.ReserveScratch<int64_t>(selection.count)](const RunContext& run) {
    auto* const offsets = run.Scratch<int64_t>(scratch);
    selection.locate(run.In(1), offsets);
    WorkMeter().InPieces(run.Out(0) != run.In(0) ? size : 0, [&](int64_t begin, int64_t end) {
      const int64_t skipped = begin * WidthOf(dtype);
      CopyElements(dtype, AddBytes(run.In(0), skipped), AddBytes(run.Out(0), skipped), end - begin);
    });
    update(run, offsets);
  };
}

class ScatterElements final : public Operator {
 public:
  explicit ScatterElements(const Args& args) : axis_(args.Int("axis", 0)), reduction_(ReadReduction(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    return PrepareScatter(ctx, SelectElements(ctx, axis_), reduction_);
  }

  void Axes(AxisContext& ctx) const { PairsElements(ctx, axis_); }

 private:
  int64_t axis_;
  Reduction reduction_;
};

class ScatterND final : public Operator {
 public:
  explicit ScatterND(const Args& args) : reduction_(ReadReduction(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    return PrepareScatter(ctx, SelectByCoordinates(ctx, /*batch_dims=*/0), reduction_);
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
  Reduction reduction_;
};

// Halves are widened only for a reduction: writing one row of a float16 cache should not convert all of it.
template <class Scatter>
Schema& AddScatter(Registry& registry, const char* type) {
  const auto create = [](const Args& args) {
    std::unique_ptr<OperatorBase> op = std::make_unique<Scatter>(args);
    return ReadReduction(args).operation ? WidenHalves(std::move(op), /*narrowed_outputs=*/1) : std::move(op);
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
}

}  // namespace caffe2_lite
