// DFT and STFT. The last axis of a signal holds a real number, or the two parts of a complex one. They compute in
// float64.
#include <algorithm>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/operands.h"
#include "operators/math/fft.h"

namespace caffe2_lite {
namespace {

using Complex = Fft::Complex;

constexpr int64_t kSamplesPerTask = 1 << 14;

// Where the lines that are transformed lie in a tensor, counted in samples.
struct Lines {
  int64_t parts;  // The numbers in a sample.
  int64_t length;
  int64_t step;
  Shape strides;  // Between lines, along each axis of Transform::grid.
};

struct Transform {
  int64_t length;
  Shape grid;  // Of lines.
  Lines from;
  Lines to;
  bool inverse = false;
  bool mirrors = false;  // The input is one side of a real signal's spectrum.
  int window_input = -1;
};

// An inverse transform is a forward one between two conjugations, which Load and Store make.
template <class T>
void Load(const RunContext& run, const Transform& t, int64_t line, Complex* signal) {
  const T* x = run.In<T>(0) + StridedOffset(line, t.grid, t.from.strides) * t.from.parts;
  const T* const window = t.window_input >= 0 ? run.In<T>(t.window_input) : nullptr;
  const int64_t count = std::min(t.from.length, t.mirrors ? t.length / 2 + 1 : t.length);
  std::fill(signal + count, signal + t.length, 0);
  for (int64_t i = 0; i < count; ++i, x += t.from.step * t.from.parts) {
    const double imaginary = t.from.parts == 1 ? 0 : t.inverse ? -x[1] : x[1];
    signal[i] = Complex(x[0], imaginary) * (window != nullptr ? static_cast<double>(window[i]) : 1);
    if (t.mirrors && i > 0) signal[t.length - i] = std::conj(signal[i]);
  }
}

template <class T>
void Store(const RunContext& run, const Transform& t, int64_t line, const Complex* spectrum) {
  T* y = run.Out<T>(0) + StridedOffset(line, t.grid, t.to.strides) * t.to.parts;
  for (int64_t i = 0; i < t.to.length; ++i, y += t.to.step * t.to.parts) {
    const Complex value = t.inverse ? std::conj(spectrum[i]) / static_cast<double>(t.length) : spectrum[i];
    y[0] = static_cast<T>(value.real());
    // These bins of a real signal are real. Rounding noise there would decide between the phases pi and -pi.
    const bool is_real = t.from.parts == 1 && (i == 0 || 2 * i == t.length) && std::isfinite(value.real());
    if (t.to.parts == 2) y[1] = is_real ? 0 : static_cast<T>(value.imag());
  }
}

Kernel TransformKernel(const PrepareContext& ctx, const Transform& t) {
  if (ctx.Output(0).size() == 0) return {};
  const auto [load, store] =
      FloatTypes::Dispatch(ctx.Input(0).dtype, []<class T>() { return std::pair(&Load<T>, &Store<T>); });
  return [t, load = load, store = store, prepared = Fft(t.length)](const RunContext& run) {
    ParallelForRanges(run.threads, NumElements(t.grid), CeilDiv(kSamplesPerTask, t.length),
                      [&](int64_t begin, int64_t end) {
                        Fft fft = prepared;
                        std::vector<Complex> signal(t.length);
                        std::vector<Complex> spectrum(t.length);
                        for (int64_t line = begin; line < end; ++line) {
                          load(run, t, line, signal.data());
                          fft(signal.data(), spectrum.data());
                          store(run, t, line, spectrum.data());
                        }
                      });
  };
}

const TensorInfo& Signal(const PrepareContext& ctx) {
  const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
  C2L_CHECK(x.rank() >= 2 && (x.shape.back() == 1 || x.shape.back() == 2), "the signal has shape ", x.shape,
            " but needs an axis of samples and then one of size 1 or 2");
  return x;
}

// The signal is cut or padded with zeros to `dft_length`.
class Dft final : public Operator {
 public:
  explicit Dft(const Args& args) : inverse_(args.Bool("inverse", false)), one_sided_(args.Bool("onesided", false)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = Signal(ctx);
    const int axis = NormalizeAxis(AxisArgument(ctx), x.rank());
    C2L_CHECK(axis < x.rank() - 1, "axis must not be the last, which holds the parts of a number");
    C2L_CHECK(!one_sided_ || x.shape.back() == (inverse_ ? 2 : 1), "onesided needs ",
              inverse_ ? "a complex input when it is inverse" : "a real input");
    const bool to_real = one_sided_ && inverse_;
    const int64_t samples = x.shape[axis];
    const int64_t length = ctx.HasInput(1) ? ScalarInt(ctx, 1) : to_real ? 2 * (samples - 1) : samples;
    C2L_CHECK(length > 0 || (samples == 0 && length == 0 && !one_sided_), "dft_length is ", length,
              " but must be positive");
    Shape shape = x.shape;
    shape[axis] = one_sided_ && !inverse_ ? length / 2 + 1 : length;
    shape.back() = to_real ? 1 : 2;
    ctx.SetOutput(0, x.dtype, shape);

    const AxisSplit split = SplitAtAxis(ShapeView(shape).first(x.rank() - 1), axis);
    const auto lines = [&](const Shape& of) {
      return Lines{of.back(), of[axis], split.inner, {of[axis] * split.inner, 1}};
    };
    return TransformKernel(ctx, {length, {split.outer, split.inner}, lines(x.shape), lines(shape), inverse_, to_real});
  }

  static void Axes(AxisContext& ctx) { ctx.KeepExcept(0, AxisArgument(ctx.Preparing())); }

  void Sizes(SizeContext& ctx) const {
    ctx.SetRank(0, ctx.Input(0).rank);
    const std::optional<int64_t> axis = ctx.HasInput(2) ? ctx.Scalar(2).size() : kDefaultAxis;
    std::optional<Dims> shape = axis ? ctx.ShapeWith(0, *axis, {}) : std::nullopt;
    if (!shape) return;
    const Dim length = ctx.HasInput(1) ? ctx.Scalar(1) : one_sided_ && inverse_ ? Dim() : ctx.Input(0).dim(*axis);
    (*shape)[NormalizeAxis(*axis, *ctx.Input(0).rank)] = one_sided_ && !inverse_ ? length / 2 + 1 : length;
    shape->back() = one_sided_ && inverse_ ? 1 : 2;
    ctx.SetShape(0, std::move(shape));
  }

 private:
  static constexpr int64_t kDefaultAxis = -2;

  static int64_t AxisArgument(const PrepareContext& ctx) { return ctx.HasInput(2) ? ScalarInt(ctx, 2) : kDefaultAxis; }

  bool inverse_;
  bool one_sided_;
};

// Transforms every whole frame of [batch, samples, 1 or 2], into [batch, frames, bins, 2].
class Stft final : public Operator {
 public:
  explicit Stft(const Args& args) : one_sided_(args.Bool("onesided", true)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    // PyTorch's exporter leaves out the last axis of a real signal.
    const TensorInfo& x = ctx.Input(0).rank() == 2 ? ctx.Input(0, FloatTypes::kSet) : Signal(ctx);
    C2L_CHECK(x.rank() <= 3, "the signal has shape ", x.shape, " but must be [batch,samples,1 or 2]");
    const int64_t parts = x.rank() == 3 ? x.shape[2] : 1;
    C2L_CHECK(!one_sided_ || parts == 1, "onesided needs a real signal");
    const int64_t samples = x.shape[1];
    const int64_t hop = ScalarInt(ctx, 1);
    C2L_CHECK(hop > 0, "frame_step is ", hop, " but must be positive");
    const int64_t length = ctx.HasInput(3)         ? ScalarInt(ctx, 3)
                           : ctx.HasInput(kWindow) ? ctx.Input(kWindow).size()
                                                   : samples;
    C2L_CHECK(length > 0 && length <= samples, "a frame has ", length, " samples but must have from 1 to the signal's ",
              samples);
    C2L_CHECK(!ctx.HasInput(kWindow) || ctx.InputLike(kWindow, 0).shape == Shape{length}, "window must have shape ",
              Shape{length});

    const int64_t frames = (samples - length) / hop + 1;
    const int64_t bins = one_sided_ ? length / 2 + 1 : length;
    ctx.SetOutput(0, x.dtype, {x.shape[0], frames, bins, 2});
    return TransformKernel(ctx, {.length = length,
                                 .grid = {x.shape[0], frames},
                                 .from = {parts, length, 1, {samples, hop}},
                                 .to = {2, bins, 1, {frames * bins, bins}},
                                 .window_input = kWindow});
  }

  static void Axes(AxisContext& ctx) {
    // Along the samples, frames must not overlap or leave any over.
    const PrepareContext one = ctx.Preparing();
    const Track& x = ctx.Input(0);
    const bool tiles = x.fact.outer == 1 && ctx.Output(0).shape()[1] * ScalarInt(one, 1) == x.shape()[1] &&
                       (one.HasInput(kWindow) || one.HasInput(3));
    ctx.KeepIf(0, [&](int axis) { return axis == 0 || (axis == 1 && tiles); });
  }

  void Sizes(SizeContext& ctx) const {
    const Dim samples = ctx.Input(0).dim(1);
    const Dim length = ctx.HasInput(3) ? ctx.Scalar(3) : ctx.HasInput(kWindow) ? ctx.Input(kWindow).count() : samples;
    const Dim frames = (samples - length) / ctx.Scalar(1) + 1;
    ctx.SetShape(0, Dims{ctx.Input(0).dim(0), frames, one_sided_ ? length / 2 + 1 : length, 2});
  }

 private:
  static constexpr int kWindow = 2;

  bool one_sided_;
};

}  // namespace

void RegisterFourier(Registry& registry) {
  registry.Add<Dft>("DFT")
      .Inputs({"X", "dft_length?", "axis?"})
      .ReadsValues({1, 2})
      .WidensHalves()
      .Axes(Dft::Axes)
      .Sizes(SizeRuleOf<Dft>);
  registry.Add<Stft>("STFT")
      .Inputs({"signal", "frame_step", "window?", "frame_length?"})
      .ReadsValues({1, 3})
      .WidensHalves()
      .Axes(Stft::Axes)
      .Sizes(SizeRuleOf<Stft>);
}

}  // namespace caffe2_lite
