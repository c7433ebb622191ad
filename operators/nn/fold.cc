// Operators that put values back where a sliding window took them from: Col2Im and MaxUnpool.
#include <algorithm>
#include <functional>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/scalar.h"
#include "operators/common/strided_copy.h"
#include "operators/common/work_meter.h"
#include "operators/nn/window.h"

namespace caffe2_lite {
namespace {

// X is [N, C * taps, windows]. What overlapping windows hold is summed.
class Col2Im final : public Operator {
 public:
  explicit Col2Im(const Args& args) : window_(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, NumericTypes::kSet);
    const Shape image = ctx.Ints(1);
    const Shape block = ctx.Ints(2);
    C2L_CHECK(!image.empty(), "image_shape must have an axis");
    const int64_t pixels = NumElements(image);
    const int64_t taps = NumElements(block);
    const Window window = window_.Slide(image, block);
    const int64_t windows = window.Count(&WindowAxis::output);
    C2L_CHECK(x.rank() == 3 && x.shape[1] % taps == 0 && x.shape[2] == windows, "X has shape ", x.shape,
              " but must be [N,C*", taps, ",", windows, "] for blocks of ", block, " in an image of ", image);
    const int64_t channels = x.shape[1] / taps;
    ctx.SetOutput(0, x.dtype, Image{x.shape[0], channels, image}.ToShape(Layout::kChannelsFirst));

    const auto add_run = NumericTypes::Dispatch(x.dtype, []<class T>() { return &AddRun<T>; });
    return [=, planes = x.shape[0] * channels, zero = Tensor(x.dtype, {})](const RunContext& run) {
      FillElements(zero.dtype(), zero.raw_data(), run.Out(0), planes * pixels);
      ParallelFor(run.threads, planes, [&](int64_t plane, int) {
        window.ForEachRun([&](const Window::Run& part) {
          add_run(run, (plane * taps + part.tap) * windows + part.output, plane * pixels + part.input,
                  window.axes.back().stride, part.count);
        });
      });
    };
  }

  static void Sizes(SizeContext& ctx) {
    std::optional<Dims> shape = ctx.Elements(1);
    if (!shape) return;
    const Dim channels = ctx.Input(0).dim(1) / ProductOf(ctx.Elements(2).value_or(Dims(1)));
    shape->insert(shape->begin(), {ctx.Input(0).dim(0), channels});
    ctx.SetShape(0, std::move(shape));
  }

 private:
  template <class T>
  static void AddRun(const RunContext& run, int64_t from, int64_t to, int64_t stride, int64_t count) {
    const T* const x = run.In<T>(0) + from;
    T* const y = run.Out<T>(0) + to;
    for (int64_t i = 0; i < count; ++i) y[i * stride] = scalar::Add()(y[i * stride], x[i]);
  }

  WindowArgs window_;
};

// Whether each index lies in the window of its own position, as those that MaxPool writes do.
bool LieInOwnWindows(std::span<const int64_t> indices, const Window& window) {
  WorkMeter meter;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    meter.Add();
    int64_t output = i;
    int64_t input = indices[i];
    for (size_t back = window.axes.size(); back-- > 0;) {
      const WindowAxis& axis = window.axes[back];
      const int64_t tap = input % axis.input - axis.Position(output % axis.output, 0);
      if (tap < 0 || tap >= axis.kernel) return false;
      output /= axis.output;
      input /= axis.input;
    }
    if (input != output) return false;
  }
  return true;
}

// Writes each element of X at its flat index, and zeros elsewhere.
//
// With an `output_shape` larger than the default, indices have two readings. MaxPool's count the elements of the
// output. In the standard's example they count those of the default shape, which is then padded at the end. The second
// applies only to indices that no MaxPool on that output could have written.
class MaxUnpool final : public Operator {
 public:
  explicit MaxUnpool(const Args& args) : window_(args) {
    C2L_CHECK(!window_.kernel_shape().empty(), "the argument kernel_shape is required");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
    C2L_CHECK(ctx.Input(1, {DType::kInt64}).shape == x.shape, "I must have X's shape ", x.shape);
    const Image pooled = Image::Of(x.shape, Layout::kChannelsFirst);
    Window window = window_.Unslide(pooled.spatial, window_.kernel_shape(), {}, {});
    const Shape least =
        Image{pooled.batch, pooled.channels, window.Dims(&WindowAxis::input)}.ToShape(Layout::kChannelsFirst);
    const Shape shape = ctx.HasInput(2) ? ctx.Ints(2) : least;
    C2L_CHECK(shape.size() == least.size() && shape[0] == least[0] && shape[1] == least[1], "output_shape is ", shape,
              " but must have the rank, the batch and the channels of ", x.shape);
    ctx.SetOutput(0, x.dtype, shape);
    for (size_t i = 0; i < window.axes.size(); ++i) window.axes[i].input = shape[i + 2];
    const bool is_larger = shape != least && std::ranges::equal(shape, least, std::greater_equal());

    return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
      return [=, count = x.size(), strides = StridesOf(shape)](const RunContext& run) {
        const std::span indices(run.In<int64_t>(1), count);
        const bool padded = is_larger && !LieInOwnWindows(indices, window);
        const int64_t limit = NumElements(padded ? least : shape);
        WorkMeter meter;
        meter.InPieces(NumElements(shape),
                       [y = run.Out<T>(0)](int64_t begin, int64_t end) { std::fill(y + begin, y + end, 0); });
        for (int64_t i = 0; i < count; ++i) {
          meter.Add();
          C2L_CHECK(indices[i] >= 0 && indices[i] < limit, "index ", indices[i], " is out of range for ", limit,
                    " elements");
          run.Out<T>(0)[padded ? StridedOffset(indices[i], least, strides) : indices[i]] = run.In<T>(0)[i];
        }
      };
    });
  }

 private:
  WindowArgs window_;
};

}  // namespace

void RegisterFold(Registry& registry) {
  registry.Add<Col2Im>("Col2Im")
      .Inputs({"X", "image_shape", "block_shape"})
      .ReadsValues({1, 2})
      .WidensHalves()
      .Axes(BySample())
      .Sizes(Col2Im::Sizes);
  registry.Add<MaxUnpool>("MaxUnpool")
      .Inputs({"X", "I", "output_shape?"})
      .ReadsValues({2})
      .WidensHalves()
      .Sizes(RankedLike(0));
}

}  // namespace caffe2_lite
