#include "operators/cpu/tuned/attention.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/strided_copy.h"
#include "operators/cpu/tuned/views.h"
#include "operators/nn/padded_attention.h"

namespace caffe2_lite {
namespace {

using enum FusedAttentionArgs::Input;

int64_t Rows(const Shape& shape) { return shape.end()[-2]; }
ShapeView Batch(const Shape& shape) { return ShapeView(shape).first(shape.size() - 2); }

Shape Joined(ShapeView batch, int64_t rows, int64_t cols) {
  Shape shape(batch.begin(), batch.end());
  shape.insert(shape.end(), {rows, cols});
  return shape;
}

// The operands' layouts can be cut at every axis, so no view of them fails.
StridedLayout Certain(std::optional<StridedLayout> layout) {
  C2L_CHECK(layout, "an operand's axes are not evenly spaced");
  return *std::move(layout);
}

Kernel KernelFor(PrepareContext& ctx, const FusedAttentionArgs::Problem& problem) {
  if (!problem.layouts) return {};
  return PreparePaddedAttention(ctx, *problem.layouts, problem.weighting, [](const RunContext& run) {
    return TiledAttention::Operands{run.In<float>(kQuery), run.In<float>(kKey), run.In<float>(kValue),
                                    run.Out<float>(0), run.In<float>(kMask)};
  });
}

class Attention final : public OperatorWith<FusedAttentionArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    for (const int i : {kQuery, kKey, kValue}) ctx.Input(i, {DType::kFloat32});
    if (ctx.HasInput(kMask)) ctx.InputLike(kMask, kQuery);
    const FusedAttentionArgs::Problem problem = args_.Resolve(ctx);
    ctx.SetOutput(0, DType::kFloat32, problem.output);
    return KernelFor(ctx, problem);
  }
};

// The same where the scores are reshaped on their way, as to add a mask for each window or sample. The operators that
// it stands for stay in the graph, and it takes the shapes of their results: the first product, the scores with their
// last mask, the softmax's input, the weights as they are multiplied, and Y. If the reshapes turn out to do more than
// regroup the heads, those operators run after all, and it copies that Y.
class ReshapedAttention final : public OperatorWith<FusedAttentionArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const bool fuses = OnlyRegroupsHeads(ctx);
    for (int input = fuses ? kProduct : 0; input < (fuses ? kResult + 1 : kResult); ++input) ctx.Absorb(input);
    if (!fuses) return CopyResult(ctx);

    std::vector<Operand> unmasked(kProduct);
    for (int input = 0; input < kProduct; ++input) unmasked[input] = input != kMask ? ctx.operand(input) : Operand();
    FusedAttentionArgs::Problem problem = args_.Resolve(ctx.WithInputs(std::move(unmasked)));
    ctx.SetOutput(0, DType::kFloat32, problem.output);
    if (std::optional<TiledAttention::Layouts>& layouts = problem.layouts) {
      for (StridedLayout* layout : {&layouts->q, &layouts->k, &layouts->v, &layouts->y}) {
        *layout =
            layout->Reshaped(Joined(Batch(ctx.Input(kMasked).shape), Rows(layout->shape()), layout->shape().back()));
      }
      if (ctx.HasInput(kMask)) layouts->mask = ctx.Input(kMask).shape;
    }
    return KernelFor(ctx, problem);
  }

 private:
  enum Original : uint8_t { kProduct = kFirstLayout + 3, kMasked, kScores, kWeights, kResult };

  static bool OnlyRegroupsHeads(const PrepareContext& ctx) {
    const TensorInfo& product = ctx.Input(kProduct);
    const auto has_same_matrices = [&](const TensorInfo& scores) {
      return scores.rank() >= 2 && scores.size() == product.size() && Rows(scores.shape) == Rows(product.shape) &&
             scores.shape.back() == product.shape.back();
    };
    return product.dtype == DType::kFloat32 && product.size() > 0 && has_same_matrices(ctx.Input(kMasked)) &&
           has_same_matrices(ctx.Input(kScores)) && ctx.Input(kWeights).shape == product.shape &&
           std::ranges::equal(Batch(ctx.Input(kResult).shape), Batch(product.shape));
  }

  Kernel CopyResult(PrepareContext& ctx) const {
    const TensorInfo& y = ctx.Input(kResult);
    const auto stored = [&](const Shape& list) {
      return args_.transposes_result() ? Permute(list, args_.y_perm()) : list;
    };
    ctx.SetOutput(0, y.dtype, stored(y.shape));
    return [copy = StridedCopy(y.dtype, stored(y.shape), View{stored(StridesOf(y.shape))})](const RunContext& run) {
      copy(run.In(kResult), run.Out(0), run.threads);
    };
  }
};

}  // namespace

FusedAttentionArgs::FusedAttentionArgs(const Args& args)
    : perms_{args.Ints("q_perm"), args.Ints("k_perm"), args.Ints("v_perm")}, y_perm_(args.Ints("y_perm")) {
  weighting_.scale = args.Float("scale", 1);
  weighting_.fill = args.Float("fill", weighting_.fill);
  if (args.Bool("nan_to_zero", false)) weighting_.zeros = simd::Weighting::Zeros::kAlways;
}

FusedAttentionArgs::Problem FusedAttentionArgs::Resolve(const PrepareContext& ctx) const {
  simd::Weighting weighting = weighting_;
  const auto operand = [&](int i) {
    const ResolvedView view = ResolvedView::Of(ctx, kFirstLayout + i, i);
    weighting.scale *= view.factor;
    return Certain(view.layout.Transposed(perms_[i]));
  };
  const StridedLayout q = operand(kQuery);
  const StridedLayout k = operand(kKey);
  const StridedLayout v = operand(kValue);
  const Shape mask = ctx.HasInput(kMask) ? ctx.Input(kMask).shape : Shape{};
  const int64_t size = q.shape().back();
  C2L_CHECK(size == k.shape().back(), "the queries have size ", size, " but the keys ", k.shape().back());
  const Shape scores = BroadcastShapes(
      Joined(BroadcastShapes(Batch(q.shape()), Batch(k.shape())), Rows(q.shape()), Rows(k.shape())), mask);
  const int64_t keys = scores.back();
  C2L_CHECK(keys == Rows(v.shape()), "the scores have ", keys, " columns but V has ", Rows(v.shape()), " rows");

  const Shape batch = BroadcastShapes(Batch(scores), Batch(v.shape()));
  const Shape y = Joined(batch, Rows(scores), v.shape().back());
  Problem problem = {y_perm_.empty() ? y : Permute(y, y_perm_), weighting};
  if (NumElements(y) == 0) return problem;
  const StridedLayout stored(problem.output);
  problem.layouts =
      TiledAttention::Layouts{.q = Certain(q.Expanded(Joined(batch, Rows(scores), size))),
                              .k = Certain(k.Expanded(Joined(batch, keys, size))),
                              .v = Certain(v.Expanded(Joined(batch, keys, y.back()))),
                              .y = y_perm_.empty() ? stored : Certain(stored.Transposed(InversePermutation(y_perm_))),
                              .mask = mask,
                              .limits = {}};
  return problem;
}

void RegisterFusedAttention(Registry& registry) {
  registry.Add<Attention>("FusedAttention")
      .Inputs({"Q", "K", "V", "mask?", "q_layout?", "k_layout?", "v_layout?"})
      .ReadsValues({kFirstLayout + kQuery, kFirstLayout + kKey, kFirstLayout + kValue})
      .WidensHalves()
      .Internal()
      .Sizes(NoSizes);
  registry.Add<ReshapedAttention>("ReshapedAttention")
      .Inputs({"Q", "K", "V", "mask?", "q_layout?", "k_layout?", "v_layout?", "product", "masked", "scores", "weights",
               "result"})
      .ReadsValues({kFirstLayout + kQuery, kFirstLayout + kKey, kFirstLayout + kValue})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(NoSizes);
}

}  // namespace caffe2_lite
