// FC and FCTransposed with constant weights, which are packed once.
#include <algorithm>
#include <atomic>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/row_kernel.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/rounded_gemm.h"
#include "operators/cpu/simd/sparse_gemm.h"
#include "operators/cpu/tuned/layer_bound.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/nn/matmul.h"

namespace caffe2_lite {
namespace {

using Weights = std::shared_ptr<const simd::PackedMatrices>;

Weights WeightsOf(PrepareContext& ctx, int input, const FcShape& shape, const FcArgs& args) {
  // The number of rows must not decide, and for one row int16 is slower at 64 by 64 and faster at 96 by 96.
  constexpr int64_t kMinRoundedWeights = 8 * 1024;
  const Tensor& w = ConstantWeights(ctx, input);
  return GemmWeights(ctx, w, {shape.n, shape.k}, FcWeightOrder(args.transposed), w.size() >= kMinRoundedWeights);
}

// Whether a layer's weights are all finite. Few layers need to know, so it is found out when a run first asks.
class FiniteWeights {
 public:
  bool Holds(const simd::PackedMatrix& weights) const {
    if (answer_ == Answer::kUnknown) answer_ = simd::IsFinite(weights) ? Answer::kYes : Answer::kNo;
    return answer_ == Answer::kYes;
  }

 private:
  enum class Answer : uint8_t { kUnknown, kYes, kNo };

  mutable std::atomic<Answer> answer_ = Answer::kUnknown;
};

// The input X, in the form in which the layer multiplies it.
class LayerInput {
 public:
  class Rows {
   public:
    // `gemm` is that of all the layer's rows, without the left operand. With `finite`, it may skip the zeros in X.
    void Multiply(simd::Gemm gemm, int threads, const FiniteWeights* finite = nullptr) const {
      gemm.a = {floats_, count_, gemm.b.rows, offsets_};
      gemm.c_offsets = offsets_ != nullptr ? offsets_ + count_ : nullptr;
      gemm.c += first_ * gemm.c_stride;
      gemm.epilogue = gemm.epilogue.At(0, first_ * gemm.c_stride);
      if (rounded_) return simd::Multiply(*rounded_, gemm, threads);
      if (finite != nullptr && gemm.b.has_int16()) return simd::MultiplySparseOrRounded(gemm, threads);
      if (finite != nullptr && simd::IsSparse(gemm) && finite->Holds(gemm.b))
        return simd::MultiplySparse(gemm, threads);
      simd::Multiply(gemm, threads);
    }

   private:
    friend LayerInput;

    const float* floats_ = nullptr;
    int64_t first_ = 0;
    int64_t count_ = 0;
    const int64_t* offsets_ = nullptr;  // Of scattered rows: in X, and then in Y.
    std::optional<simd::RoundedRows> rounded_;
  };

  LayerInput(PrepareContext& ctx, const FcShape& shape, int64_t block, std::initializer_list<Weights> weights)
      : m_(shape.m), n_(shape.n), k_(shape.k), block_(block) {
    if (block == 0) {
      if (CanSkipRows()) scratch_ = ctx.ReserveScratch<int64_t>(2 * m_);
      return;
    }
    is_int8_ = std::ranges::all_of(weights, [&](const Weights& w) { return simd::TakesRoundedRows((*w)[0], block); });
    scratch_ = is_int8_ ? ctx.ReserveScratch<std::byte>(simd::RoundedRows::Bytes(m_, k_, block))
                        : ctx.ReserveScratch<float>(m_ * k_);
  }

  // Narrower rows would cost as much to list as to multiply.
  bool CanSkipRows() const { return m_ > 1 && std::min(n_, k_) >= kMinSkippedWidth; }
  int64_t rows() const { return m_; }
  int64_t depth() const { return k_; }

  Rows Load(const RunContext& run) const { return Load(run, 0, m_); }

  // Calls `body` on parts that cover the rows in the set, each of which may be several of the layer's.
  void ForEachPart(const RunContext& run, const RowSet& set, FunctionRef<void(const Rows&)> body) const {
    const int64_t height = m_ / set.rows();
    auto* const offsets = run.Scratch<int64_t>(scratch_);
    int64_t count = 0;
    for (int64_t begin = 0, end = 0; begin < set.rows(); begin = end) {
      end = set.RunEnd(begin);
      if (!set.Has(begin)) continue;
      if (block_ > 0) {
        body(Load(run, begin * height, (end - begin) * height));
      } else {
        for (int64_t row = begin * height; row < end * height; ++row) offsets[count++] = row;
      }
    }
    if (count == 0) return;
    for (int64_t i = 0; i < count; ++i) {
      offsets[count + i] = offsets[i] * n_;
      offsets[i] *= k_;
    }
    Rows rows = Load(run, 0, count);
    rows.offsets_ = offsets;
    body(rows);
  }

 private:
  static constexpr int64_t kMinSkippedWidth = 4;

  Rows Load(const RunContext& run, int64_t first, int64_t count) const {
    Rows rows;
    rows.floats_ = run.In<float>(0) + first * k_;
    rows.first_ = first;
    rows.count_ = count;
    if (is_int8_) {
      rows.rounded_ = simd::RoundRows(rows.floats_, count, k_, block_, run.Scratch<std::byte>(scratch_), run.threads);
    } else if (block_ > 0) {
      RoundToInt8Blocks(rows.floats_, count, k_, block_, run.Scratch<float>(scratch_));
      rows.floats_ = run.Scratch<float>(scratch_);
    }
    return rows;
  }

  int64_t m_;
  int64_t n_;
  int64_t k_;
  int64_t block_;
  bool is_int8_ = false;
  size_t scratch_ = 0;
};

// A layer's kernel, which can leave out rows.
class FcKernel final : public LayerKernel {
 public:
  using Product = std::function<void(const RunContext&, const LayerInput::Rows&)>;
  using BoundFinder = std::function<ElementBound(const Node&, int64_t depth)>;

  // `residual` is the index of an input that is laid out as the result, or -1.
  FcKernel(const LayerInput& x, Product product, int residual = -1, BoundFinder find_bound = {})
      : x_(x), product_(std::move(product)), residual_(residual), find_bound_(std::move(find_bound)) {}

  void Run(const RunContext& run) const override { product_(run, x_.Load(run)); }
  void RunRows(const RunContext& run, const RowSet& set) const override {
    x_.ForEachPart(run, set, [&](const LayerInput::Rows& rows) { product_(run, rows); });
  }

  bool WorksBy(int64_t rows) const override { return x_.CanSkipRows() && x_.rows() % rows == 0; }
  bool ReadsByRow(int input) const override { return input == 0 || input == residual_; }
  ElementBound Bound(const Node& node) const override { return find_bound_ ? find_bound_(node, x_.depth()) : nullptr; }

 private:
  LayerInput x_;
  Product product_;
  int residual_;
  BoundFinder find_bound_;
};

// One layer, with a LayerEpilogue.
class PackedFC final : public OperatorWith<FusedFcArgs> {
 public:
  explicit PackedFC(const Args& args)
      : OperatorWith(args), epilogue_(args), is_linear_(!LayerEpilogue::HasActivation(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    constexpr int kResidual = LayerEpilogue::kResidual;
    const FcShape shape(ctx, args_.axis, args_.transposed);
    const Weights w = WeightsOf(ctx, 1, shape, args_);
    const LayerInput x(ctx, shape, args_.int8_block, {w});
    const auto multiply = [this, w, b = (*w)[0]](const RunContext& run, const LayerInput::Rows& rows,
                                                 const simd::Epilogue& epilogue, float* y) {
      rows.Multiply({{}, b, y, b.cols, epilogue, /*backwards=*/run.iteration % 2 != 0}, run.threads, &finite_);
    };
    Kernel kernel =
        epilogue_.Prepare(ctx, shape.output, [x, multiply](const RunContext& run, const auto& epilogue, float* y) {
          multiply(run, x.Load(run), epilogue, y);
        });
    if (!x.CanSkipRows() || (ctx.HasInput(kResidual) && ctx.Input(kResidual).shape != shape.output)) return kernel;
    return AsKernel(std::make_shared<FcKernel>(
        x,
        [this, multiply](const RunContext& run, const LayerInput::Rows& rows) {
          multiply(run, rows, {run.In<float>(LayerEpilogue::kBias), run.In<float>(kResidual), epilogue_.activation()},
                   run.Out<float>(0));
        },
        kResidual, [this](const Node& node, int64_t depth) { return BoundOf(node, depth); }));
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, args_.ResultDims(ctx, 1)); }

 private:
  ElementBound BoundOf(const Node& node, int64_t depth) const {
    if (!is_linear_ || node.inputs[LayerEpilogue::kResidual] != nullptr || args_.int8_block != 0) return {};
    const std::optional<LayerBound> bound = LayerBound::Of(node, depth, args_.transposed);
    if (!bound) return {};
    return [this, bound = *bound] {
      if (bound_ < 0) bound_ = bound.Compute();
      return bound_.load();
    };
  }

  LayerEpilogue epilogue_;
  bool is_linear_;
  FiniteWeights finite_;
  mutable std::atomic<float> bound_ = -1;  // Few models need it, so it is computed when a run first asks.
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
    auto product = [this, gate, up, cols = shape.n, grains,
                    parts = is_split ? std::min<int64_t>(ctx.threads(), grains) : 1,
                    scratch = ctx.ReserveScratch<float>(ctx.Output(0).size())](const RunContext& run,
                                                                               const LayerInput::Rows& rows) {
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
    return AsKernel(
        std::make_shared<FcKernel>(LayerInput(ctx, shape, args_.int8_block, {gate, up}), std::move(product)));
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
