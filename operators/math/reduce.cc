// The Reduce operators. Floats are summed in float64, so that a long sum keeps its precision.
#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/operands.h"
#include "operators/common/reduction.h"
#include "operators/common/scalar.h"
#include "operators/math/args.h"

namespace caffe2_lite {
namespace {

using SumTypes = FloatTypes::With<int32_t, int64_t, uint32_t, uint64_t>;
using ExtremeTypes = SumTypes::With<int8_t, uint8_t, bool>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The widest type of T's kind.
template <class T>
using Wide =
    std::conditional_t<std::floating_point<T>, double, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

enum class Term : uint8_t { kValue, kMagnitude, kSquare };

template <class T, Term kTerm, class Total = Wide<T>>
struct SumFold {
  using Input = T;
  using State = Total;
  static State Start() { return 0; }
  static State Step(State sum, T element) {
    const auto x = static_cast<State>(element);
    return Merge(sum, kTerm == Term::kValue ? x : kTerm == Term::kMagnitude ? scalar::Abs(x) : scalar::Mul()(x, x));
  }
  static State Merge(State a, State b) { return scalar::Add()(a, b); }
};

template <class T>
struct ProductFold {
  using Input = T;
  using State = Wide<T>;
  static State Start() { return 1; }
  static State Step(State product, T x) { return scalar::Mul()(product, static_cast<State>(x)); }
};

template <class T, class Pick>
struct ExtremeFold {
  using Input = T;
  using State = T;
  // The value that every other beats, which is also the result for no elements.
  static T Start() {
    constexpr T kLow = scalar::kLowest<T>;
    constexpr T kHigh = scalar::kHighest<T>;
    return Pick()(kLow, kHigh) == kHigh ? kLow : kHigh;
  }
  static T Step(T best, T x) { return Pick()(best, x); }
  static T Merge(T a, T b) { return Pick()(a, b); }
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
constexpr auto kTotal = [](auto total, int64_t) { return total; };
constexpr auto kRoot = [](double sum, int64_t) { return std::sqrt(sum); };
constexpr auto kLog = [](double sum, int64_t) { return std::log(sum); };
constexpr auto kShiftedLog = [](auto state, int64_t) { return state.max + std::log(state.sum); };
constexpr auto kMean = []<class Total>(Total sum, int64_t length) {
  // The mean of nothing is NaN, which is 0 as an integer.
  return std::integral<Total> && length == 0 ? Total{0} : sum / static_cast<Total>(length);
};

// Each of these is a Fold for every element type.
template <class T>
using Sum = SumFold<T, Term::kValue>;
template <class T>
using SumOfMagnitudes = SumFold<T, Term::kMagnitude>;
template <class T>
using SumOfSquares = SumFold<T, Term::kSquare>;
template <class T>
using RealSum = SumFold<T, Term::kValue, double>;
template <class T>
using RealSumOfSquares = SumFold<T, Term::kSquare, double>;
template <class T>
using Largest = ExtremeFold<T, scalar::Max>;
template <class T>
using Smallest = ExtremeFold<T, scalar::Min>;

template <class Fold, auto kResult>
typename Fold::Input FinishAsInput(typename Fold::State state, int64_t length) {
  return scalar::Convert<typename Fold::Input>(kResult(state, length));
}

template <class Types, template <class> class Fold, auto kResult>
Reducer Select(const PrepareContext& ctx) {
  return Types::Dispatch(ctx.Input(0, Types::kSet).dtype,
                         []<class T>() { return MakeReducer<Fold<T>, FinishAsInput<Fold<T>, kResult>>(); });
}

class Reduce final : public OperatorWith<ReduceArgs> {
 public:
  using SelectReducer = Reducer (*)(const PrepareContext&);

  Reduce(const Args& args, SelectReducer select) : OperatorWith(args), select_(select) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    return PrepareReduction(ctx, args_.Reduced(ctx.Ints(1), ctx.Input(0).rank()), args_.keep_dims, select_(ctx));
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
  SelectReducer select_;
};

}  // namespace

void RegisterReduce(Registry& registry) {
  const auto add = [&](const char* type, Reduce::SelectReducer select) {
    registry.Add<Reduce>(type, select)
        .Inputs({"X", "axes?"})
        .ReadsValues({1})
        .WidensHalves()
        .Sizes(SizeRuleOf<Reduce>)
        .Axes(KeepsFirstInput)
        .WorksAlong(Reduce::Along);
  };
  add("ReduceSum", Select<SumTypes, Sum, kTotal>);
  add("ReduceMean", Select<SumTypes, Sum, kMean>);
  add("ReduceProd", Select<SumTypes, ProductFold, kTotal>);
  add("ReduceMax", Select<ExtremeTypes, Largest, kTotal>);
  add("ReduceMin", Select<ExtremeTypes, Smallest, kTotal>);
  add("ReduceL1", Select<SumTypes, SumOfMagnitudes, kTotal>);
  add("ReduceL2", Select<SumTypes, RealSumOfSquares, kRoot>);
  add("ReduceSumSquare", Select<SumTypes, SumOfSquares, kTotal>);
  add("ReduceLogSum", Select<SumTypes, RealSum, kLog>);
  add("ReduceLogSumExp", Select<SumTypes, LogSumExpFold, kShiftedLog>);
}

}  // namespace caffe2_lite
