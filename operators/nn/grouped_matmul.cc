// The product of a mixture of experts. With constant weights a rewrite puts PackedGroupedMatMul in its place.
#include "operators/nn/grouped_matmul.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/work_meter.h"
#include "operators/nn/product.h"

namespace caffe2_lite {
namespace {

using enum GroupedMatMulArgs::Input;

// The rows of one product. Each packs its matrix again, so they must not be few.
constexpr int64_t kBlockRows = 192;

template <class T>
class GroupedKernel {
 public:
  // `product` is that of one row.
  GroupedKernel(PrepareContext& ctx, const Product& product) : product_(product), choices_(ctx) {
    const int64_t rows = std::min(kBlockRows, choices_.size());
    rows_ = ctx.ReserveScratch<T>(CheckedMul(rows, product.k));
    results_ = ctx.ReserveScratch<T>(CheckedMul(rows, product.n));
    int64_t packing = 0;
    for (int64_t count = 1; count <= rows; ++count) packing = std::max(packing, ProductOf(count).ScratchBytes());
    packing_ = ctx.ReserveScratch<std::byte>(packing);
  }

  void operator()(const RunContext& run) const {
    choices_.Sort(run);
    for (int64_t group = 0; group < choices_.groups(); ++group) {
      const std::span<const int64_t> choices = choices_.Of(run, group);
      for (int64_t first = 0; first < std::ssize(choices); first += kBlockRows) {
        Multiply(run, group, &choices[first], std::min(kBlockRows, std::ssize(choices) - first));
      }
    }
  }

 private:
  Product ProductOf(int64_t rows) const {
    Product product = product_;
    product.m = rows;
    return product;
  }

  void Multiply(const RunContext& run, int64_t group, const int64_t* choices, int64_t count) const {
    CheckInterrupt();
    const int64_t k = product_.k;
    const int64_t n = product_.n;
    T* const rows = run.Scratch<T>(rows_);
    T* const results = run.Scratch<T>(results_);
    for (int64_t i = 0; i < count; ++i) std::copy_n(run.In<T>(kX) + choices_.RowOf(choices[i]) * k, k, rows + i * k);
    ProductOf(count)(rows, run.In<T>(kWeights) + group * k * n, results, run.Scratch<std::byte>(packing_), run.threads);
    for (int64_t i = 0; i < count; ++i) {
      T* const y = run.Out<T>(0) + choices[i] * n;
      std::copy_n(results + i * n, n, y);
      if (run.In(kBias) != nullptr) std::transform(y, y + n, run.In<T>(kBias) + group * n, y, std::plus());
    }
  }

  Product product_;
  ChoicesByGroup choices_;
  // Scratch memory.
  size_t rows_;
  size_t results_;
  size_t packing_;
};

class GroupedMatMul final : public OperatorWith<GroupedMatMulArgs> {
 public:
  explicit GroupedMatMul(const Args& args) : OperatorWith(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    args_.ShapeOutput(ctx);
    if (ctx.Output(0).size() == 0) return {};
    const TensorInfo& x = ctx.Input(kX);
    const Product product = {x.dtype, ctx.tuned(), 1, ctx.Output(0).shape[2], x.shape[1], false, args_.transposed};
    return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel { return GroupedKernel<T>(ctx, product); });
  }

  void Sizes(SizeContext& ctx) const { args_.Sizes(ctx); }
};

}  // namespace

void GroupedMatMulArgs::ShapeOutput(PrepareContext& ctx) const {
  const TensorInfo& x = ctx.Input(kX, FloatTypes::kSet);
  const Shape& w = ctx.InputLike(kWeights, kX).shape;
  const Shape& indices = ctx.Input(kIndices, IndexTypes::kSet).shape;
  C2L_CHECK(x.rank() == 2, "X has shape ", x.shape, " but must be a matrix");
  const int64_t k = x.shape[1];
  C2L_CHECK(w.size() == 3 && w[transposed ? 2 : 1] == k, "W has shape ", w, " but must be ",
            transposed ? StrCat("[groups,N,", k, "]") : StrCat("[groups,", k, ",N]"));
  C2L_CHECK(indices.size() == 2 && indices[0] == x.shape[0], "group_indices has shape ", indices, " but must be [",
            x.shape[0], ",choices]");
  const int64_t n = w[transposed ? 1 : 2];
  const Shape bias = {w[0], n};
  C2L_CHECK(!ctx.HasInput(kBias) || ctx.InputLike(kBias, kX).shape == bias, "B must have shape ", bias);
  ctx.SetOutput(0, x.dtype, {indices[0], indices[1], n});
}

void GroupedMatMulArgs::Sizes(SizeContext& ctx) const {
  const Fact& indices = ctx.Input(kIndices);
  ctx.SetShape(0, Dims{indices.dim(0), indices.dim(1), ctx.Input(kWeights).dim(transposed ? 1 : 2)});
}

ChoicesByGroup::ChoicesByGroup(PrepareContext& ctx)
    : has_wide_indices_(ctx.Input(kIndices).dtype == DType::kInt64),
      groups_(ctx.Input(kWeights).shape[0]),
      choices_(ctx.Input(kIndices).size()),
      choices_per_row_(ctx.Input(kIndices).shape[1]),
      ends_(ctx.ReserveScratch<int64_t>(groups_)),
      order_(ctx.ReserveScratch<int64_t>(choices_)) {}

void ChoicesByGroup::Sort(const RunContext& run) const {
  auto* const ends = run.Scratch<int64_t>(ends_);
  auto* const order = run.Scratch<int64_t>(order_);
  std::fill_n(ends, groups_, 0);
  WorkMeter meter;
  for (int64_t i = 0; i < choices_; ++i, meter.Add()) ++ends[GroupOf(run, i)];
  std::exclusive_scan(ends, ends + groups_, ends, int64_t{0});
  for (int64_t i = 0; i < choices_; ++i, meter.Add()) order[ends[GroupOf(run, i)]++] = i;
}

std::span<const int64_t> ChoicesByGroup::All(const RunContext& run) const {
  return {run.Scratch<int64_t>(order_), static_cast<size_t>(choices_)};
}

std::span<const int64_t> ChoicesByGroup::Of(const RunContext& run, int64_t group) const {
  const auto* const ends = run.Scratch<int64_t>(ends_);
  return All(run).first(ends[group]).subspan(group > 0 ? ends[group - 1] : 0);
}

int64_t ChoicesByGroup::GroupOf(const RunContext& run, int64_t choice) const {
  const int64_t group = has_wide_indices_ ? run.In<int64_t>(kIndices)[choice] : run.In<int32_t>(kIndices)[choice];
  C2L_CHECK(group >= 0 && group < groups_, "group_indices holds ", group, " but there are ", groups_, " groups");
  return group;
}

void RegisterGroupedMatMul(Registry& registry) {
  registry.Add<GroupedMatMul>("GroupedMatMul")
      .Inputs({"X", "W", "group_indices", "B?"})
      .WidensHalves()
      .Axes(BySample({0, 2}))
      .Sizes(SizeRuleOf<GroupedMatMul>)
      .NeedsOpset(29);
}

}  // namespace caffe2_lite
