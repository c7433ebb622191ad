// ScatterElements and ScatterND. Updates are applied in order, so of two at one position the later wins.
#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/widen.h"
#include "operators/common/arithmetic.h"
#include "operators/common/bytes.h"
#include "operators/tensor/indexing.h"

namespace caffe2_lite {
namespace {

// How an update is combined with the element that is there. Empty if it replaces it.
using Combination = std::optional<Arithmetic>;

Combination ReadReduction(const Args& args) {
  using enum Arithmetic;
  constexpr std::array<Combination, 5> kChoices = {std::nullopt, kAdd, kMul, kMax, kMin};
  return kChoices[args.Choice("reduction", {"none", "add", "mul", "max", "min"})];
}

template <class T>
void ReplaceRow(const Row& row) {
  std::copy_n(static_cast<const T*>(row.in[1]), row.count, static_cast<T*>(row.out));
}

Kernel PrepareScatter(PrepareContext& ctx, const Selection& selection, Combination combination) {
  const TensorInfo& data = combination ? ctx.Input(0, NumericTypes::kSet) : ctx.Input(0);
  const Shape& updates = ctx.InputLike(2, 0).shape;
  C2L_CHECK(updates == selection.shape, "updates has shape ", updates, " but must have shape ", selection.shape);
  C2L_CHECK(data.size() > 0 || NumElements(updates) == 0, "data is empty, so every index is out of range");
  ctx.SetOutput(0, data.dtype, data.shape);
  ctx.AllowInPlace(0);

  const RowFn update = combination ? ArithmeticRow(*combination, data.dtype, ctx.tuned() && selection.slice_length > 1)
                                   : DispatchByWidth(data.dtype, []<class T>() -> RowFn { return ReplaceRow<T>; });
  return [=, dtype = data.dtype, size = data.size(),
          scratch = ctx.ReserveScratch<int64_t>(selection.count)](const RunContext& run) {
    auto* const offsets = run.Scratch<int64_t>(scratch);
    selection.locate(run.In(1), offsets);
    if (run.Out(0) != run.In(0)) CopyElements(dtype, run.In(0), run.Out(0), size);
    const int64_t width = WidthOf(dtype);
    const int64_t length = selection.slice_length;
    for (int64_t i = 0; i < selection.count; ++i) {
      void* const slice = AddBytes(run.Out(0), offsets[i] * width);
      update({{slice, AddBytes(run.In(2), i * length * width)}, {1, 1}, slice, length});
    }
  };
}

class ScatterElements final : public Operator {
 public:
  explicit ScatterElements(const Args& args) : axis_(args.Int("axis", 0)), combination_(ReadReduction(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    return PrepareScatter(ctx, SelectElements(ctx, axis_), combination_);
  }

 private:
  int64_t axis_;
  Combination combination_;
};

class ScatterND final : public Operator {
 public:
  explicit ScatterND(const Args& args) : combination_(ReadReduction(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    return PrepareScatter(ctx, SelectByCoordinates(ctx, /*batch_dims=*/0), combination_);
  }

 private:
  Combination combination_;
};

// Halves are widened only for a reduction: writing one row of a float16 cache should not convert all of it.
template <class Scatter>
void AddScatter(Registry& registry, const char* type) {
  const auto create = [](const Args& args) {
    std::unique_ptr<OperatorBase> op = std::make_unique<Scatter>(args);
    return ReadReduction(args) ? WidenHalves(std::move(op), /*narrowed_outputs=*/1) : std::move(op);
  };
  registry.Add(Schema(type, create, /*dynamic=*/false)).Inputs({"data", "indices", "updates"});
}

}  // namespace

void RegisterScatter(Registry& registry) {
  AddScatter<ScatterElements>(registry, "ScatterElements");
  AddScatter<ScatterND>(registry, "ScatterND");
}

}  // namespace caffe2_lite
