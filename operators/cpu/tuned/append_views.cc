#include <array>
#include <optional>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/parts.h"
#include "operators/common/strided_copy.h"
#include "operators/cpu/tuned/views.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

// Concat of A and B, of which A is seen through its layout.
class AppendViews final : public OperatorWith<ConcatArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = ctx.InputLike(1, 0).dtype;
    const StridedLayout a = ResolvedView::Of(ctx, 2, 0).layout;
    const StridedLayout b(ctx.Input(1).shape);
    const int axis = NormalizeAxis(args_.axis, static_cast<int>(a.shape().size()));
    Shape shape = a.shape();
    JoinPart(ctx.InputName(1), b.shape(), axis, shape);
    ctx.SetOutput(0, dtype, shape);
    const auto copier = [&](const StridedLayout& part, int64_t position) {
      const std::optional<Shape> strides = part.LastStrides(shape.size());
      C2L_CHECK(strides, "the axes of a part are not evenly spaced");
      return StridedCopy(dtype, part.shape(), {*strides, part.offset()}, PartOf(shape, axis, position));
    };
    return [copies = std::array{copier(a, 0), copier(b, a.shape()[axis])}](const RunContext& run) {
      for (const int i : {0, 1}) copies[i](run.In(i), run.Out(0), run.threads);
    };
  }
};

}  // namespace

void RegisterAppendViews(Registry& registry) {
  registry.Add<AppendViews>("AppendViews")
      .Inputs({"A", "B", "layout"})
      .ReadsValues({2})
      .Internal()
      .Types(LikeInput(1))
      .Sizes(RankedLike(1));
}

}  // namespace caffe2_lite
