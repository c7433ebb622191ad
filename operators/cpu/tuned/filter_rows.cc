// Tells a Plan which tokens a masked pooling reads. See caffe2_lite/execution/skip_rows.h.
#include <algorithm>
#include <memory>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/row_kernel.h"

namespace caffe2_lite {
namespace {

class Filter final : public FilterKernel {
 public:
  Filter(int64_t size, const TensorInfo& flags)
      : size_(size), rows_(flags.size()), flag_bytes_(static_cast<int64_t>(ByteSize(flags.dtype, {}))) {}

  void Run(const RunContext& run) const override {
    if (run.In(kData) != run.Out(0)) std::copy_n(run.In<float>(kData), size_, run.Out<float>(0));
  }

  int64_t rows() const override { return rows_; }

  void AddResults(const void* flags, std::span<RowNeed> needs) const override {
    const auto* const bytes = static_cast<const uint8_t*>(flags);
    for (int64_t i = 0; i < rows_ * flag_bytes_; ++i) {
      if (bytes[i] != 0) needs[i / flag_bytes_] = RowNeed::kResult;
    }
  }

 private:
  int64_t size_;
  int64_t rows_;
  int64_t flag_bytes_;
};

// Y is X, except where X is about to be multiplied by zero. The weights broadcast to X, and are zero where the same
// element of `flags` is. Only their shape is read.
class FilterRows final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const TensorInfo& flags = ctx.Input(1);
    if (x.dtype != DType::kFloat32 || !NumericTypes::With<bool>::kSet.Contains(flags.dtype) ||
        !HasOneForEachRow(ctx.Input(2).shape, x.shape)) {
      return ctx.AliasInput(x.shape);
    }
    ctx.SetOutput(0, x.dtype, x.shape);
    ctx.AllowInPlace(0);
    ctx.Absorb(2);
    return AsKernel(std::make_shared<Filter>(x.size(), flags));
  }

 private:
  // Whether the weights have X's first axes, and then one or more of size 1.
  static bool HasOneForEachRow(const Shape& weights, const Shape& x) {
    if (weights.size() != x.size()) return false;
    const auto stretched = std::ranges::mismatch(weights, x).in1;
    return stretched != weights.end() && std::all_of(stretched, weights.end(), [](int64_t size) { return size == 1; });
  }
};

}  // namespace

void RegisterFilterRows(Registry& registry) {
  registry.Add<FilterRows>("FilterRows")
      .Inputs({"X", "flags", "weights"})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
