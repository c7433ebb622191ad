// ArgMax, ArgMin and Hardmax. As in NumPy, a NaN beats every number.
#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <type_traits>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/operands.h"
#include "operators/common/reduction.h"
#include "operators/common/scalar.h"
#include "operators/math/args.h"

namespace caffe2_lite {
namespace {

template <class Better>
constexpr simd::FoldKind kKindOf = Better()(1, 0) ? simd::FoldKind::kMax : simd::FoldKind::kMin;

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
    if (Better()(state.best, x) && state.seen > 0) [[likely]]
      return {state.best, state.index, state.seen + 1};
    return Merge(state, {x, 0, 1});
  }
  static State Merge(State a, State b) {
    if (a.seen == 0 || b.seen == 0) return a.seen == 0 ? b : a;
    const bool wins = kLastOfEquals ? !Beats(a.best, b.best) : Beats(b.best, a.best);
    return {wins ? b.best : a.best, wins ? a.seen + b.index : a.index, a.seen + b.seen};
  }
  static bool Beats(T a, T b) { return Better()(a, b) || (scalar::IsNaN(a) && !scalar::IsNaN(b)); }
  static int64_t Index(State state, int64_t /*length*/) { return state.index; }

  static void FoldByVectors(const void* elements, const simd::Lines& lines, void* all_states) {
    std::array<int64_t, simd::Lines::kMaxCount> positions;
    simd::FindExtremes({kKindOf<Better>, DTypeOf<T>(), kLastOfEquals}, elements, lines, positions.data());
    auto* const states = static_cast<State*>(all_states);
    for (int64_t group = 0, line = 0; group < lines.groups; ++group) {
      const T* const x = static_cast<const T*>(elements) + group * lines.group_stride;
      for (int64_t j = 0; j < lines.width; ++j, ++line)
        states[line] = Merge(states[line], {x[positions[line] * lines.stride + j], positions[line], lines.length});
    }
  }
};

// For the lines of input 0 along an axis of this length.
template <class Better, bool kLastOfEquals>
Reducer ArgReducer(const PrepareContext& ctx, int64_t length) {
  return NumericTypes::Dispatch(ctx.Input(0).dtype, [&]<class T>() {
    using Fold = ArgFold<T, Better, kLastOfEquals>;
    Reducer reducer = MakeReducer<Fold, Fold::Index>(ctx.tuned());
    if constexpr (sizeof(T) >= 4 && std::is_signed_v<T>) {
      if (ctx.tuned() && length <= std::numeric_limits<int32_t>::max()) reducer.fold = Fold::FoldByVectors;
    }
    return reducer;
  });
}

template <class Better>
class ArgExtreme final : public OperatorWith<ArgExtremeArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, NumericTypes::kSet);
    const int axis = NormalizeAxis(args_.axis, x.rank());
    C2L_CHECK(x.shape[axis] > 0, "axis ", axis, " is empty, so it has no index to return");
    const auto reducer = args_.last_of_equals ? ArgReducer<Better, true> : ArgReducer<Better, false>;
    Kernel fold = PrepareReduction(ctx, AxisMask({&axis, 1}, x.rank()), args_.keep_dims, reducer(ctx, x.shape[axis]));
    // A short line is searched in one piece, and its state would cost more than the search.
    if (!ctx.tuned() || x.dtype != DType::kFloat32 || x.shape[axis] > 64) return fold;
    return [search = simd::ExtremeSearch{kKindOf<Better>, x.dtype, args_.last_of_equals},
            tiles = LineTiles(SplitAtAxis(x.shape, axis), kElementsPerTask, simd::Lines::kMaxCount)](
               const RunContext& run) {
      tiles.ForEach(run.threads, [&](const LineTiles::Tile& tile) {
        simd::FindExtremes(search, run.In<float>(0) + tile.offset, tile.lines, run.Out<int64_t>(0) + tile.line);
      });
    };
  }
};

// A one where ArgMax points, and zeros elsewhere.
class Hardmax final : public Operator {
 public:
  explicit Hardmax(const Args& args) : axis_(args.Int("axis", -1)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
    const int axis = NormalizeAxis(axis_, x.rank());
    const AxisSplit split = SplitAtAxis(x.shape, axis);
    ctx.SetOutput(0, x.dtype, x.shape);
    if (x.size() == 0) return {};
    const AxesReduction find(ctx, AxisMask({&axis, 1}, x.rank()), ArgReducer<std::greater<>, false>(ctx, split.length));
    const size_t scratch = ctx.ReserveScratch<int64_t>(split.outer * split.inner);
    return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
      return [find, split, scratch, size = x.size()](const RunContext& run) {
        auto* const positions = run.Scratch<int64_t>(scratch);
        find.Into(run, positions);
        T* const y = run.Out<T>(0);
        ParallelForRanges(run.threads, size, kElementsPerTask,
                          [y](int64_t begin, int64_t end) { std::fill(y + begin, y + end, 0); });
        for (int64_t group = 0, line = 0; group < split.outer; ++group) {
          for (int64_t j = 0; j < split.inner; ++j, ++line)
            y[(group * split.length + positions[line]) * split.inner + j] = 1;
        }
      };
    });
  }

  void Axes(AxisContext& ctx) const { ctx.KeepExcept(0, axis_); }

 private:
  int64_t axis_;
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
  registry.Add<Hardmax>("Hardmax").WidensHalves().Axes(RuleOf<Hardmax>).Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
