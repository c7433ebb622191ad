// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include "operators/quantized/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <optional>
#include <utility>

#include "caffe2_lite/base/half.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/converted_input.h"
#include "operators/common/quantized_matrix.h"
#include "operators/common/strided_loop.h"
#include "operators/common/type_argument.h"
#include "operators/cpu/simd/quantize.h"
#include "operators/quantized/quantizer.h"

namespace caffe2_lite {
namespace {

enum Input : uint8_t { kX, kScale, kZeroPoint };

constexpr TypeSet kQuantizedTypes =
    kByteTypes | kFloat8Types | TypeSet{DType::kInt16,      DType::kUInt16,     DType::kInt4,
                                        DType::kUInt4,      DType::kInt2,       DType::kUInt2,
                                        DType::kFloat4E2M1, DType::kFloat6E2M3, DType::kFloat6E3M2};

// An argument that names a type, or is 0 or absent to leave the choice to the inputs.
std::optional<DType> ChosenType(const Args& args, std::string_view name, TypeSet allowed) {
  return args.Int(name, 0) != 0 ? TypeArgument(args, name, allowed) : std::nullopt;
}

Granularity GranularityOf(const PrepareContext& ctx, const LinearQuantizationArgs& args) {
  const TensorInfo& scale = ctx.Input(kScale);
  const TensorInfo& zero_point = ctx.Input(ctx.HasInput(kZeroPoint) ? kZeroPoint : kScale);
  C2L_CHECK(zero_point.shape == scale.shape || (zero_point.size() == 1 && scale.size() == 1),
            "the zero point has shape ", zero_point.shape, " but the scale has ", scale.shape);
  return {ctx.Input(kX).shape, scale.shape, args.axis, args.block_size};
}

// The rows and columns of a matrix X that share a scale, once GranularityOf has passed.
std::array<int64_t, 2> MatrixBlockOf(const PrepareContext& ctx, const LinearQuantizationArgs& args) {
  const Shape& shape = ctx.Input(kX).shape;
  std::array block = {shape[0], shape[1]};
  if (ctx.Input(kScale).size() == 1) return block;
  const int axis = NormalizeAxis(args.axis, 2);
  if (args.block_size > 0) block[1 - axis] = 1;
  block[axis] = std::clamp<int64_t>(args.block_size, 1, shape[axis]);
  return block;
}

// Calls `finish(values, scales, zero_points, position, count)` on each chunk of a tensor, read as T.
template <class T>
class ChunkLoop {
 public:
  ChunkLoop(const TensorInfo& x, const Granularity& granularity)
      : size_(x.size()), width_(WidthOf(x.dtype)), load_(x.dtype, DTypeOf<T>()), granularity_(granularity) {}

  template <class Finish>
  void operator()(const RunContext& run, const T* scale, const T* zero_point, const Finish& finish) const {
    ParallelForRanges(run.threads, size_, kElementsPerTask, [&](int64_t begin, int64_t end) {
      Spread scales(granularity_, scale);
      Spread zero_points(granularity_, zero_point);
      Chunk<T> values = {};
      for (int64_t at = begin; at < end; at += kChunk) {
        const int64_t count = std::min(kChunk, end - at);
        load_(AddBytes(run.In(kX), at * width_), values.data(), count, /*threads=*/1);
        finish(values, scales.At(at, count), zero_points.At(at, count), at, count);
      }
    });
  }

 private:
  int64_t size_;
  int64_t width_;
  Converter load_;
  Granularity granularity_;
};

template <class T>
void Divide(Chunk<T>& __restrict values, const Chunk<T>& __restrict scales) {
  for (int64_t i = 0; i < kChunk; ++i) values[i] /= scales[i];
}

// Division in float16 or bfloat16.
void DivideAs(DType half, Chunk<float>& values, Chunk<float> scales) {
  const auto round = [half](Chunk<float>& floats) {
    Chunk<uint16_t> halves;
    FloatsToHalves(half, floats.data(), halves.data(), kChunk);
    HalvesToFloats(half, halves.data(), floats.data(), kChunk);
  };
  round(values);
  round(scales);
  Divide(values, scales);
  round(values);
}

// Y = saturate(round(X / scale) + zero_point).
class QuantizeLinear final : public OperatorWith<LinearQuantizationArgs> {
 public:
  explicit QuantizeLinear(const Args& args) : OperatorWith(args, /*is_quantizing=*/true) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(kX, kScaleTypes | TypeSet{DType::kInt32});
    const DType scale = ctx.Input(kScale, kScaleTypes | TypeSet{DType::kInt32, DType::kFloat8E8M0}).dtype;
    const DType to =
        ctx.HasInput(kZeroPoint) ? ctx.Input(kZeroPoint, kQuantizedTypes).dtype : args_.output.value_or(DType::kUInt8);
    C2L_CHECK(args_.output.value_or(to) == to, "output_dtype is ", *args_.output, " but the zero point is ", to);
    ctx.SetOutput(0, to, x.shape);
    const DType precision = args_.precision.value_or(scale == DType::kInt32 ? DType::kFloat64 : scale);
    return precision == DType::kFloat64 ? PrepareAs<double>(ctx, to, precision) : PrepareAs<float>(ctx, to, precision);
  }

  DType Type(const Node& node, size_t /*output*/) const {
    return args_.output.value_or(node.inputs[kZeroPoint] != nullptr ? node.input(kZeroPoint).dtype : DType::kUInt8);
  }

 private:
  template <class T>
  Kernel PrepareAs(PrepareContext& ctx, DType to, DType precision) const {
    const ChunkLoop<T> loop(ctx.Input(kX), GranularityOf(ctx, args_));
    const ConvertedInput<T> scale(ctx, kScale);
    const ConvertedInput<T> zero_point(ctx, kZeroPoint);
    const Quantizer<T> quantize(to, args_.saturate);
    return [=](const RunContext& run) {
      loop(run, scale.Load(run), zero_point.Load(run),
           [&](Chunk<T>& values, const Chunk<T>& scales, const Chunk<T>& zero_points, int64_t at, int64_t count) {
             if (!kHalfTypes.Contains(precision)) {
               Divide(values, scales);
             } else if constexpr (std::is_same_v<T, float>) {
               DivideAs(precision, values, scales);
             }
             quantize(values, zero_points, count, run.Out(0), at);
           });
    };
  }
};

struct DequantizedKey {
  using Value = Tensor;
  std::array<int64_t, 2> block;
  int64_t dtype;
};

bool IsQuantizedMatrix(const PrepareContext& ctx) {
  const Tensor* const x = ctx.Constant(kX);
  return x != nullptr && x->rank() == 2 && x->size() > 0 && CodeFormat::kElementTypes.Contains(x->dtype()) &&
         ctx.Constant(kScale) != nullptr && (!ctx.HasInput(kZeroPoint) || ctx.Constant(kZeroPoint) != nullptr);
}

// Every Program of a model gets the same tensor, and so shares its packed form too.
Tensor DequantizedConstant(const PrepareContext& ctx, const std::array<int64_t, 2>& block, DType to) {
  const Tensor* const x = ctx.Constant(kX);
  const Tensor* const scale = ctx.Constant(kScale);
  const Tensor* const zero_point = ctx.Constant(kZeroPoint);
  return KeepingAlive(ctx.cache().Get({x, scale, zero_point}, DequantizedKey{block, static_cast<int64_t>(to)}, [&] {
    const CodeFormat format = CodeFormat::OfElements(x->dtype());
    const int64_t cols = x->shape()[1];
    const Tensor scales = kScaleTypes.Contains(scale->dtype()) ? *scale : Converted(*scale, DType::kFloat32);
    QuantizedMatrix matrix = {*x, format, x->shape()[0], cols, cols, block, scales};
    if (zero_point == nullptr) {
      matrix.zero_point = format.offset;
    } else {
      Tensor codes = Tensor::Uninitialized(DType::kUInt8, zero_point->shape());
      format.Read(*zero_point, 0, codes.size(), codes.mutable_data<uint8_t>());
      SetZeroCodes(matrix, codes);
    }
    return Dequantized(std::move(matrix), to);
  }));
}

// Y = (X - zero_point) * scale. Of constant weights it is deferred, so that a GEMM can keep them quantised.
class DequantizeLinear final : public OperatorWith<LinearQuantizationArgs> {
 public:
  explicit DequantizeLinear(const Args& args) : OperatorWith(args, /*is_quantizing=*/false) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(kX, kQuantizedTypes | TypeSet{DType::kInt32});
    const DType to = args_.output.value_or(ctx.Input(kScale, kScaleTypes | TypeSet{DType::kFloat8E8M0}).dtype);
    C2L_CHECK(kScaleTypes.Contains(to), "a scale of ", to, " needs an output_dtype");
    if (ctx.HasInput(kZeroPoint)) ctx.InputLike(kZeroPoint, kX);
    const ChunkLoop<float> loop(x, GranularityOf(ctx, args_));
    if ((ctx.tuned() || kHalfTypes.Contains(to)) && IsQuantizedMatrix(ctx)) {
      return ctx.SetOutputValue(DequantizedConstant(ctx, MatrixBlockOf(ctx, args_), to));
    }

    ctx.SetOutput(0, to, x.shape);
    const ConvertedInput<float> scale(ctx, kScale);
    const ConvertedInput<float> zero_point(ctx, kZeroPoint);
    return [=, store = Converter(DType::kFloat32, to), width = WidthOf(to)](const RunContext& run) {
      loop(run, scale.Load(run), zero_point.Load(run),
           [&](const auto& values, const auto& scales, const auto& zero_points, int64_t at, int64_t count) {
             Chunk<float> reals;
             for (int64_t i = 0; i < kChunk; ++i) reals[i] = (values[i] - zero_points[i]) * scales[i];
             store(reals.data(), AddBytes(run.Out(0), at * width), count, /*threads=*/1);
           });
    };
  }

  DType Type(const Node& node, size_t /*output*/) const { return args_.output.value_or(node.input(kScale).dtype); }
};

// The least and the greatest of the values and zero, without any NaN.
Activation::Bounds RangeWithZero(const float* x, int64_t count, bool tuned, int threads) {
  Activation::Bounds range = {0, 0};
  const auto widen = [&](float value) { range = {std::min(range.low, value), std::max(range.high, value)}; };
  if (!tuned) {
    std::for_each_n(x, count, widen);
    return range;
  }
  std::mutex mutex;
  ParallelForRanges(threads, count, kElementsPerTask, [&](int64_t begin, int64_t end) {
    const auto [low, high] = simd::RangeWithZero(x + begin, end - begin);
    const std::scoped_lock lock(mutex);
    widen(low);
    widen(high);
  });
  return range;
}

// Quantises to uint8 with the scale and zero point that just cover X and zero.
class DynamicQuantizeLinear final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(kX, {DType::kFloat32});
    ctx.SetOutput(0, DType::kUInt8, x.shape);
    ctx.SetOutput(kScale, DType::kFloat32, {});
    ctx.SetOutput(kZeroPoint, DType::kUInt8, {});
    return [loop = ChunkLoop<float>(x, {}), quantize = Quantizer<float>(DType::kUInt8), size = x.size(),
            tuned = ctx.tuned()](const RunContext& run) {
      const auto [low, high] = RangeWithZero(run.In<float>(kX), size, tuned, run.threads);
      const float scale = high == low ? 1 : (high - low) / 255;
      const float zero_point = std::nearbyint(std::fmin(std::fmax(-low / scale, 0.F), 255.F));
      if (run.Out(kScale) != nullptr) *run.Out<float>(kScale) = scale;
      if (run.Out(kZeroPoint) != nullptr) *run.Out<uint8_t>(kZeroPoint) = static_cast<uint8_t>(zero_point);
      if (run.Out(0) == nullptr) return;
      if (tuned) {
        const Quantization to = {scale, static_cast<int32_t>(zero_point), /*is_signed=*/false};
        return ParallelForRanges(run.threads, size, kElementsPerTask, [&](int64_t begin, int64_t end) {
          simd::Quantize(run.In<float>(kX) + begin, to, end - begin, run.Out<uint8_t>(0) + begin);
        });
      }
      loop(run, &scale, &zero_point,
           [&](auto& values, const auto& scales, const auto& zero_points, int64_t at, int64_t count) {
             Divide(values, scales);
             quantize(values, zero_points, count, run.Out(0), at);
           });
    };
  }

  static DType Type(const Node& /*node*/, size_t output) { return output == kScale ? DType::kFloat32 : DType::kUInt8; }

  static void Sizes(SizeContext& ctx) {
    ctx.SetShape(0, ctx.ShapeOf(kX));
    for (const int scalar : {kScale, kZeroPoint}) ctx.SetRank(scalar, 0);
  }
};

}  // namespace

LinearQuantizationArgs::LinearQuantizationArgs(const Args& args, bool is_quantizing)
    : quantizes(is_quantizing),
      axis(args.Int("axis", 1)),
      block_size(args.Int("block_size", 0)),
      output(ChosenType(args, "output_dtype", quantizes ? kQuantizedTypes : kScaleTypes)) {
  C2L_CHECK(block_size >= 0, "block_size is ", block_size, " but must not be negative");
  if (!quantizes) return;
  precision = ChosenType(args, "precision", kScaleTypes | FloatTypes::kSet);
  saturate = args.Bool("saturate", true);
}

void RegisterQuantize(Registry& registry) {
  registry.Add<DequantizeLinear>("DequantizeLinear")
      .Inputs({"X", "scale", "zero_point?"})
      .Types(TypeRuleOf<DequantizeLinear>)
      .Sizes(ShapedLike(kX))
      .Axes(KeepsFirstInput)
      .NeedsOpset(23, WithArgument("output_dtype"))
      .Decompresses();
  registry.Add<DynamicQuantizeLinear>("DynamicQuantizeLinear")
      .Outputs({"Y?", "scale?", "zero_point?"})
      .Types(DynamicQuantizeLinear::Type)
      .Sizes(DynamicQuantizeLinear::Sizes);
  registry.Add<QuantizeLinear>("QuantizeLinear")
      .Inputs({"X", "scale", "zero_point?"})
      .Types(TypeRuleOf<QuantizeLinear>)
      .Sizes(ShapedLike(kX))
      .Axes(KeepsFirstInput)
      // Before, it always divided in float32.
      .NeedsOpset(23,
                  [](const Node& node) { return ArgsOf<LinearQuantizationArgs>(node).precision != DType::kFloat32; });
}

}  // namespace caffe2_lite
