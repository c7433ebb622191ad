// FC and FCTransposed with constant weights, which are packed once.
#include <algorithm>
#include <initializer_list>
#include <memory>
#include <optional>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/rounded_gemm.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/nn/matmul.h"

namespace caffe2_lite {
namespace {

using Weights = std::shared_ptr<const simd::PackedMatrices>;

Weights WeightsOf(PrepareContext& ctx, int input, const FcShape& shape, const FcArgs& args) {
  return GemmWeights(ctx, ConstantWeights(ctx, input), {shape.n, shape.k}, FcWeightOrder(args.transposed));
}

// The input X, in the form in which the layer multiplies it.
class LayerInput {
 public:
  class Rows {
   public:
    // It fills in the left operand.
    void Multiply(simd::Gemm gemm, int threads) const {
      gemm.a = {floats_, count_, gemm.b.rows};
      rounded_ ? simd::Multiply(*rounded_, gemm, threads) : simd::Multiply(gemm, threads);
    }

   private:
    friend LayerInput;

    const float* floats_ = nullptr;
    int64_t count_ = 0;
    std::optional<simd::RoundedRows> rounded_;
  };

  LayerInput(PrepareContext& ctx, const FcShape& shape, int64_t block, std::initializer_list<Weights> weights)
      : m_(shape.m), k_(shape.k), block_(block) {
    if (block == 0) return;
    is_int8_ = std::ranges::all_of(weights, [&](const Weights& w) { return simd::TakesRoundedRows((*w)[0], block); });
    scratch_ = is_int8_ ? ctx.ReserveScratch<std::byte>(simd::RoundedRows::Bytes(m_, k_, block))
                        : ctx.ReserveScratch<float>(m_ * k_);
  }

  Rows Load(const RunContext& run) const {
    Rows rows;
    rows.floats_ = run.In<float>(0);
    rows.count_ = m_;
    if (is_int8_) {
      rows.rounded_ = simd::RoundRows(rows.floats_, m_, k_, block_, run.Scratch<std::byte>(scratch_), run.threads);
    } else if (block_ > 0) {
      RoundToInt8Blocks(rows.floats_, m_, k_, block_, run.Scratch<float>(scratch_));
      rows.floats_ = run.Scratch<float>(scratch_);
    }
    return rows;
  }

 private:
  int64_t m_;
  int64_t k_;
  int64_t block_;
  bool is_int8_ = false;
  size_t scratch_ = 0;
};

// One layer, with a LayerEpilogue.
class PackedFC final : public OperatorWith<FusedFcArgs> {
 public:
  explicit PackedFC(const Args& args) : OperatorWith(args), epilogue_(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const FcShape shape(ctx, args_.axis, args_.transposed);
    const Weights w = WeightsOf(ctx, 1, shape, args_);
    const LayerInput x(ctx, shape, args_.int8_block, {w});
    return epilogue_.Prepare(
        ctx, shape.output, [w, x, b = (*w)[0]](const RunContext& run, const auto& epilogue, float* y) {
          x.Load(run).Multiply({{}, b, y, b.cols, epilogue, /*backwards=*/run.iteration % 2 != 0}, run.threads);
        });
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, args_.ResultDims(ctx, 1)); }

 private:
  LayerEpilogue epilogue_;
};

// Y = activation(X * W + B) * (X * up_W + up_B).
class GatedFC final : public Operator {
 public:
  enum Input : uint8_t { kX, kGateW, kGateB, kUpW, kUpB };

  explicit GatedFC(const Args& args) : args_(args), activation_(LayerEpilogue(args).activation()) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const FcShape shape(ctx, args_.axis, args_.transposed);
    ctx.InputLike(kUpW, kX);
    C2L_CHECK(!ctx.HasInput(kUpB) || ctx.InputLike(kUpB, kX).shape == Shape{shape.n}, "B must have shape ",
              Shape{shape.n});
    ctx.SetOutput(0, DType::kFloat32, shape.output);
    const Weights gate = WeightsOf(ctx, kGateW, shape, args_);
    const Weights up = WeightsOf(ctx, kUpW, shape, args_);
    // With few rows a thread takes both products of its columns, so that the threads meet once.
    const int64_t grains = CeilDiv(shape.n, simd::kPackedColumnGrain);
    const bool is_split = shape.m <= kFewRows && shape.n * shape.k >= kMinSplitWeights;
    return [this, gate, up, x = LayerInput(ctx, shape, args_.int8_block, {gate, up}), cols = shape.n, grains,
            parts = is_split ? std::min<int64_t>(ctx.threads(), grains) : 1,
            scratch = ctx.ReserveScratch<float>(ctx.Output(0).size())](const RunContext& run) {
      const LayerInput::Rows rows = x.Load(run);
      ParallelFor(run.threads, parts, [&](int64_t part, int) {
        const auto start = [&](int64_t i) { return std::min(cols, grains * i / parts * simd::kPackedColumnGrain); };
        const int64_t first = start(part);
        const auto multiply = [&](const Weights& w, const simd::Epilogue& epilogue, float* y) {
          rows.Multiply(
              {{}, (*w)[0].Columns(first, start(part + 1) - first), y + first, cols, epilogue.At(first, first)},
              parts > 1 ? 1 : run.threads);
        };
        multiply(gate, {.bias = run.In<float>(kGateB), .activation = activation_}, run.Scratch<float>(scratch));
        multiply(up, {.bias = run.In<float>(kUpB), .gate = run.Scratch<float>(scratch)}, run.Out<float>(0));
      });
    };
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, args_.ResultDims(ctx, kGateW)); }

 private:
  static constexpr int64_t kFewRows = 6;
  static constexpr int64_t kMinSplitWeights = 128 * 1024;

  FusedFcArgs args_;
  Activation activation_;
};

}  // namespace

void RegisterPackedFC(Registry& registry) {
  registry.Add<GatedFC>("GatedFC")
      .Inputs({"X", "W", "B?", "up_W", "up_B?"})
      .WidensHalves()
      .Internal()
      .Types(LikeAnyInput)
      .Sizes(SizeRuleOf<GatedFC>);
  registry.Add<PackedFC>("PackedFC")
      .Inputs({"X", "W", "B?", "Z?"})
      .WidensHalves()
      .Internal()
      .Types(LikeAnyInput)
      .Sizes(LayerEpilogue::Sizes(SizeRuleOf<PackedFC>))
      .HasEpilogue();
}

}  // namespace caffe2_lite
