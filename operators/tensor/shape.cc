// Operators that read or change a shape and touch no element.
#include <algorithm>
#include <limits>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/identity.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/operands.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

// Gives the output of a Reshape whose sizes were written for one position the shapes that it would need for more.
void Stretch(AxisContext& ctx, int64_t before) {
  const Shape& shape = ctx.Output(0).shape();
  const int64_t each = ctx.Input(0).shape()[*GrowingAxis(ctx.Input(0).infos, ctx.counts())];
  int64_t passed = 1;
  for (int axis = 0; axis < std::ssize(shape); passed *= shape[axis++]) {
    if (passed * shape[axis] > before || (each == 1 && passed == before)) {
      return ctx.SetInfos(0, Grown(ctx.Output(0).infos[0], axis, ctx.counts()));
    }
  }
}

// The `outer` with which the output's growing axis has its positions, if the axes before them span so many elements.
std::optional<int64_t> OuterIn(const AxisContext& ctx, int64_t before) {
  const Track& y = ctx.Output(0);
  const std::optional<int> axis = GrowingAxis(y.infos, ctx.counts());
  if (!axis) return {};
  const int64_t outside = NumElements(ShapeView(y.shape()).first(*axis));
  if (before % outside != 0 || y.shape()[*axis] % (before / outside) != 0) return {};
  return before / outside;
}

// The elements stay in order, so the positions stay apart if the axes before them span as many as they did.
void KeepsOrder(AxisContext& ctx) {
  ctx.TakeCounted(1);
  const Track& x = ctx.Input(0);
  const std::optional<int> from = GrowingAxis(x.infos, ctx.counts());
  if (!from || x.infos[0].size() == 0) return;
  const int64_t before = NumElements(ShapeView(x.shape()).first(*from)) * x.fact.outer;
  if (ctx.stretches() && (!ctx.HasInput(1) || ctx.Input(1).fact.form == AxisFact::Form::kSame)) {
    // A -1 may have taken what belongs to a 1 beside it.
    const Track& y = ctx.Output(0);
    if (!OuterIn(ctx, before) || (x.shape()[*from] == 1 && y.shape()[*GrowingAxis(y.infos, ctx.counts())] > 1))
      Stretch(ctx, before);
  }
  if (const std::optional<int64_t> outer = OuterIn(ctx, before)) ctx.KeepAs(0, *outer);
}

void SetReshaped(SizeContext& ctx, Dims shape) {
  ctx.SetShape(0, std::move(shape));
  ctx.SetElements(ctx.Elements(0));
}

// The dimensions in [start, end), which are clamped like the bounds of a Python slice.
class ShapeOf final : public Operator {
 public:
  explicit ShapeOf(const Args& args)
      : start_(args.Int("start", 0)), end_(args.Int("end", std::numeric_limits<int64_t>::max())) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape dims = PartOf(ctx.Input(0).shape);
    return ctx.SetOutputValue(Tensor::FromValues({std::ssize(dims)}, dims));
  }

  void Sizes(SizeContext& ctx) const {
    ctx.SetRank(0, 1);
    if (!ctx.Input(0).rank) return;
    const Dims dims = PartOf(*ctx.ShapeOf(0));
    ctx.SetShape(0, Dims{std::ssize(dims)});
    ctx.SetElements(dims);
  }

 private:
  template <class List>
  List PartOf(const List& shape) const {
    const int64_t rank = std::ssize(shape);
    const auto at = [&](int64_t axis) {
      return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    return List(at(start_), std::max(at(start_), at(end_)));
  }

  int64_t start_;
  int64_t end_;
};

class Size final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    return ctx.SetOutputValue(Tensor::FromValues<int64_t>({}, {ctx.Input(0).size()}));
  }

  static void Sizes(SizeContext& ctx) {
    ctx.SetRank(0, 0);
    ctx.SetElements(Dims{ctx.Input(0).count()});
  }
};

// In the requested shape, one -1 stands for what is left, and 0 for the input's dimension unless allowzero is set.
class Reshape final : public Operator {
 public:
  explicit Reshape(const Args& args) : allow_zero_(args.Bool("allowzero", false)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const Shape requested = ctx.Ints(1);
    C2L_CHECK(std::ranges::count(requested, -1) <= 1, "shape ", requested, " has more than one -1");
    Shape shape = requested;
    for (int i = 0; i < std::ssize(shape); ++i) {
      C2L_CHECK(shape[i] >= -1, "shape ", requested, " has a dimension below -1");
      if (shape[i] != 0 || allow_zero_) continue;
      C2L_CHECK(i < x.rank(), "shape ", requested, " copies dimension ", i, " but X has rank ", x.rank());
      shape[i] = x.shape[i];
    }
    if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
      *free = 1;
      const int64_t others = NumElements(shape);
      C2L_CHECK(others > 0, "the -1 in shape ", requested, " is ambiguous, because another dimension is 0");
      *free = x.size() / others;
    }
    C2L_CHECK(NumElements(shape) == x.size(), "cannot reshape ", x.shape, " to ", requested);
    return ctx.AliasInput(shape);
  }

  // A symbol is taken at its word, though where it is 0 it copies a dimension too.
  void Sizes(SizeContext& ctx) const {
    std::optional<Dims> shape = ctx.Elements(1);
    if (!shape) return;
    for (int i = 0; i < std::ssize(*shape); ++i) {
      if ((*shape)[i].Is(0) && !allow_zero_) (*shape)[i] = ctx.Input(0).dim(i);
    }
    const auto is_open = [](const Dim& dim) { return !dim.is_known() || dim.Is(-1); };
    if (std::ranges::count_if(*shape, is_open) == 1) {
      Dim& open = *std::ranges::find_if(*shape, is_open) = 1;
      open = ctx.Input(0).count() / ProductOf(*shape);
    }
    SetReshaped(ctx, std::move(*shape));
  }

 private:
  bool allow_zero_;
};

// A matrix whose rows span the axes from `axis` on.
class Flatten final : public OperatorWith<FlattenArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const int axis = AxisIn(ctx.Input(0).rank());
    const ShapeView shape = ctx.Input(0).shape;
    return ctx.AliasInput({NumElements(shape.first(axis)), NumElements(shape.subspan(axis))});
  }

  void Axes(AxisContext& ctx) const {
    const bool is_padded = ctx.Input(0).fact.padding.has_value();
    if (!is_padded) return KeepsOrder(ctx);
    if (args_.axis == 1 && NumElements(ShapeView(ctx.Input(0).shape()).subspan(1)) == 1)
      ctx.KeepPadded(0, /*passes_on=*/true);
  }

  void Sizes(SizeContext& ctx) const {
    ctx.SetRank(0, 2);
    const std::optional<Dims> x = ctx.ShapeOf(0);
    if (!x) return;
    const int axis = AxisIn(*ctx.Input(0).rank);
    ctx.SetShape(0, Dims{ProductOf(std::span(*x).first(axis)), ProductOf(std::span(*x).subspan(axis))});
  }

 private:
  int AxisIn(int rank) const { return args_.axis == rank ? rank : NormalizeAxis(args_.axis, rank); }
};

// Without the axes input, removes every axis of size 1.
class Squeeze final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const std::vector<bool> listed = AxisMask(NormalizeAxes(ctx.Ints(1), x.rank()), x.rank());
    Shape shape;
    for (int i = 0; i < x.rank(); ++i) {
      C2L_CHECK(!listed[i] || x.shape[i] == 1, "axis ", i, " has size ", x.shape[i], " but must have size 1");
      const bool removed = ctx.HasInput(1) ? listed[i] : x.shape[i] == 1;
      if (!removed) shape.push_back(x.shape[i]);
    }
    return ctx.AliasInput(shape);
  }

  static void Sizes(SizeContext& ctx) {
    const std::optional<Dims> x = ctx.ShapeOf(0);
    if (!x) return;
    const int rank = static_cast<int>(x->size());
    if (const std::optional<Dims> axes = ctx.Elements(1)) ctx.SetRank(0, rank - std::ssize(*axes));
    if (!ctx.Ints(1) || (!ctx.HasInput(1) && !SizesIn(*x))) return;
    const std::vector<bool> listed = AxisMask(NormalizeAxes(*ctx.Ints(1), rank), rank);
    Dims shape;
    for (int i = 0; i < rank; ++i) {
      if (!(ctx.HasInput(1) ? listed[i] : (*x)[i].Is(1))) shape.push_back((*x)[i]);
    }
    SetReshaped(ctx, std::move(shape));
  }
};

// The axes are positions in the output.
class ExpandDims final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    return ctx.AliasInput(Expanded(ctx.Input(0).shape, ctx.Ints(1)));
  }

  static void Sizes(SizeContext& ctx) {
    const std::optional<Dims> x = ctx.ShapeOf(0);
    const std::optional<Dims> axes = ctx.Elements(1);
    if (!x || !axes) return;
    ctx.SetRank(0, std::ssize(*x) + std::ssize(*axes));
    if (SizesIn(*axes)) SetReshaped(ctx, Expanded(*x, *SizesIn(*axes)));
  }

 private:
  template <class List>
  static List Expanded(const List& x, const Shape& axes) {
    const int rank = static_cast<int>(x.size() + axes.size());
    auto next = x.begin();
    List shape;
    for (const bool is_new : AxisMask(NormalizeAxes(axes, rank), rank)) shape.push_back(is_new ? 1 : *next++);
    return shape;
  }
};

}  // namespace

void RegisterShape(Registry& registry) {
  registry.Add<IdentityOperator>("Copy")
      .Axes([](AxisContext& ctx) { ctx.SetOutput(0, ctx.Input(0)); })
      .MovesData()
      .Sizes([](SizeContext& ctx) { ctx.Set(0, ctx.Input(0)); });
  registry.Add<ShapeOf>("Shape").Types(Gives(DType::kInt64)).MovesData().Sizes(SizeRuleOf<ShapeOf>).ReadsOnlyShapes();
  registry.Add<Size>("Size").Types(Gives(DType::kInt64)).MovesData().Sizes(Size::Sizes).ReadsOnlyShapes();
  registry.Add<Reshape>("Reshape")
      .Inputs({"X", "shape"})
      .ReadsValues({1})
      .Axes(KeepsOrder)
      .MovesData()
      .Sizes(SizeRuleOf<Reshape>)
      .Selects()
      .Reshapes();
  registry.Add<Flatten>("Flatten").Axes(RuleOf<Flatten>).MovesData().Sizes(SizeRuleOf<Flatten>).Selects().Reshapes();
  registry.Add<Squeeze>("Squeeze")
      .Inputs({"X", "axes?"})
      .ReadsValues({1})
      .Axes(KeepsOrder)
      .MovesData()
      .Sizes(Squeeze::Sizes)
      .Selects()
      .Reshapes();
  registry.Add<ExpandDims>("ExpandDims")
      .Inputs({"X", "axes"})
      .ReadsValues({1})
      .Axes(KeepsOrder)
      .MovesData()
      .Sizes(ExpandDims::Sizes)
      .Selects()
      .Reshapes();
}

}  // namespace caffe2_lite
