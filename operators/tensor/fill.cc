// Operators that make a tensor from a description: GivenTensorFill, ConstantOfShape and Range.
#include <algorithm>
#include <cmath>
#include <concepts>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/operands.h"
#include "operators/common/scalar.h"
#include "operators/common/strided_copy.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

class GivenTensorFill final : public Operator {
 public:
  explicit GivenTensorFill(const Args& args) : values_(args.GetTensor("values")) {}

  Kernel Prepare(PrepareContext& ctx) const override { return ctx.SetOutputValue(values_); }

  DType Type(const Node& /*node*/, size_t /*output*/) const { return values_.dtype(); }
  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, DimsOf(values_.shape())); }

 private:
  Tensor values_;
};

class ConstantOfShape final : public OperatorWith<ConstantOfShapeArgs> {
 public:
  explicit ConstantOfShape(const Args& args) : OperatorWith(args) { CheckScalar("value", args_.value.shape()); }

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape shape = ctx.Ints(0);
    ctx.SetOutput(0, args_.value.dtype(), shape);
    return [this, fill = StridedCopy(args_.value.dtype(), shape, {Shape(shape.size(), 0)})](const RunContext& run) {
      fill(args_.value.raw_data(), run.Out(0), run.threads);
    };
  }
};

// ceil((limit - start) / delta), or 0. A double holds it exactly whenever that many elements fit in memory.
template <class T>
double CountSteps(T start, T limit, T delta) {
  if (delta > 0 ? start >= limit : start <= limit) return 0;
  if constexpr (std::integral<T>) {
    const auto distance = [](int64_t a, int64_t b) {
      return scalar::Wrapping(std::max(a, b)) - scalar::Wrapping(std::min(a, b));
    };
    const uint64_t whole_steps = (distance(start, limit) - 1) / distance(0, delta);
    return static_cast<double>(whole_steps) + 1;
  } else {
    return std::ceil((static_cast<double>(limit) - start) / delta);
  }
}

template <class T>
void WriteSteps(T start, T delta, int64_t begin, int64_t end, T* y) {
  using Wide = std::conditional_t<std::integral<T>, uint64_t, double>;
#pragma GCC unroll 4
  for (int64_t i = begin; i < end; ++i)
    y[i] = static_cast<T>(static_cast<Wide>(start) + static_cast<Wide>(i) * static_cast<Wide>(delta));
}

class Range final : public Operator {
 public:
  explicit Range(const Args& args) {
    const DType stash = DTypeFromNumber(args.Int("stash_type", static_cast<int64_t>(DType::kFloat32)));
    C2L_CHECK(stash == DType::kFloat32, ErrorCode::kUnsupported, "stash_type is ", stash,
              " but only float32 is supported");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    using Types = FloatTypes::With<int16_t, int32_t, int64_t>;
    for (int i = 0; i < ctx.num_inputs(); ++i) CheckScalar(ctx.InputName(i), ctx.InputLike(i, 0).shape);
    return Types::Dispatch(ctx.Input(0, Types::kSet).dtype, [&]<class T>() {
      return PrepareAs(ctx, *ctx.Value(0).data<T>(), *ctx.Value(1).data<T>(), *ctx.Value(2).data<T>());
    });
  }

  static void Sizes(SizeContext& ctx) {
    ctx.SetShape(0, Dims{ctx.Scalar(0).Is(0) && ctx.Scalar(2).Is(1) ? ctx.Scalar(1) : Dim()});
  }

 private:
  template <class T>
  static Kernel PrepareAs(PrepareContext& ctx, T start, T limit, T delta) {
    C2L_CHECK(delta != 0, "delta must not be 0");
    const double steps = CountSteps(start, limit, delta);
    C2L_CHECK(!std::isnan(steps), "there is no range from ", start, " to ", limit, " by ", delta);
    C2L_CHECK(steps <= static_cast<double>(MemoryLimit()), ErrorCode::kResource, "a range of ", steps,
              " elements exceeds the memory limit of ", MemoryLimit(), " bytes");
    const auto count = static_cast<int64_t>(steps);
    ctx.SetOutput(0, DTypeOf<T>(), {count});
    return [=](const RunContext& run) {
      ParallelForRanges(run.threads, count, kElementsPerTask,
                        [&](int64_t begin, int64_t end) { WriteSteps(start, delta, begin, end, run.Out<T>(0)); });
    };
  }
};

}  // namespace

void RegisterFill(Registry& registry) {
  registry.Add<GivenTensorFill>("GivenTensorFill")
      .Inputs({})
      .Types(TypeRuleOf<GivenTensorFill>)
      .Sizes(SizeRuleOf<GivenTensorFill>);
  registry.Add<ConstantOfShape>("ConstantOfShape")
      .Inputs({"shape"})
      .ReadsValues({0})
      .Types([](const Node& node, size_t /*output*/) { return ArgsOf<ConstantOfShapeArgs>(node).value.dtype(); })
      .Axes([](AxisContext& ctx) { ctx.TakeCounted(0); })
      .Sizes([](SizeContext& ctx) { ctx.SetShape(0, ctx.Elements(0)); });
  registry.Add<Range>("Range")
      .Inputs({"start", "limit", "delta"})
      .ReadsValues({0, 1, 2})
      .WidensHalves()
      .Sizes(Range::Sizes)
      .NeedsOpset(27, WithArgument("stash_type"));
}

}  // namespace caffe2_lite
