#include "operators/cpu/tuned/views.h"

#include <bit>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/strided_copy.h"
#include "operators/tensor/slice.h"

namespace caffe2_lite {
namespace {

// The tensor holds these, then the shape, then the loops.
enum Field : uint8_t { kFailed, kFactor, kOffset, kRank, kFields };

// The layout of Y, which is a view of X, given that of X or of a reshape of it. X and the inputs up to `previous` are
// the view's own. Only the shapes of X and Y are read, and the view has checked them.
class ViewLayout final : public Operator {
 public:
  explicit ViewLayout(const Args& args)
      : kind_(static_cast<ViewKind>(args.Int("view"))),
        perm_(args.Ints("perm")),
        axis_(args.Int("axis", 0)),
        part_(args.Int("part", 0)),
        parts_(args.Int("parts", 1)),
        strided_axes_(args.Int("strided_axes", -1)),
        must_hold_(args.Bool("must_hold", false)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape& shape = ctx.Input(kResult).shape;
    ResolvedView view = ResolvedView::Of(ctx, kPrevious, 0);
    const std::optional<StridedLayout> layout =
        view.failed ? std::nullopt : Apply(ctx, view.layout.Reshaped(ctx.Input(0).shape), view.factor);
    C2L_CHECK(layout || !must_hold_, "the views cannot be read through");
    if (!layout) return ctx.SetOutputValue(ResolvedView{.layout = StridedLayout(shape), .failed = true}.ToTensor());
    return ctx.SetOutputValue(ResolvedView{layout->Reshaped(shape), view.factor}.ToTensor());
  }

 private:
  static constexpr int kPrevious = kViewInputs;
  static constexpr int kResult = kViewInputs + 1;

  std::optional<StridedLayout> Apply(const PrepareContext& ctx, const StridedLayout& x, float& factor) const {
    switch (kind_) {
      case ViewKind::kTranspose: return x.Transposed(perm_);
      case ViewKind::kSlice: return Slice(ctx, x);
      case ViewKind::kSplit: return Split(ctx, x);
      case ViewKind::kGather: return Gather(ctx, x);
      case ViewKind::kExpand: return x.Expanded(ctx.Input(kResult).shape);
      case ViewKind::kMul:
      case ViewKind::kDiv: {
        const Tensor& scalar = ctx.Value(1);
        if (scalar.size() != 1 || scalar.dtype() != DType::kFloat32) return {};
        factor = kind_ == ViewKind::kMul ? factor * *scalar.data<float>() : factor / *scalar.data<float>();
        return IsModerateFactor(factor) ? std::optional(x) : std::nullopt;
      }
      case ViewKind::kEnd: break;
    }
    return x.LastStrides(strided_axes_ < 0 ? x.shape().size() : strided_axes_) ? std::optional(x) : std::nullopt;
  }

  static std::optional<StridedLayout> Slice(const PrepareContext& ctx, const StridedLayout& x) {
    std::optional<StridedLayout> layout = x;
    for (int axis = 0; const AxisSlice& slice : SliceAxes(ctx)) {
      if (layout) layout = layout->Sliced(axis++, slice.first, slice.count, slice.step);
    }
    return layout;
  }

  std::optional<StridedLayout> Split(const PrepareContext& ctx, const StridedLayout& x) const {
    const int axis = NormalizeAxis(axis_, ctx.Input(0).rank());
    const Shape lengths = ctx.HasInput(1) ? ctx.Ints(1) : Shape(parts_, CeilDiv(x.shape()[axis], parts_));
    int64_t first = 0;
    for (int64_t i = 0; i < part_; ++i) first += lengths[i];
    return x.Sliced(axis, first, ctx.Input(kResult).shape[axis]);
  }

  // An index that is out of range is left for Gather to report.
  std::optional<StridedLayout> Gather(const PrepareContext& ctx, const StridedLayout& x) const {
    const int axis = NormalizeAxis(axis_, ctx.Input(0).rank());
    const int64_t length = x.shape()[axis];
    const int64_t index = ctx.Ints(1)[0];
    if (index < -length || index >= length) return {};
    return x.Sliced(axis, index < 0 ? index + length : index, 1);
  }

  ViewKind kind_;
  Shape perm_;
  int64_t axis_;
  int64_t part_;
  int64_t parts_;
  int64_t strided_axes_;
  bool must_hold_;
};

// The memory that the layout refers to: the source X, or if the layout failed, a copy of the last view. With `dense`
// it is the last view's own value, which may still be X in all but shape.
class ViewSource final : public Operator {
 public:
  explicit ViewSource(const Args& args) : dense_(args.Bool("dense", false)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const TensorInfo& last = ctx.Input(1);
    const ResolvedView view = ResolvedView::Of(ctx, 2, 1);
    if (!view.failed && !dense_) return ctx.AliasInput(x.shape);
    if (!view.failed && view.layout.IsContiguous() && last.size() == x.size()) return ctx.AliasInput(last.shape);
    ctx.SetOutput(0, last.dtype, last.shape);
    return [copy = StridedCopy(last.dtype, Shape{last.size()}, {{1}})](const RunContext& run) {
      copy(run.In(1), run.Out(0), run.threads);
    };
  }

 private:
  bool dense_;
};

}  // namespace

ResolvedView ResolvedView::Of(const PrepareContext& ctx, int layout, int data) {
  return ctx.HasInput(layout) ? From(ctx.Value(layout)) : ResolvedView{StridedLayout(ctx.Input(data).shape)};
}

ResolvedView ResolvedView::From(const Tensor& tensor) {
  const std::span<const int64_t> numbers = tensor.values<int64_t>();
  const std::span<const int64_t> shape = numbers.subspan(kFields, numbers[kRank]);
  StridedLayout::Loops loops;
  for (size_t i = kFields + shape.size(); i < numbers.size(); i += 2) loops.push_back({numbers[i], numbers[i + 1]});
  return {{{shape.begin(), shape.end()}, std::move(loops), numbers[kOffset]},
          std::bit_cast<float>(static_cast<int32_t>(numbers[kFactor])),
          numbers[kFailed] != 0};
}

Tensor ResolvedView::ToTensor() const {
  Shape numbers = {failed ? 1 : 0, std::bit_cast<int32_t>(factor), layout.offset(), std::ssize(layout.shape())};
  numbers.insert(numbers.end(), layout.shape().begin(), layout.shape().end());
  for (const auto [length, stride] : layout.loops()) numbers.insert(numbers.end(), {length, stride});
  return Tensor::FromValues({std::ssize(numbers)}, numbers);
}

void RegisterFusedViews(Registry& registry) {
  registry.Add<ViewLayout>("ViewLayout")
      .Inputs({"X", "starts?", "ends?", "axes?", "steps?", "previous?", "Y"})
      .ReadsValues({1, 2, 3, 4, 5})
      .Internal()
      .Types(Gives(DType::kInt64))
      .Sizes(OfShape({Dim()}));
  registry.Add<ViewSource>("ViewSource")
      .Inputs({"X", "last", "layout"})
      .ReadsValues({2})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(NoSizes);
}

}  // namespace caffe2_lite
