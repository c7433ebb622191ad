// The Reduce operators.
#include <cmath>
#include <limits>
#include <vector>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/folds.h"
#include "operators/common/operands.h"
#include "operators/common/reduction.h"
#include "operators/common/scalar.h"
#include "operators/cpu/simd/softmax.h"
#include "operators/math/args.h"

namespace caffe2_lite {
namespace {

using SumTypes = FloatTypes::With<int32_t, int64_t, uint32_t, uint64_t>;
using ExtremeTypes = SumTypes::With<int8_t, uint8_t, bool>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T>
struct Product {
  using Input = T;
  using State = Wide<T>;
  static State Start() { return 1; }
  static State Step(State product, T x) { return scalar::Mul()(product, static_cast<State>(x)); }
};

// The sum of exp(x - max), rescaled whenever the maximum grows, so that nothing overflows.
template <class T>
struct LogSumExpFold {
  using Input = T;
  struct State {
    double max;
    double sum;
  };
  static State Start() { return {-kInfinity, 0}; }
  static State Step(State state, T element) {
    const auto x = static_cast<double>(element);
    if (x > state.max) return {x, state.sum * std::exp(state.max - x) + 1};
    return {state.max, state.sum + (x == state.max ? 1 : std::exp(x - state.max))};  // Infinities may be equal.
  }
};

// What each operator makes of a state.
constexpr auto kRoot = [](double sum, int64_t) { return std::sqrt(sum); };
constexpr auto kLog = [](double sum, int64_t) { return std::log(sum); };
constexpr auto kShiftedLog = [](auto state, int64_t) { return state.max + std::log(state.sum); };

template <class T>
using RealSum = SumFold<T, simd::FoldKind::kSum, double>;
template <class T>
using RealSumOfSquares = SumFold<T, simd::FoldKind::kSumOfSquares, double>;

template <class Types, template <class> class Fold, auto kResult>
Kernel PrepareFold(PrepareContext& ctx, const std::vector<bool>& reduced, bool keep_dims) {
  return PrepareReduction(ctx, reduced, keep_dims, ReducerFor<Types, Fold, kResult>(ctx));
}

// Where the reduced axes are neighbours, this is the first half of a LogSoftmax.
Kernel PrepareLogSumExp(PrepareContext& ctx, const std::vector<bool>& reduced, bool keep_dims) {
  Kernel plain = PrepareFold<SumTypes, LogSumExpFold, kShiftedLog>(ctx, reduced, keep_dims);
  const TensorInfo& x = ctx.Input(0);
  if (!ctx.tuned() || x.dtype != DType::kFloat32 || x.size() == 0) return plain;
  AxisSplit split = {1, 1, 1};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced[axis] && split.inner > 1) return plain;
    (reduced[axis] ? split.length : split.length > 1 ? split.inner : split.outer) *= x.shape[axis];
  }
  return [tiles = LineTiles(split, simd::kSoftmaxTileElements, simd::kSoftmaxTileWidth)](const RunContext& run) {
    tiles.ForEach(run.threads, [&](const LineTiles::Tile& tile) {
      simd::Softmax(simd::SoftmaxResult::kLogSumExp, run.In<float>(0) + tile.offset, tile.lines,
                    run.Out<float>(0) + tile.line);
    });
  };
}

class Reduce final : public OperatorWith<ReduceArgs> {
 public:
  using PrepareOver = Kernel (*)(PrepareContext&, const std::vector<bool>& reduced, bool keep_dims);

  Reduce(const Args& args, PrepareOver prepare) : OperatorWith(args), prepare_(prepare) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    return prepare_(ctx, args_.Reduced(ctx.Ints(1), ctx.Input(0).rank()), args_.keep_dims);
  }

  void Sizes(SizeContext& ctx) const {
    const std::optional<int> rank = ctx.Input(0).rank;
    if (!rank) return;
    if (const std::optional<Shape> axes = ctx.Ints(1))
      return SetReducedShape(ctx, args_.Reduced(*axes, *rank), args_.keep_dims);
    const std::optional<Dims> unknown = ctx.Elements(1);
    if (args_.keep_dims || unknown) ctx.SetRank(0, *rank - (args_.keep_dims ? 0 : std::ssize(*unknown)));
  }

  static std::optional<NamedAxes> Along(const Node& node) {
    return ArgsOf<ReduceArgs>(node).keep_dims ? AxesInInput(node, 1) : std::nullopt;
  }

 private:
  PrepareOver prepare_;
};

}  // namespace

void RegisterReduce(Registry& registry) {
  const auto add = [&](const char* type, Reduce::PrepareOver prepare) {
    registry.Add<Reduce>(type, prepare)
        .Inputs({"X", "axes?"})
        .ReadsValues({1})
        .WidensHalves()
        .Sizes(SizeRuleOf<Reduce>)
        .Axes(KeepsFirstInput)
        .WorksAlong(Reduce::Along);
  };
  add("ReduceSum", PrepareFold<SumTypes, Sum, kTotal>);
  add("ReduceMean", PrepareFold<SumTypes, Sum, kMean>);
  add("ReduceProd", PrepareFold<SumTypes, Product, kTotal>);
  add("ReduceMax", PrepareFold<ExtremeTypes, Largest, kTotal>);
  add("ReduceMin", PrepareFold<ExtremeTypes, Smallest, kTotal>);
  add("ReduceL1", PrepareFold<SumTypes, SumOfMagnitudes, kTotal>);
  add("ReduceL2", PrepareFold<SumTypes, RealSumOfSquares, kRoot>);
  add("ReduceSumSquare", PrepareFold<SumTypes, SumOfSquares, kTotal>);
  add("ReduceLogSum", PrepareFold<SumTypes, RealSum, kLog>);
  add("ReduceLogSumExp", PrepareLogSumExp);
}

}  // namespace caffe2_lite
