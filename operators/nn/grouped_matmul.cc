// The product of a mixture of experts: each row of X is multiplied by the matrices that its indices choose.
#include <algorithm>
#include <functional>
#include <numeric>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/work_meter.h"
#include "operators/nn/product.h"

namespace caffe2_lite {
namespace {

enum Input : uint8_t { kX, kWeights, kIndices, kBias };

// The rows of one product. Each packs its matrix again, so they must not be few.
constexpr int64_t kBlockRows = 192;

// The choices are sorted by group, so that all the rows of a group go through its matrix together.
template <class T>
class GroupedKernel {
 public:
  // `product` is that of one row.
  GroupedKernel(PrepareContext& ctx, const Product& product)
      : product_(product),
        has_wide_indices_(ctx.Input(kIndices).dtype == DType::kInt64),
        groups_(ctx.Input(kWeights).shape[0]),
        choices_(ctx.Input(kIndices).size()),
        choices_per_row_(ctx.Input(kIndices).shape[1]),
        ends_(ctx.ReserveScratch<int64_t>(groups_)),
        order_(ctx.ReserveScratch<int64_t>(choices_)) {
    const int64_t rows = std::min(kBlockRows, choices_);
    rows_ = ctx.ReserveScratch<T>(CheckedMul(rows, product.k));
    results_ = ctx.ReserveScratch<T>(CheckedMul(rows, product.n));
    int64_t packing = 0;
    for (int64_t count = 1; count <= rows; ++count) packing = std::max(packing, ProductOf(count).ScratchBytes());
    packing_ = ctx.ReserveScratch<std::byte>(packing);
  }

  void operator()(const RunContext& run) const {
    auto* const ends = run.Scratch<int64_t>(ends_);
    auto* const order = run.Scratch<int64_t>(order_);
    std::fill_n(ends, groups_, 0);
    WorkMeter meter;
    for (int64_t i = 0; i < choices_; ++i, meter.Add()) ++ends[GroupOf(run, i)];
    std::exclusive_scan(ends, ends + groups_, ends, int64_t{0});
    for (int64_t i = 0; i < choices_; ++i, meter.Add()) order[ends[GroupOf(run, i)]++] = i;
    for (int64_t group = 0, first = 0; group < groups_; ++group) {
      while (first < ends[group]) {
        const int64_t count = std::min(kBlockRows, ends[group] - first);
        Multiply(run, group, order + first, count);
        first += count;
      }
    }
  }

 private:
  Product ProductOf(int64_t rows) const {
    Product product = product_;
    product.m = rows;
    return product;
  }

  int64_t GroupOf(const RunContext& run, int64_t choice) const {
    const int64_t group = has_wide_indices_ ? run.In<int64_t>(kIndices)[choice] : run.In<int32_t>(kIndices)[choice];
    C2L_CHECK(group >= 0 && group < groups_, "group_indices holds ", group, " but there are ", groups_, " groups");
    return group;
  }

  void Multiply(const RunContext& run, int64_t group, const int64_t* choices, int64_t count) const {
    CheckInterrupt();
    const int64_t k = product_.k;
    const int64_t n = product_.n;
    T* const rows = run.Scratch<T>(rows_);
    T* const results = run.Scratch<T>(results_);
    for (int64_t i = 0; i < count; ++i) std::copy_n(run.In<T>(kX) + choices[i] / choices_per_row_ * k, k, rows + i * k);
    ProductOf(count)(rows, run.In<T>(kWeights) + group * k * n, results, run.Scratch<std::byte>(packing_), run.threads);
    for (int64_t i = 0; i < count; ++i) {
      T* const y = run.Out<T>(0) + choices[i] * n;
      std::copy_n(results + i * n, n, y);
      if (run.In(kBias) != nullptr) std::transform(y, y + n, run.In<T>(kBias) + group * n, y, std::plus());
    }
  }

  Product product_;
  bool has_wide_indices_;
  int64_t groups_;
  int64_t choices_;
  int64_t choices_per_row_;
  // Scratch memory.
  size_t ends_;  // For each group, where its choices end in the order.
  size_t order_;
  size_t rows_;
  size_t results_;
  size_t packing_;
};

class GroupedMatMul final : public Operator {
 public:
  explicit GroupedMatMul(const Args& args) : transposed_(args.Int("transB", 0) != 0) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(kX, FloatTypes::kSet);
    const Shape& w = ctx.InputLike(kWeights, kX).shape;
    const Shape& indices = ctx.Input(kIndices, IndexTypes::kSet).shape;
    C2L_CHECK(x.rank() == 2, "X has shape ", x.shape, " but must be a matrix");
    const int64_t k = x.shape[1];
    C2L_CHECK(w.size() == 3 && w[transposed_ ? 2 : 1] == k, "W has shape ", w, " but must be ",
              transposed_ ? StrCat("[groups,N,", k, "]") : StrCat("[groups,", k, ",N]"));
    C2L_CHECK(indices.size() == 2 && indices[0] == x.shape[0], "group_indices has shape ", indices, " but must be [",
              x.shape[0], ",choices]");
    const int64_t n = w[transposed_ ? 1 : 2];
    const Shape bias = {w[0], n};
    C2L_CHECK(!ctx.HasInput(kBias) || ctx.InputLike(kBias, kX).shape == bias, "B must have shape ", bias);
    ctx.SetOutput(0, x.dtype, {indices[0], indices[1], n});
    if (ctx.Output(0).size() == 0) return {};
    const Product product = {x.dtype, ctx.tuned(), 1, n, k, false, transposed_};
    return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel { return GroupedKernel<T>(ctx, product); });
  }

  void Sizes(SizeContext& ctx) const {
    ctx.SetShape(0, Dims{ctx.Input(2).dim(0), ctx.Input(2).dim(1), ctx.Input(1).dim(transposed_ ? 1 : 2)});
  }

 private:
  bool transposed_;
};

}  // namespace

void RegisterGroupedMatMul(Registry& registry) {
  registry.Add<GroupedMatMul>("GroupedMatMul")
      .Inputs({"X", "W", "group_indices", "B?"})
      .WidensHalves()
      .Axes(BySample({0, 2}))
      .Sizes(SizeRuleOf<GroupedMatMul>)
      .NeedsOpset(29);
}

}  // namespace caffe2_lite
