#include "operators/nn/matmul.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/strided_loop.h"
#include "operators/nn/product.h"

namespace caffe2_lite {
namespace {

// The multiply-adds that pay for another thread.
constexpr double kMinParallelWork = 1 << 18;
// Small matrices are handed out together, with up to this many.
constexpr double kMinTaskWork = 1 << 15;

template <class T>
void AddToRows(const T* bias, T* y, int64_t rows, int64_t cols) {
  for (int64_t i = 0; i < rows; ++i, y += cols) {
    for (int64_t j = 0; j < cols; ++j) {
      if constexpr (std::is_integral_v<T>) {
        __builtin_add_overflow(y[j], bias[j], &y[j]);
      } else {
        y[j] += bias[j];
      }
    }
  }
}

// Y = X * transpose(W) + B, or X * W + B for FCTransposed.
class FullyConnected final : public OperatorWith<FcArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = ctx.Input(0, ProductTypes::kSet).dtype;
    const FcShape shape(ctx, args_.axis, args_.transposed);
    ctx.SetOutput(0, dtype, shape.output);
    const Product product = {dtype, ctx.tuned(), shape.m, shape.n, shape.k, false, !args_.transposed};
    const size_t scratch = ctx.ReserveScratch<std::byte>(product.ScratchBytes());
    const int64_t block = dtype == DType::kFloat32 ? args_.int8_block : 0;
    const size_t rounded = ctx.ReserveScratch<float>(block > 0 ? ctx.Input(0).size() : 0);
    return ProductTypes::Dispatch(dtype, [&]<class T>() -> Kernel {
      return [=](const RunContext& run) {
        if (block > 0) RoundToInt8Blocks(run.In<float>(0), product.m, product.k, block, run.Scratch<float>(rounded));
        product(block > 0 ? run.Scratch<float>(rounded) : run.In(0), run.In(1), run.Out(0),
                run.Scratch<std::byte>(scratch), run.threads);
        if (run.In(2) != nullptr) AddToRows(run.In<T>(2), run.Out<T>(0), product.m, product.n);
      };
    });
  }

  void Axes(AxisContext& ctx) const {
    ctx.KeepIf(0, [&](int axis) { return axis < NormalizeAxis(args_.axis, ctx.Input(0).rank()); });
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, args_.ResultDims(ctx, 1)); }

  double Cost(const CostContext& ctx) const {
    return CostContext::Count(ctx.Output()) * static_cast<double>(ctx.Input(1)[args_.transposed ? 0 : 1]);
  }

  static std::optional<Args> RowArgs(const Node& node) {
    return ArgsOf<FcArgs>(node).axis == -1 ? std::optional(node.args) : std::nullopt;
  }
};

// NumPy's matmul.
class BatchMatMul final : public OperatorWith<MatMulArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& a_info = ctx.Input(0, ProductTypes::kSet);
    const TensorInfo& b_info = ctx.InputLike(1, 0);
    const bool trans_a = args_.trans_a && a_info.rank() > 1;
    const bool trans_b = args_.trans_b && b_info.rank() > 1;
    const MatMulShape shape(Upright(a_info.shape, trans_a), Upright(b_info.shape, trans_b));
    ctx.SetOutput(0, a_info.dtype, shape.output);

    Product product = {a_info.dtype, ctx.tuned(), shape.m, shape.n, shape.k, trans_a, trans_b};
    if (NumElements(shape.b_batch) == 1 && !trans_a) {  // A's matrices are then the rows of one.
      product.m *= NumElements(shape.batch);
      return PrepareBatch(ctx, product, {}, {}, {});
    }
    return PrepareBatch(ctx, product, shape.batch, BroadcastStrides(shape.a_batch, shape.batch),
                        BroadcastStrides(shape.b_batch, shape.batch));
  }

  void Axes(AxisContext& ctx) const {
    ctx.KeepExcept(0, args_.trans_a && ctx.Input(0).rank() > 1 ? -2 : -1);
    ctx.KeepExcept(1, args_.trans_b || ctx.Input(1).rank() == 1 ? -1 : -2);
  }

  void Sizes(SizeContext& ctx) const { args_.Sizes(ctx, 1); }
  double Cost(const CostContext& ctx) const { return args_.Cost(ctx); }

 private:
  // Threads take whole matrices if there are enough, and otherwise share each one.
  static Kernel PrepareBatch(PrepareContext& ctx, const Product& product, const Shape& batch, const Shape& a_strides,
                             const Shape& b_strides) {
    const int64_t count = NumElements(batch);
    const double work = static_cast<double>(ctx.Output(0).size()) * static_cast<double>(product.k);
    const int workers = count >= ctx.threads() && work >= kMinParallelWork ? ctx.threads() : 1;
    const size_t scratch = ctx.ReserveScratch<std::byte>(CheckedMul(workers, product.ScratchBytes()));
    const int64_t width = DTypeSize(product.dtype);
    const auto grain =
        static_cast<int64_t>(std::clamp(kMinTaskWork * static_cast<double>(count) / (work + 1), 1.0, 256.0));
    return
        [=, bytes = product.ScratchBytes(), loop = StridedLoop(batch, {a_strides, b_strides})](const RunContext& run) {
          ParallelFor(workers, CeilDiv(count, grain), [&](int64_t task, int worker) {
            const auto multiply = [&](int64_t first, int64_t length, const StridedLoop::Offsets& offsets) {
              for (int64_t i = 0; i < length; ++i) {
                product(run.In<std::byte>(0) + (offsets[0] + i * loop.steps()[0]) * product.m * product.k * width,
                        run.In<std::byte>(1) + (offsets[1] + i * loop.steps()[1]) * product.k * product.n * width,
                        run.Out<std::byte>(0) + (first + i) * product.m * product.n * width,
                        run.Scratch<std::byte>(scratch) + worker * bytes, workers > 1 ? 1 : run.threads);
              }
            };
            loop.ForEachRow(task * grain, std::min(count, (task + 1) * grain), multiply);
          });
        };
  }
};

}  // namespace

FcArgs::FcArgs(const Args& args, bool is_transposed)
    : axis(args.Int("axis", 1)), transposed(is_transposed), int8_block(args.Int("int8_block", 0)) {
  C2L_CHECK(int8_block == 0 || (int8_block >= 16 && std::has_single_bit<uint64_t>(int8_block)), "int8_block is ",
            int8_block, " but must be 0, or a power of two from 16");
}

void RoundToInt8Blocks(const float* x, int64_t rows, int64_t cols, int64_t block, float* to) {
  for (int64_t first = 0; first < rows * cols;) {
    const int64_t end = first + std::min(block, cols - first % cols);
    float greatest = 0;
    for (int64_t i = first; i < end; ++i) greatest = std::isnan(x[i]) ? x[i] : std::max(greatest, std::abs(x[i]));
    const float inverse = std::min(127 / greatest, std::numeric_limits<float>::max());
    for (; first < end; ++first) to[first] = std::nearbyint(x[first] * inverse) * (greatest / 127);
  }
}

FcShape::FcShape(const PrepareContext& ctx, int64_t axis, bool transposed)
    : FcShape(ctx.Input(0).shape, ctx.InputLike(1, 0).shape, axis, transposed) {
  C2L_CHECK(!ctx.HasInput(2) || ctx.InputLike(2, 0).shape == Shape{n}, "B must have shape ", Shape{n});
}

FcShape::FcShape(ShapeView x, ShapeView w, int64_t axis, bool transposed) {
  C2L_CHECK(w.size() == 2, "W has shape ", w, " but must be a matrix");
  const AxisSplit split = SplitAtAxis(x, axis);
  m = split.outer;
  n = w[transposed ? 1 : 0];
  k = split.length * split.inner;
  C2L_CHECK(k == w[transposed ? 0 : 1], "X has an input size of ", k, " but W of shape ", w, " needs ",
            w[transposed ? 0 : 1]);
  output.assign(x.begin(), x.begin() + NormalizeAxis(axis, static_cast<int>(x.size())));
  output.push_back(n);
}

MatMulShape::MatMulShape(ShapeView a, ShapeView b) {
  C2L_CHECK(!a.empty() && !b.empty(), "a scalar cannot be multiplied as a matrix");
  m = a.size() > 1 ? a.end()[-2] : 1;
  n = b.size() > 1 ? b.back() : 1;
  k = a.back();
  const int64_t rows = b.size() > 1 ? b.end()[-2] : b.back();
  C2L_CHECK(k == rows, "A has ", k, " columns but B has ", rows, " rows");
  if (a.size() > 2) a_batch.assign(a.begin(), a.end() - 2);
  if (b.size() > 2) b_batch.assign(b.begin(), b.end() - 2);
  batch = BroadcastShapes(a_batch, b_batch);
  output = batch;
  if (a.size() > 1) output.push_back(m);
  if (b.size() > 1) output.push_back(n);
}

std::optional<Dims> FcArgs::ResultDims(const SizeContext& ctx, int w) const {
  const Fact& x = ctx.Input(0);
  if (!x.rank && (axis < 0 || axis >= kMaxInferredLength)) return {};
  Dims shape = x.shape().value_or(Dims());
  shape.resize(x.rank ? NormalizeAxis(axis, *x.rank) : axis);
  shape.push_back(ctx.Input(w).dim(transposed ? 1 : 0));
  return shape;
}

void MatMulArgs::Sizes(SizeContext& ctx, int b) const {
  if (ctx.Input(0).rank.value_or(0) == 0 || ctx.Input(b).rank.value_or(0) == 0) return;
  const Dims left = Upright(*ctx.ShapeOf(0), trans_a);
  const Dims right = Upright(*ctx.ShapeOf(b), trans_b);
  const auto batch_of = [](const Dims& x) { return Dims(x.begin(), x.end() - std::min<int64_t>(2, std::ssize(x))); };
  Dims shape = BroadcastDims(batch_of(left), batch_of(right));
  if (left.size() > 1) shape.push_back(left.end()[-2]);
  if (right.size() > 1) shape.push_back(right.back());
  ctx.SetShape(0, std::move(shape));
}

double MatMulArgs::Cost(const CostContext& ctx) const {
  return CostContext::Count(ctx.Output()) * static_cast<double>(Upright(ctx.Input(0), trans_a).back());
}

void RegisterMatMul(Registry& registry) {
  for (const bool transposed : {false, true}) {
    registry.Add<FullyConnected>(transposed ? "FCTransposed" : "FC", transposed)
        .Inputs({"X", "W", "B?"})
        .WidensHalves()
        .Types(LikeAnyInput)
        .Sizes(SizeRuleOf<FullyConnected>)
        .Axes(RuleOf<FullyConnected>)
        .Cost(CostRuleOf<FullyConnected>)
        .WorksByRows(FullyConnected::RowArgs);
  }
  registry.Add<BatchMatMul>("BatchMatMul")
      .Inputs({"A", "B"})
      .WidensHalves()
      .Types(LikeAnyInput)
      .Sizes(SizeRuleOf<BatchMatMul>)
      .Axes(RuleOf<BatchMatMul>)
      .Cost(CostRuleOf<BatchMatMul>);
}

}  // namespace caffe2_lite
