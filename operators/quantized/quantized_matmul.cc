// MatMulInteger and QLinearMatMul. With a constant matrix B a rewrite puts IntegerFC in their place.
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/converted_input.h"
#include "operators/common/operands.h"
#include "operators/nn/matmul.h"
#include "operators/nn/product.h"
#include "operators/quantized/integer_product.h"
#include "operators/quantized/quantizer.h"

namespace caffe2_lite {
namespace {

// Where an input keeps its part of each product in the batch.
struct Batched {
  int64_t OffsetOf(int64_t product) const { return StridedOffset(product, batch, strides) * size; }

  template <class T>
  const T* PartOf(const T* data, int64_t product) const {
    return data != nullptr ? data + OffsetOf(product) : nullptr;
  }

  Shape batch = {};
  Shape strides = {};
  int64_t size = 1;
};

// A scale or zero point has one element for all of a matrix, or one for each of A's rows or of B's columns.
Batched LocateParameter(const PrepareContext& ctx, int input, const MatMulShape& shape, bool of_a) {
  if (!ctx.HasInput(input) || ctx.Input(input).size() == 1) return {};
  Shape given = ctx.Input(input).shape;
  if (given.size() == 1) given.insert(of_a ? given.end() : given.begin(), 1);
  Shape widest = of_a ? shape.a_batch : shape.b_batch;
  widest.insert(widest.end(), {of_a ? shape.m : 1, of_a ? 1 : shape.n});
  C2L_CHECK(BroadcastsTo(given, widest), ctx.InputName(input), " has shape ", ctx.Input(input).shape,
            " but must broadcast to ", widest);
  const auto matrix = given.end() - 2;
  return {shape.batch, BroadcastStrides(Shape(given.begin(), matrix), shape.batch), matrix[0] * matrix[1]};
}

// The indices of the inputs that make up a quantised operand.
struct Inputs {
  int data;
  int zero_point;
};

struct Factor {
  Factor(const PrepareContext& ctx, Inputs indices, const MatMulShape& shape, bool is_a)
      : inputs(indices),
        is_signed(ctx.Input(inputs.data).dtype == DType::kInt8),
        matrices{shape.batch, BroadcastStrides(is_a ? shape.a_batch : shape.b_batch, shape.batch),
                 CheckedMul(shape.k, is_a ? shape.m : shape.n)},
        zero_points(LocateParameter(ctx, inputs.zero_point, shape, is_a)) {
    if (ctx.HasInput(inputs.zero_point)) ctx.InputLike(inputs.zero_point, inputs.data);
  }

  ByteMatrix At(const RunContext& run, int64_t product) const {
    return {matrices.PartOf(run.In<uint8_t>(inputs.data), product), is_signed,
            zero_points.PartOf(run.In<uint8_t>(inputs.zero_point), product), zero_points.size > 1};
  }

  Inputs inputs;
  bool is_signed;
  Batched matrices;
  Batched zero_points;
};

// Writes the whole batch of (A - a_zero_point) * (B - b_zero_point).
using SumsKernel = std::function<void(const RunContext& run, void* sums)>;

SumsKernel PrepareIntegerSums(PrepareContext& ctx, const MatMulShape& shape, const Factor& a, const Factor& b) {
  IntegerProduct product = {ctx.tuned(), shape.m, shape.n, shape.k};
  int64_t count = NumElements(shape.batch);
  if (NumElements(shape.b_batch) == 1 && a.zero_points.batch.empty()) {  // A's matrices are then the rows of one.
    product.m *= std::exchange(count, 1);
  }
  const int workers = product.WorkersFor(count, ctx.threads());
  const int64_t bytes = product.ScratchBytes();
  const size_t scratch = ctx.ReserveScratch<std::byte>(CheckedMul(workers, bytes));
  return [=](const RunContext& run, void* sums) {
    const int threads = workers > 1 ? 1 : run.threads;
    ParallelFor(workers, count, [&](int64_t i, int worker) {
      product(a.At(run, i), b.At(run, i), static_cast<int32_t*>(sums) + i * product.m * product.n,
              run.Scratch<std::byte>(scratch) + worker * bytes, threads);
    });
  };
}

// One matrix of a factor at a time, as floats less their zero points.
class CenteredFloats {
 public:
  CenteredFloats(PrepareContext& ctx, const Factor& factor, int64_t elements_per_line)
      : factor_(factor),
        load_(ctx.Input(factor.inputs.data).dtype, DType::kFloat32),
        zero_points_(ctx, factor.inputs.zero_point),
        elements_per_line_(elements_per_line),
        scratch_(ctx.ReserveScratch<float>(factor.matrices.size)) {}

  const float* Load(const RunContext& run, int64_t product) const {
    auto* const floats = run.Scratch<float>(scratch_);
    load_(factor_.At(run, product).data, floats, factor_.matrices.size, run.threads);
    const float* zero_points = factor_.zero_points.PartOf(zero_points_.Load(run), product);
    for (int64_t i = 0; i < factor_.matrices.size; ++i) {
      floats[i] -= zero_points[i / elements_per_line_ % factor_.zero_points.size];
    }
    return floats;
  }

 private:
  Factor factor_;
  Converter load_;
  ConvertedInput<float> zero_points_;
  int64_t elements_per_line_;  // How many in a row share a zero point.
  size_t scratch_;
};

SumsKernel PrepareFloatSums(PrepareContext& ctx, const MatMulShape& shape, const Factor& a, const Factor& b) {
  const Product product = {DType::kFloat32, ctx.tuned(), shape.m, shape.n, shape.k};
  const CenteredFloats left(ctx, a, shape.k);
  const CenteredFloats right(ctx, b, 1);
  const size_t scratch = ctx.ReserveScratch<std::byte>(product.ScratchBytes());
  return [=, count = NumElements(shape.batch)](const RunContext& run, void* sums) {
    for (int64_t i = 0; i < count; ++i) {
      product(left.Load(run, i), right.Load(run, i), static_cast<float*>(sums) + i * product.m * product.n,
              run.Scratch<std::byte>(scratch), run.threads);
    }
  };
}

class MatMulInteger final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const MatMulShape shape(ctx.Input(kA, kByteTypes).shape, ctx.Input(kB, kByteTypes).shape);
    ctx.SetOutput(0, DType::kInt32, shape.output);
    const Factor a(ctx, {kA, kAZeroPoint}, shape, true);
    const Factor b(ctx, {kB, kBZeroPoint}, shape, false);
    return [multiply = PrepareIntegerSums(ctx, shape, a, b)](const RunContext& run) { multiply(run, run.Out(0)); };
  }

 private:
  enum Input : uint8_t { kA, kB, kAZeroPoint, kBZeroPoint };
};

class QLinearMatMul final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    constexpr TypeSet kTypes = kByteTypes | kFloat8Types;
    const MatMulShape shape(ctx.Input(kA, kTypes).shape, ctx.Input(kB, kTypes).shape);
    for (const int scale : {kAScale, kBScale, kYScale}) ctx.Input(scale, kScaleTypes);
    for (const int scalar : {kYScale, kYZeroPoint}) CheckScalar(ctx.InputName(scalar), ctx.Input(scalar).shape);
    ctx.SetOutput(0, ctx.Input(kYZeroPoint, kTypes).dtype, shape.output);

    const Factor a(ctx, {kA, kAZeroPoint}, shape, true);
    const Factor b(ctx, {kB, kBZeroPoint}, shape, false);
    if (kByteTypes.Contains(ctx.Input(kA).dtype) && kByteTypes.Contains(ctx.Input(kB).dtype)) {
      return Requantized(ctx, shape, DType::kInt32, PrepareIntegerSums(ctx, shape, a, b));
    }
    return Requantized(ctx, shape, DType::kFloat32, PrepareFloatSums(ctx, shape, a, b));
  }

 private:
  enum Input : uint8_t { kA, kAScale, kAZeroPoint, kB, kBScale, kBZeroPoint, kYScale, kYZeroPoint };

  static Kernel Requantized(PrepareContext& ctx, const MatMulShape& shape, DType sum_type, const SumsKernel& multiply) {
    const Batched rows = LocateParameter(ctx, kAScale, shape, true);
    const Batched columns = LocateParameter(ctx, kBScale, shape, false);
    const ConvertedInput<float> a_scale(ctx, kAScale);
    const ConvertedInput<float> b_scale(ctx, kBScale);
    const ConvertedInput<float> y_scale(ctx, kYScale);
    const ConvertedInput<float> y_zero_point(ctx, kYZeroPoint);
    const Requantizer requantize(sum_type, ctx.Input(kYZeroPoint).dtype, shape.m, shape.n);
    const size_t sums = ctx.ReserveScratch<int32_t>(NumElements(shape.output));
    return [=, count = NumElements(shape.batch), size = shape.m * shape.n](const RunContext& run) {
      multiply(run, run.Scratch<int32_t>(sums));
      const float* a = a_scale.Load(run);
      const float* b = b_scale.Load(run);
      for (int64_t i = 0; i < count; ++i) {
        const Requantizer::Parameters parameters = {{rows.PartOf(a, i), rows.size > 1},
                                                    {columns.PartOf(b, i), columns.size > 1},
                                                    *y_scale.Load(run),
                                                    *y_zero_point.Load(run)};
        requantize(run.Scratch<int32_t>(sums) + i * size, parameters, run.Out<uint8_t>(0) + i * size, run.threads);
      }
    };
  }
};

// The rules of a product whose right operand is the input at `b`.
Schema& MultipliesBy(Schema& schema, int b) {
  return schema.Sizes([=](SizeContext& ctx) { MatMulArgs().Sizes(ctx, b); })
      .Cost([](const CostContext& ctx) { return MatMulArgs().Cost(ctx); })
      .Axes([=](AxisContext& ctx) {
        ctx.KeepExcept(0, -1);
        ctx.KeepExcept(b, ctx.Input(b).rank() == 1 ? -1 : -2);
      });
}

}  // namespace

void RegisterQuantizedMatMul(Registry& registry) {
  MultipliesBy(registry.Add<MatMulInteger>("MatMulInteger"), 1)
      .Inputs({"A", "B", "a_zero_point?", "b_zero_point?"})
      .Types(Gives(DType::kInt32));
  MultipliesBy(registry.Add<QLinearMatMul>("QLinearMatMul"), 3)
      .Inputs({"A", "a_scale", "a_zero_point", "B", "b_scale", "b_zero_point", "y_scale", "y_zero_point"})
      .Types(LikeInput(7));
}

}  // namespace caffe2_lite
