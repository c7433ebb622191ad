// ArgMax and ArgMin. As in NumPy, a NaN beats every number.
#include <functional>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/operands.h"
#include "operators/common/reduction.h"
#include "operators/common/scalar.h"
#include "operators/math/args.h"

namespace caffe2_lite {
namespace {

template <class T, class Better, bool kLastOfEquals>
struct ArgFold {
  using Input = T;
  struct State {
    T best;
    int64_t index;
    int64_t seen;
  };
  static State Start() { return {}; }
  static State Step(State state, T x) {
    const int64_t index = state.seen++;
    if (Better()(state.best, x) && index > 0) [[likely]]
      return state;
    const bool wins = index == 0 || (kLastOfEquals ? !Beats(state.best, x) : Beats(x, state.best));
    return wins ? State{x, index, state.seen} : state;
  }
  static bool Beats(T a, T b) { return Better()(a, b) || (scalar::IsNaN(a) && !scalar::IsNaN(b)); }
  static int64_t Index(State state, int64_t /*length*/) { return state.index; }
};

template <class Better>
class ArgExtreme final : public OperatorWith<ArgExtremeArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, NumericTypes::kSet);
    const int axis = NormalizeAxis(args_.axis, x.rank());
    C2L_CHECK(x.shape[axis] > 0, "axis ", axis, " is empty, so it has no index to return");
    const Reducer reducer = NumericTypes::Dispatch(x.dtype, [&]<class T>() {
      using First = ArgFold<T, Better, false>;
      using Last = ArgFold<T, Better, true>;
      return args_.last_of_equals ? MakeReducer<Last, Last::Index>() : MakeReducer<First, First::Index>();
    });
    return PrepareReduction(ctx, AxisMask({&axis, 1}, x.rank()), args_.keep_dims, reducer);
  }
};

void Sizes(SizeContext& ctx) {
  const auto& args = ArgsOf<ArgExtremeArgs>(ctx.node());
  const std::optional<int> rank = ctx.Input(0).rank;
  if (rank) SetReducedShape(ctx, AxisMask(NormalizeAxes({&args.axis, 1}, *rank), *rank), args.keep_dims);
}

}  // namespace

void RegisterArgMax(Registry& registry) {
  registry.Add<ArgExtreme<std::greater<>>>("ArgMax")
      .WidensHalves()
      .Axes(KeepsFirstInput)
      .Types(Gives(DType::kInt64))
      .Sizes(Sizes);
  registry.Add<ArgExtreme<std::less<>>>("ArgMin")
      .WidensHalves()
      .Axes(KeepsFirstInput)
      .Types(Gives(DType::kInt64))
      .Sizes(Sizes);
}

}  // namespace caffe2_lite
