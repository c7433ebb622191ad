#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"
#include "operators/common/grain.h"
#include "operators/common/type_argument.h"
#include "operators/cpu/simd/activation.h"
#include "operators/cpu/simd/normalize.h"
#include "operators/nn/normalization.h"
#include "operators/nn/window.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kGrainElements = 16384;

// Y = X * scale + shift, with one of each for each position along the split axis.
template <class T>
void ScaleChannels(const RunContext& run, const AxisSplit& split, const T* scale, const T* shift, bool tuned) {
  // The vector kernel runs along the channels if they are last, and otherwise along each plane.
  const bool by_rows = std::is_same_v<T, float> && tuned && split.inner == 1;
  const int64_t length = by_rows ? split.length : split.inner;
  const int64_t count = by_rows ? split.outer : split.outer * split.length;
  ParallelForRanges(run.threads, count, GrainFor(kGrainElements, length), [&](int64_t begin, int64_t end) {
    const T* x = run.In<T>(0) + begin * length;
    T* y = run.Out<T>(0) + begin * length;
    if constexpr (std::is_same_v<T, float>) {
      if (by_rows) return simd::ScaleAndShift(x, scale, shift, y, end - begin, length);
    }
    for (int64_t plane = begin; plane < end; ++plane, x += length, y += length) {
      const T a = scale[plane % split.length];
      const T b = shift[plane % split.length];
      if constexpr (std::is_same_v<T, float>) {
        if (tuned) {
          simd::Activate({Activation::Kind::kAffine, a, b}, x, y, length);
          continue;
        }
      }
      std::transform(x, x + length, y, [=](T value) { return value * a + b; });
    }
  });
}

// Batch normalisation with fixed statistics. The four parameters have one element for each channel, and need not have
// X's type. A vector X has one channel.
class SpatialBN final : public OperatorWith<SpatialBnArgs> {
 public:
  SpatialBN(const Args& args, Layout layout) : OperatorWith(args), layout_(layout) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
    const AxisSplit split =
        x.rank() == 1 ? AxisSplit{1, 1, x.size()} : SplitAtAxis(x.shape, layout_ == Layout::kChannelsFirst ? 1 : -1);
    std::array<bool, 5> is_double = {};
    for (int i = 1; i < 5; ++i) {
      C2L_CHECK(ctx.Input(i, FloatTypes::kSet).shape == Shape{split.length}, "X has ", split.length, " channels but ",
                ctx.InputName(i), " has shape ", ctx.Input(i).shape);
      is_double[i] = ctx.Input(i).dtype == DType::kFloat64;
    }
    ctx.SetOutput(0, x.dtype, x.shape);
    ctx.AllowInPlace(0);
    return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
      return [this, split, is_double, tuned = ctx.tuned(),
              scratch = ctx.ReserveScratch<T>(2 * split.length)](const RunContext& run) {
        T* const scale = run.Scratch<T>(scratch);
        T* const shift = scale + split.length;
        for (int64_t c = 0; c < split.length; ++c) {
          const auto get = [&](int i) { return is_double[i] ? run.In<double>(i)[c] : run.In<float>(i)[c]; };
          const double factor = get(1) / std::sqrt(get(4) + args_.epsilon);
          scale[c] = static_cast<T>(factor);
          shift[c] = static_cast<T>(get(2) - get(3) * factor);
        }
        ScaleChannels(run, split, scale, shift, tuned);
      };
    });
  }

 private:
  Layout layout_;
};

// Normalises over the axes from `axis` on. Scale and B broadcast to X. RMSNormalization takes the mean as 0.
// Whatever `stash_type` says, the arithmetic is at least as precise as X and as float32.
class LayerNormalization final : public OperatorWith<LayerNormArgs> {
 public:
  LayerNormalization(const Args& args, bool centres)
      : OperatorWith(args, centres), to_stash_type_(DType::kFloat64, args_.stash_type) {}

  Kernel Prepare(PrepareContext& ctx) const override;

  void Axes(AxisContext& ctx) const {
    const int rank = ctx.Input(0).rank();
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      ctx.KeepIf(i, [&](int axis) { return axis + rank - ctx.Input(i).rank() < NormalizeAxis(args_.axis, rank); });
    }
  }

  DType Type(const Node& node, size_t output) const { return output == 0 ? node.input(0).dtype : args_.stash_type; }

  void Sizes(SizeContext& ctx) const {
    std::optional<Dims> shape = ctx.ShapeOf(0);
    ctx.SetShape(0, shape);
    if (!shape) return;
    std::fill(shape->begin() + NormalizeAxis(args_.axis, *ctx.Input(0).rank), shape->end(), 1);
    for (const int statistic : {1, 2}) ctx.SetShape(statistic, shape);
  }

  static std::optional<Args> RowArgs(const Node& node) {
    const auto is_row = [](const Value* input) { return input == nullptr || input->rank.value_or(2) <= 1; };
    if (!node.input(0).IsLastAxis(ArgsOf<LayerNormArgs>(node).axis) ||
        !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_row))
      return {};
    Args args = node.args;
    args.Set("axis", int64_t{-1});
    return args;
  }

 private:
  struct Rows {
    int64_t count;
    int64_t length;
    Shape shape;
    std::array<Shape, 2> strides = {};  // Of Scale and B, broadcast to `shape`.
  };

  template <class T>
  void NormalizeRow(const RunContext& run, const Rows& rows, int64_t row) const {
    const int64_t begin = row * rows.length;
    const std::span x(run.In<T>(0) + begin, rows.length);
    const double mean = args_.centres ? std::accumulate(x.begin(), x.end(), 0.0) / static_cast<double>(rows.length) : 0;
    double squares = 0;
    for (const T value : x) squares += (value - mean) * (value - mean);
    const double factor = 1 / std::sqrt(squares / static_cast<double>(rows.length) + args_.epsilon);
    for (int64_t i = begin; i < begin + rows.length; ++i) {
      const T scale = run.In<T>(1)[StridedOffset(i, rows.shape, rows.strides[0])];
      const T bias =
          args_.centres && run.In(2) != nullptr ? run.In<T>(2)[StridedOffset(i, rows.shape, rows.strides[1])] : 0;
      run.Out<T>(0)[i] = static_cast<T>((x[i - begin] - mean) * factor * scale + bias);
    }
    if (!args_.centres) return;
    if (run.Out(1) != nullptr) to_stash_type_(&mean, AddBytes(run.Out(1), row * WidthOf(args_.stash_type)), 1, 1);
    if (run.Out(2) != nullptr) to_stash_type_(&factor, AddBytes(run.Out(2), row * WidthOf(args_.stash_type)), 1, 1);
  }

  Converter to_stash_type_;
};

Kernel LayerNormalization::Prepare(PrepareContext& ctx) const {
  const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
  const int axis = NormalizeAxis(args_.axis, x.rank());
  Shape reduced = x.shape;
  std::fill(reduced.begin() + axis, reduced.end(), 1);
  ctx.SetOutput(0, x.dtype, x.shape);
  ctx.SetOutput(1, args_.stash_type, reduced);
  ctx.SetOutput(2, args_.stash_type, reduced);
  ctx.AllowInPlace(0);

  Rows rows = {NumElements(reduced), NumElements(ShapeView(x.shape).subspan(axis)), x.shape};
  bool is_per_column = true;
  for (const int i : {1, 2}) {
    if (!ctx.HasInput(i)) continue;
    const TensorInfo& parameter = ctx.InputLike(i, 0);
    rows.strides[i - 1] = BroadcastStrides(parameter.shape, x.shape);
    const ShapeView columns = ShapeView(parameter.shape).last(std::min(parameter.rank(), x.rank() - axis));
    is_per_column &= parameter.size() == rows.length && NumElements(columns) == rows.length;
  }
  if (ctx.tuned() && x.dtype == DType::kFloat32 && is_per_column && !ctx.HasOutput(1) && !ctx.HasOutput(2)) {
    return [this, count = rows.count, length = rows.length](const RunContext& run) {
      ParallelForRanges(run.threads, count, GrainFor(kGrainElements, length), [&](int64_t begin, int64_t end) {
        const float* const from = run.In<float>(0) + begin * length;
        float* const to = run.Out<float>(0) + begin * length;
        if (!args_.centres) return simd::RmsNorm(from, run.In<float>(1), args_.epsilon, to, end - begin, length);
        simd::LayerNorm(from, run.In<float>(1), run.In<float>(2), args_.epsilon, to, end - begin, length);
      });
    };
  }
  return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
    return [this, rows](const RunContext& run) {
      ParallelForRanges(run.threads, rows.count, GrainFor(kGrainElements, rows.length),
                        [&](int64_t begin, int64_t end) {
                          for (int64_t row = begin; row < end; ++row) NormalizeRow<T>(run, rows, row);
                        });
    };
  });
}

}  // namespace

void RegisterNormalization(Registry& registry) {
  const std::initializer_list<std::string_view> statistics = {"X", "scale", "bias", "mean", "variance"};
  registry.Add<SpatialBN>("SpatialBN", Layout::kChannelsFirst)
      .Inputs(statistics)
      .WidensHalves()
      .Axes(KeepsFirstInput)
      .Sizes(ShapedLike(0))
      .ChannelsLast("ChannelsLastSpatialBN");
  registry.Add<SpatialBN>("ChannelsLastSpatialBN", Layout::kChannelsLast)
      .Inputs(statistics)
      .WidensHalves()
      .Internal()
      .Sizes(ShapedLike(0));
  registry.Add<LayerNormalization>("RMSNormalization", false)
      .Inputs({"X", "scale"})
      .WidensHalves()
      .Axes(RuleOf<LayerNormalization>)
      .Sizes(SizeRuleOf<LayerNormalization>)
      .WorksByRows(LayerNormalization::RowArgs)
      .NeedsOpset(23);
  registry.Add<LayerNormalization>("LayerNormalization", true)
      .Inputs({"X", "Scale", "B?"})
      .Outputs({"Y", "Mean?", "InvStdDev?"})
      .WidensHalves()
      .Axes(RuleOf<LayerNormalization>)
      .Types(TypeRuleOf<LayerNormalization>)
      .Sizes(SizeRuleOf<LayerNormalization>)
      .WorksByRows(LayerNormalization::RowArgs);
}

}  // namespace caffe2_lite
