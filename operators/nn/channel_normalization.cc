// Normalisations whose statistics come from groups of channels or from neighbouring channels.
#include <algorithm>
#include <cmath>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/strided_loop.h"
#include "operators/common/type_argument.h"
#include "operators/cpu/simd/activation.h"
#include "operators/cpu/simd/normalize.h"
#include "operators/nn/group_normalization.h"

namespace caffe2_lite {
namespace {

AxisSplit SplitAtChannels(const TensorInfo& x) {
  C2L_CHECK(x.rank() >= 2, "X has shape ", x.shape, " but needs a batch and a channel axis");
  return SplitAtAxis(x.shape, 1);
}

template <class T>
simd::Deviations SumDeviations(const T* x, int64_t count, T origin, bool tuned) {
  if constexpr (std::is_same_v<T, float>) {
    if (tuned) return simd::SumDeviations(x, count, origin);
  }
  simd::Deviations total;
  for (int64_t i = 0; i < count; ++i) {
    const double deviation = static_cast<double>(x[i]) - origin;
    total.sum += deviation;
    total.squares += deviation * deviation;
  }
  return total;
}

struct Moments {
  double mean;
  double variance;
};

// Of `rows` rows of `cols` elements that begin `stride` apart. The second pass is about the mean that the first found,
// so that a large mean does not cancel the variance.
template <class T>
Moments MomentsOf(const T* x, int64_t rows, int64_t cols, int64_t stride, bool tuned) {
  const auto about = [&](T origin) {
    const auto count = static_cast<double>(rows * cols);
    double shift = 0;
    double square = 0;
    for (int64_t row = 0; row < rows && cols > 0; ++row) {
      const simd::Deviations deviations = SumDeviations(x + row * stride, cols, origin, tuned);
      shift += deviations.sum / count;
      square += deviations.squares / count;
    }
    return Moments{origin + shift, std::max(square - shift * shift, 0.0)};
  };
  return about(static_cast<T>(about(0).mean));
}

// Normalises each group of channels of each sample. In InstanceNormalization every channel is a group. The scale and
// the bias have one element for each channel, or one for each group.
class GroupNormalization final : public OperatorWith<GroupNormArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
    const AxisSplit split = SplitAtChannels(x);
    const int64_t groups = CheckGroups(ctx, args_, split.length);
    const Shape& scale = ctx.Input(1).shape;
    ctx.SetOutput(0, x.dtype, x.shape);
    ctx.AllowInPlace(0);
    if (x.size() == 0) return {};

    const Groups layout = {groups, split.length / groups, split.inner, scale[0] == split.length, ctx.tuned()};
    const auto normalize = FloatTypes::Dispatch(x.dtype, []<class T>() { return &GroupNormalization::Normalize<T>; });
    return [this, layout, normalize, count = split.outer * groups](const RunContext& run) {
      ParallelForRanges(run.threads, count, GrainFor(kElementsPerTask, layout.channels * layout.pixels),
                        [&](int64_t begin, int64_t end) {
                          for (int64_t group = begin; group < end; ++group) (this->*normalize)(run, layout, group);
                        });
    };
  }

 private:
  struct Groups {
    int64_t per_sample;
    int64_t channels;
    int64_t pixels;
    bool scale_per_channel;
    bool tuned;
  };

  template <class T>
  void Normalize(const RunContext& run, const Groups& layout, int64_t index) const {
    const int64_t size = layout.channels * layout.pixels;
    const T* x = run.In<T>(0) + index * size;
    T* y = run.Out<T>(0) + index * size;
    const Moments moments = MomentsOf(x, 1, size, 0, layout.tuned);
    const int64_t group = index % layout.per_sample;
    for (int64_t c = 0; c < layout.channels; ++c, x += layout.pixels, y += layout.pixels) {
      const int64_t parameter = layout.scale_per_channel ? group * layout.channels + c : group;
      const double factor = run.In<T>(1)[parameter] / std::sqrt(moments.variance + args_.epsilon);
      const double bias = run.In<T>(2)[parameter];
      if constexpr (std::is_same_v<T, float>) {
        if (layout.tuned) {
          const auto origin = static_cast<float>(moments.mean);
          simd::ScaleAbout(x, origin, static_cast<float>(factor),
                           static_cast<float>(bias - (moments.mean - origin) * factor), y, layout.pixels);
          continue;
        }
      }
      std::transform(x, x + layout.pixels, y, [&](T value) { return (value - moments.mean) * factor + bias; });
    }
  }
};

// The mean and the population variance of each channel, over the batch and all positions. A vector has one channel.
class ChannelMoments final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
    const AxisSplit split = x.rank() == 1 ? AxisSplit{1, 1, x.size()} : SplitAtChannels(x);
    for (const int i : {0, 1}) ctx.SetOutput(i, x.dtype, {split.length});
    return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
      return [split, tuned = ctx.tuned()](const RunContext& run) {
        ParallelFor(run.threads, split.length, [&](int64_t c, int) {
          const Moments moments =
              MomentsOf(run.In<T>(0) + c * split.inner, split.outer, split.inner, split.length * split.inner, tuned);
          run.Out<T>(0)[c] = static_cast<T>(moments.mean);
          run.Out<T>(1)[c] = static_cast<T>(moments.variance);
        });
      };
    });
  }
};

// Divides each element by a power of the sum of squares in the `size` channels around it.
class LRN final : public Operator {
 public:
  explicit LRN(const Args& args)
      : size_(args.Int("size")),
        alpha_(args.Float("alpha", 1e-4F)),
        beta_(args.Float("beta", 0.75F)),
        bias_(args.Float("bias", 1)) {
    C2L_CHECK(size_ > 0, "size is ", size_, " but must be positive");
  }

  Kernel Prepare(PrepareContext& ctx) const override;

  static void Axes(AxisContext& ctx) { ctx.KeepExcept(0, 1); }

 private:
  template <class T>
  void NormalizePlane(const T* x, T* y, const AxisSplit& split, int64_t channel) const {
    const int64_t first = -std::min((size_ - 1) / 2, channel);
    const int64_t last = std::min(size_ / 2, split.length - 1 - channel);
    const T weight = alpha_ / static_cast<T>(size_);
    for (int64_t i = 0; i < split.inner; ++i) {
      T squares = 0;
      for (int64_t c = first; c <= last; ++c) squares += x[c * split.inner + i] * x[c * split.inner + i];
      y[i] = x[i] * std::pow(bias_ + weight * squares, static_cast<T>(-beta_));
    }
  }

  int64_t size_;
  float alpha_;
  float beta_;
  float bias_;
};

Kernel LRN::Prepare(PrepareContext& ctx) const {
  const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
  const AxisSplit split = SplitAtChannels(x);
  ctx.SetOutput(0, x.dtype, x.shape);
  return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
    return [this, split](const RunContext& run) {
      ParallelFor(run.threads, split.outer * split.length, [&](int64_t plane, int) {
        NormalizePlane(run.In<T>(0) + plane * split.inner, run.Out<T>(0) + plane * split.inner, split,
                       plane % split.length);
      });
    };
  });
}

}  // namespace

void RegisterChannelNormalization(Registry& registry) {
  registry.Add<GroupNormalization>("GroupNormalization", false)
      .Inputs({"X", "scale", "bias"})
      .WidensHalves()
      .Axes(BySample())
      .Sizes(ShapedLike(0))
      .ChannelsLast("ChannelsLastGroupNormalization");
  registry.Add<GroupNormalization>("InstanceNormalization", true)
      .Inputs({"X", "scale", "bias"})
      .WidensHalves()
      .Axes(BySample())
      .Sizes(ShapedLike(0))
      .ChannelsLast("ChannelsLastInstanceNormalization");
  registry.Add<ChannelMoments>("ChannelMoments")
      .Outputs({"mean", "variance"})
      .WidensHalves(0)
      .Types([](const Node& node, size_t /*output*/) { return WidenedType(node.input(0).dtype); })
      .Sizes([](SizeContext& ctx) { ctx.SetShapes(Dims{ctx.Input(0).rank == 1 ? 1 : ctx.Input(0).dim(1)}); });
  registry.Add<LRN>("LRN").WidensHalves().Axes(LRN::Axes).Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
