// The internal operators on bytes with one constant scale and zero point, other than the layers.
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/converted_input.h"
#include "operators/common/strided_loop.h"
#include "operators/cpu/simd/integer_channelwise.h"
#include "operators/nn/pool.h"
#include "operators/quantized/byte_windows.h"
#include "operators/quantized/quantization_args.h"
#include "operators/quantized/quantizer.h"

namespace caffe2_lite {
namespace {

// The bytes to read that pay for another thread.
constexpr int64_t kGrain = 128 * 1024;

class Quantize final : public Operator {
 public:
  explicit Quantize(const Args& args) : to_(QuantizationOf(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, kScaleTypes | TypeSet{DType::kInt32});
    ctx.SetOutput(0, TypeOf(to_), x.shape);
    return [to = to_, size = x.size(), input = ConvertedInput<float>(ctx, 0)](const RunContext& run) {
      const float* const floats = input.Load(run);
      ParallelForRanges(run.threads, size, kElementsPerTask, [&](int64_t begin, int64_t end) {
        simd::Quantize(floats + begin, to, end - begin, run.Out<uint8_t>(0) + begin);
      });
    };
  }

  DType Type(const Node& /*node*/, size_t /*output*/) const { return TypeOf(to_); }

 private:
  Quantization to_;
};

class Dequantize final : public Operator {
 public:
  explicit Dequantize(const Args& args) : from_(QuantizationOf(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, {TypeOf(from_)});
    ctx.SetOutput(0, DType::kFloat32, x.shape);
    return [from = from_, size = x.size()](const RunContext& run) {
      ParallelForRanges(run.threads, size, kElementsPerTask, [&](int64_t begin, int64_t end) {
        simd::Dequantize(run.In<uint8_t>(0) + begin, from, end - begin, run.Out<float>(0) + begin);
      });
    };
  }

 private:
  Quantization from_;
};

// Any function from a byte to a byte. The table is indexed by the bits of X.
class LookUp final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, kByteTypes);
    const TensorInfo& table = ctx.Input(1, kByteTypes);
    C2L_CHECK(table.size() == 256, "the table has shape ", table.shape, " but needs 256 entries");
    ctx.SetOutput(0, table.dtype, x.shape);
    ctx.AllowInPlace(0);
    return [size = x.size()](const RunContext& run) {
      ParallelForRanges(run.threads, size, kGrain, [&](int64_t begin, int64_t end) {
        simd::LookUp(run.In<uint8_t>(1), run.In<uint8_t>(0) + begin, end - begin, run.Out<uint8_t>(0) + begin);
      });
    };
  }
};

class ChannelsLastByteMaxPool final : public Operator {
 public:
  explicit ChannelsLastByteMaxPool(const Args& args) : args_(args, {"MaxPool", /*is_max=*/true, /*is_global=*/false}) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, kByteTypes);
    const Image image = Image::Of(x.shape, Layout::kChannelsLast);
    const Window window = args_.Slide(image.spatial);
    const Image pooled = {image.batch, image.channels, window.Dims(&WindowAxis::output)};
    ctx.SetOutput(0, x.dtype, pooled.ToShape(Layout::kChannelsLast));
    if (ctx.Output(0).size() == 0) return {};
    const bool is_signed = x.dtype == DType::kInt8;
    return [is_signed, channels = image.channels,
            windows = ByteWindows(ctx, window, image.batch, image.channels, {is_signed, 1, false, true})](
               const RunContext& run) {
      const simd::ByteRows rows = windows.Read(run, run.In<uint8_t>(0), /*padding=*/0);
      const int64_t grain = CeilDiv(kGrain, std::ssize(rows.runs) * channels);
      ParallelForRanges(run.threads, rows.rows, grain, [&](int64_t begin, int64_t end) {
        simd::MaxPool(rows, begin, end, channels, is_signed, run.Out<uint8_t>(0));
      });
    };
  }

  void Sizes(SizeContext& ctx) const { args_.Sizes(ctx, Layout::kChannelsLast); }

 private:
  PoolArgs args_;
};

}  // namespace

void RegisterByteOperators(Registry& registry) {
  registry.Add<ChannelsLastByteMaxPool>("ChannelsLastByteMaxPool")
      .Internal()
      .Types(LikeInput(0))
      .Sizes(SizeRuleOf<ChannelsLastByteMaxPool>);
  registry.Add<Dequantize>("Dequantize").Elementwise().Internal().Types(Gives(DType::kFloat32));
  registry.Add<LookUp>("LookUp").Inputs({"X", "table"}).Internal().Types(LikeInput(1)).Sizes(ShapedLike(0));
  registry.Add<Quantize>("Quantize").Elementwise().Internal().Types(TypeRuleOf<Quantize>);
}

}  // namespace caffe2_lite
