// Operators that mark one position along an axis: OneHot and EyeLike.
#include <algorithm>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"
#include "operators/common/operands.h"
#include "operators/common/strided_copy.h"
#include "operators/common/type_argument.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

// An index out of range marks nothing. With `wrap_indices` a negative one counts from the end.
class OneHot final : public OperatorWith<OneHotArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& indices = ctx.Input(0, kNumberTypes);
    CheckScalar("depth", ctx.Input(1, kNumberTypes).shape);
    const int64_t depth = *Converted(ctx.Value(1), DType::kInt64).data<int64_t>();
    C2L_CHECK(depth >= 0, "depth is ", depth, " but must not be negative");
    const TensorInfo& values = ctx.Input(2);
    C2L_CHECK(values.size() == 2, "values has shape ", values.shape, " but must hold the off and the on value");
    const int axis = NormalizeAxis(args_.axis, indices.rank() + 1);
    Shape shape = indices.shape;
    shape.insert(shape.begin() + axis, depth);
    ctx.SetOutput(0, values.dtype, shape);

    return [this, depth, dtype = values.dtype, inner = SplitAtAxis(shape, axis).inner, count = indices.size(),
            convert = Converter(indices.dtype, DType::kInt64),
            scratch = ctx.ReserveScratch<int64_t>(indices.size())](const RunContext& run) {
      auto* const positions = run.Scratch<int64_t>(scratch);
      convert(run.In(0), positions, count, run.threads);
      FillElements(dtype, run.In(2), run.Out(0), count * depth);
      const int64_t width = WidthOf(dtype);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t position = positions[i] < 0 && args_.wraps ? positions[i] + depth : positions[i];
        if (position < 0 || position >= depth) continue;
        const int64_t at = (i / inner * depth + position) * inner + i % inner;
        CopyElements(dtype, AddBytes(run.In(2), width), AddBytes(run.Out(0), at * width), 1);
      }
    };
  }

  void Sizes(SizeContext& ctx) const {
    std::optional<Dims> shape = ctx.ShapeOf(0);
    if (!shape) return;
    shape->insert(shape->begin() + NormalizeAxis(args_.axis, *ctx.Input(0).rank + 1), ctx.Scalar(1));
    ctx.SetShape(0, std::move(shape));
  }
};

// Marks the position that ArgMax gives.
// Ones on diagonal k of a matrix with X's shape.
class EyeLike final : public Operator {
 public:
  explicit EyeLike(const Args& args) : dtype_(TypeArgument(args, "dtype", kTypes)), k_(args.Int("k", 0)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, kTypes);
    C2L_CHECK(x.rank() == 2, "X has shape ", x.shape, " but must be a matrix");
    const DType dtype = dtype_.value_or(x.dtype);
    ctx.SetOutput(0, dtype, x.shape);
    const int64_t rows = x.shape[0];
    const int64_t cols = x.shape[1];
    const int64_t k = std::clamp(k_, -rows, cols);
    const Shape diagonal = {k >= 0 ? std::min(rows, cols - k) : std::min(rows + k, cols)};
    const StridedCopy draw(dtype, diagonal, {{0}}, {{cols + 1}, k >= 0 ? k : -k * cols});
    const Tensor one = Converted(Tensor::FromValues<int64_t>({}, {1}), dtype);
    return [=, zero = Tensor(dtype, {})](const RunContext& run) {
      FillElements(dtype, zero.raw_data(), run.Out(0), rows * cols);
      draw(one.raw_data(), run.Out(0), run.threads);
    };
  }

  DType Type(const Node& node, size_t /*output*/) const { return dtype_.value_or(node.input(0).dtype); }

 private:
  static constexpr TypeSet kTypes = kNumberTypes | TypeSet{DType::kBool};

  std::optional<DType> dtype_;
  int64_t k_;
};

}  // namespace

void RegisterOneHot(Registry& registry) {
  registry.Add<OneHot>("OneHot")
      .Inputs({"indices", "depth", "values"})
      .ReadsValues({1})
      .Axes(KeepsFirstInput)
      .Types(LikeInput(2))
      .Sizes(SizeRuleOf<OneHot>)
      .NeedsOpset(28, WithInputOf({DType::kBFloat16}, 2));
  registry.Add<EyeLike>("EyeLike").Types(TypeRuleOf<EyeLike>).Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
