// IntegerFC and IntegerConv: every 8-bit layer with constant weights, whichever way the model spells it.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/integer_channelwise.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/nn/conv.h"
#include "operators/nn/matmul.h"
#include "operators/quantized/byte_windows.h"
#include "operators/quantized/integer_layer_epilogue.h"
#include "operators/quantized/packed_groups.h"
#include "operators/quantized/quantizer.h"

namespace caffe2_lite {
namespace {

using enum IntegerLayerEpilogue::Input;

// Groups share cache lines, so all of them take this many pixels before any goes on.
constexpr int64_t kBlockPixels = 10 * simd::SumBlock::kMaxRows;
// The multiply-adds of a depthwise convolution that pay for another thread.
constexpr int64_t kMinDepthwiseWork = 128 * 1024;

bool IsSigned(const PrepareContext& ctx, int input) { return ctx.Input(input, kByteTypes).dtype == DType::kInt8; }

// W from the output channel `first` on, where those lie `col_stride` apart.
simd::IntegerWeights WeightsFrom(const PrepareContext& ctx, const Tensor& w, int64_t first, int64_t col_stride) {
  const Tensor* zero_points = ctx.Constant(kWZeroPoint);
  const bool varies = zero_points != nullptr && zero_points->size() > 1;
  const auto bytes = [](const Tensor* tensor) { return static_cast<const uint8_t*>(tensor->raw_data()); };
  return {.data = bytes(&w) + first * col_stride,
          .is_signed = IsSigned(ctx, kW),
          .zero_points = zero_points != nullptr ? bytes(zero_points) + (varies ? first : 0) : nullptr,
          .zero_point_varies = varies,
          .col_stride = col_stride};
}

struct PackedGroupsKey {
  using Value = PackedGroups;
  simd::IntegerLayout layout;
  int64_t groups;
  WeightOrder order;
};

// W as [group, column, channel, tap], or as [channel, column] if `transposed`. The rows are packed tap by tap.
std::shared_ptr<const PackedGroups> PackWeights(PrepareContext& ctx, int64_t groups, int64_t taps,
                                                const simd::IntegerLayout& layout, bool transposed) {
  ctx.Absorb(kW);
  const PackedGroupsKey key = {layout, groups, FcWeightOrder(transposed)};
  return ctx.cache().Get({ctx.Constant(kW), ctx.Constant(kWZeroPoint)}, key, [&] {
    const int64_t depth = layout.runs * layout.run_length;
    const int64_t channels = depth / taps;
    std::vector<int64_t> rows(depth);
    for (int64_t i = 0; i < depth; ++i) rows[i] = i % channels * taps + i / channels;

    const Tensor w = Transient(*ctx.Constant(kW));
    const auto pack_as = [&](simd::IntegerForm form) -> std::optional<PackedGroups> {
      const int64_t bytes = layout.PackedBytes(form);
      PackedGroups packed = {Tensor::Uninitialized(DType::kUInt8, {groups, bytes})};
      auto* const memory = static_cast<std::byte*>(packed.memory.mutable_raw_data());
      for (int64_t group = 0; group < groups; ++group) {
        simd::IntegerWeights weights = WeightsFrom(ctx, w, group * layout.cols, transposed ? 1 : depth);
        if (!transposed) weights.row_offsets = rows.data();
        std::optional matrix = simd::Pack(layout, form, weights, memory + group * bytes, ctx.threads());
        if (!matrix) return {};
        packed.matrices.push_back(std::move(*matrix));
      }
      return packed;
    };
    std::optional<PackedGroups> packed;
    for (auto form = simd::IntegerForms().begin(); !packed; ++form) packed = pack_as(*form);
    MoveToPacked(*ctx.Constant(kW), GroupsReader(*packed, taps, transposed, IsSigned(ctx, kW)));
    return std::move(*packed);
  });
}

// X is split at `axis`. W is [n, k], or [k, n] if `transposed`.
class IntegerFC final : public OperatorWith<FusedFcArgs> {
 public:
  explicit IntegerFC(const Args& args) : OperatorWith(args), epilogue_(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const FcShape shape(ctx.Input(kX).shape, ctx.Input(kW).shape, args_.axis, args_.transposed);
    const simd::IntegerLayout layout = {1, shape.k, shape.n};
    const std::shared_ptr packed = PackWeights(ctx, 1, 1, layout, args_.transposed);
    const simd::IntegerForm form = packed->matrices[0].form;
    ByteWindows rows(ctx, shape.m, shape.k, {IsSigned(ctx, kX), FactorSize(form), false, layout.OverreadsRuns(form)});
    return epilogue_.Prepare(
        ctx, shape.output,
        [rows = std::move(rows), packed](const RunContext& run, const simd::IntegerEpilogue& epilogue) {
          simd::Multiply({rows.Read(run, run.In<uint8_t>(kX), 0), packed->matrices[0], epilogue}, run.threads);
        });
  }

  DType Type(const Node& node, size_t /*output*/) const { return epilogue_.ResultType(node); }
  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, args_.ResultDims(ctx, 1)); }

 private:
  IntegerLayerEpilogue epilogue_;
};

// A product whose rows are windows of the input.
IntegerLayerEpilogue::Product PrepareIndirect(PrepareContext& ctx, const ConvShape& shape) {
  const WindowAxis& last = shape.window.axes.back();
  const bool joins_taps = shape.groups == 1 && last.dilation == 1;
  const int64_t taps = shape.window.Count(&WindowAxis::kernel);
  const int64_t joined = joins_taps ? last.kernel : 1;
  const simd::IntegerLayout layout = {taps / joined, joined * shape.group_inputs(), shape.group_outputs()};
  const std::shared_ptr packed = PackWeights(ctx, shape.groups, taps, layout, false);
  const simd::IntegerForm form = packed->matrices[0].form;
  ByteWindows windows(ctx, shape.window, shape.input.batch, shape.input.channels,
                      {IsSigned(ctx, kX), FactorSize(form), joins_taps, layout.OverreadsRuns(form)});
  return [windows = std::move(windows), packed, groups = shape.groups,
          group_bytes = shape.group_inputs() * FactorSize(form)](const RunContext& run,
                                                                 const simd::IntegerEpilogue& epilogue) {
    const simd::ByteRows all = windows.Read(run, run.In<uint8_t>(kX), static_cast<uint8_t>(epilogue.zero_point));
    if (groups == 1) return simd::Multiply({all, packed->matrices[0], epilogue}, run.threads);
    ParallelFor(run.threads, CeilDiv(all.rows, kBlockPixels) * groups, [&](int64_t task, int) {
      const int64_t group = task % groups;
      const int64_t begin = task / groups * kBlockPixels;
      const simd::PackedIntegers& b = packed->matrices[group];
      simd::ByteRows a = all;
      a.data += group * group_bytes;
      simd::Multiply({a, b, epilogue, group * b.layout.cols, begin, std::min(begin + kBlockPixels, a.rows)}, 1);
    });
  };
}

struct DepthwiseKey {
  using Value = Tensor;
};

// The weights of DepthwiseIntegers, and then its sums as one more row.
Tensor PackDepthwise(const PrepareContext& ctx, int64_t channels, int64_t taps) {
  return KeepingAlive(ctx.cache().Get({ctx.Constant(kW), ctx.Constant(kWZeroPoint)}, DepthwiseKey(), [&] {
    const int64_t stride = RoundUp(channels, simd::SumBlock::kStride);
    Tensor packed(DType::kUInt32, {taps + 1, stride});  // Unsigned, so that the sums may wrap.
    auto* const rows = packed.mutable_data<uint32_t>();
    for (int64_t c = 0; c < channels; ++c) {
      const simd::IntegerWeights w = WeightsFrom(ctx, *ctx.Constant(kW), c, taps);
      const uint8_t flip = SignFlip(w.is_signed);
      const int zero_point = (w.zero_points != nullptr ? *w.zero_points : 0) ^ flip;
      for (int64_t tap = 0; tap < taps; ++tap) {
        rows[tap * stride + c] = (w.data[tap] ^ flip) - zero_point;
        rows[taps * stride + c] += rows[tap * stride + c];
      }
    }
    return packed;
  }));
}

IntegerLayerEpilogue::Product PrepareDepthwise(PrepareContext& ctx, const ConvShape& shape) {
  const int64_t channels = shape.groups;
  const int64_t taps = shape.window.Count(&WindowAxis::kernel);
  const Tensor packed = PackDepthwise(ctx, channels, taps);
  ByteWindows windows(ctx, shape.window, shape.input.batch, channels, {IsSigned(ctx, kX), 1, false, true});
  const int64_t grain = RoundUp(CeilDiv(kMinDepthwiseWork, taps * channels), simd::SumBlock::kMaxRows);
  return [=, windows = std::move(windows)](const RunContext& run, const simd::IntegerEpilogue& epilogue) {
    const auto* const weights = static_cast<const int32_t*>(packed.raw_data());
    const simd::ByteRows rows = windows.Read(run, run.In<uint8_t>(kX), static_cast<uint8_t>(epilogue.zero_point));
    ParallelForRanges(run.threads, rows.rows, grain, [&](int64_t begin, int64_t end) {
      simd::Depthwise(rows, begin, end, {weights, weights + taps * packed.shape()[1], channels}, epilogue);
    });
  };
}

// X, Z and Y have their channels last. W is as in Conv.
class IntegerConv final : public Operator {
 public:
  explicit IntegerConv(const Args& args) : args_(args, /*transposed=*/false), epilogue_(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const ConvShape shape = args_.Resolve(ctx.Input(kX, kByteTypes).shape, ctx.Input(kW).shape, Layout::kChannelsLast);
    const Shape output = shape.output.ToShape(Layout::kChannelsLast);
    if (ByteSize(DType::kUInt8, output) == 0) return epilogue_.Prepare(ctx, output, {});
    const bool is_depthwise = shape.group_inputs() == 1 && shape.group_outputs() == 1;
    return epilogue_.Prepare(ctx, output, is_depthwise ? PrepareDepthwise(ctx, shape) : PrepareIndirect(ctx, shape));
  }

  DType Type(const Node& node, size_t /*output*/) const { return epilogue_.ResultType(node); }
  void Sizes(SizeContext& ctx) const { args_.Sizes(ctx, 1, Layout::kChannelsLast); }

 private:
  ConvArgs args_;
  IntegerLayerEpilogue epilogue_;
};

template <class Layer>
void AddLayer(Registry& registry, const std::string& type) {
  registry.Add<Layer>(type)
      .Inputs({"X", "W", "B?", "Z?", "x_zero_point?", "w_zero_point?", "x_scale?", "w_scale?", "offsets?"})
      .Internal()
      .Types(TypeRuleOf<Layer>)
      .Sizes(LayerEpilogue::Sizes(SizeRuleOf<Layer>))
      .HasEpilogue([](const Node& node) { return node.output().dtype == DType::kFloat32; });
}

}  // namespace

void RegisterIntegerLayers(Registry& registry) {
  AddLayer<IntegerConv>(registry, "IntegerConv");
  AddLayer<IntegerFC>(registry, "IntegerFC");
}

}  // namespace caffe2_lite
