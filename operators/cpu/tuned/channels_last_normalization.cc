// Instance and group normalisation where the channels are last.
#include <algorithm>
#include <cmath>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/strided_loop.h"
#include "operators/cpu/simd/standardize.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/nn/group_normalization.h"
#include "operators/nn/window.h"

namespace caffe2_lite {
namespace {

// Of some elements, whose number is kept elsewhere.
struct Moments {
  // Adds `added` elements to the `count` that it has, by Chan's formula.
  void Merge(double count, const Moments& other, double added) {
    const double gap = other.sum / added - sum / count;
    squares += other.squares + gap * gap * (count * added / (count + added));
    sum += other.sum;
  }

  double sum;
  double squares;  // Of the deviations from the mean.
};

// The moments of each channel of each image, from one pass over memory. An image is cut into parts of a fixed size, so
// the threads change no bit.
class ChannelStatistics {
 public:
  ChannelStatistics(PrepareContext& ctx, const Image& image)
      : images_(image.batch),
        pixels_(NumElements(image.spatial)),
        channels_(image.channels),
        part_pixels_(RoundUp(GrainFor(2 * kElementsPerTask, channels_), kBlockPixels)),
        parts_(std::max<int64_t>(CeilDiv(pixels_, part_pixels_), 1)),
        moments_(ctx.ReserveScratch<Moments>(images_ * parts_ * channels_)),
        floats_(ctx.ReserveScratch<float>(ctx.threads() * WorkerFloats())) {}

  int64_t pixels() const { return pixels_; }

  void Compute(const RunContext& run) const {
    const int threads = images_ * pixels_ * channels_ > 2 * kElementsPerTask ? run.threads : 1;
    ParallelFor(threads, images_ * parts_, [&](int64_t task, int worker) { SumPart(run, task, worker); });
    for (int64_t image = 0; image < images_; ++image) {
      Moments* const all = run.Scratch<Moments>(moments_) + image * parts_ * channels_;
      for (int64_t part = 1; part < parts_; ++part) {
        const auto count = static_cast<double>(part * part_pixels_);
        const auto added = static_cast<double>(std::min(part_pixels_, pixels_ - part * part_pixels_));
        for (int64_t c = 0; c < channels_; ++c) all[c].Merge(count, all[part * channels_ + c], added);
      }
    }
  }

  const Moments* Of(const RunContext& run, int64_t image) const {
    return run.Scratch<Moments>(moments_) + image * parts_ * channels_;
  }

 private:
  static constexpr int64_t kBlockPixels = 128;

  // Whole cache lines.
  int64_t WorkerFloats() const { return RoundUp(3 * channels_, 16); }

  // Of one channel's deviations, where float32 overflows.
  double WideSquares(const float* x, int64_t rows, double origin) const {
    double squares = 0;
    for (int64_t row = 0; row < rows; ++row) squares += (x[row * channels_] - origin) * (x[row * channels_] - origin);
    return squares;
  }

  void SumPart(const RunContext& run, int64_t task, int worker) const {
    float* const floats = run.Scratch<float>(floats_) + worker * WorkerFloats();
    const simd::ColumnDeviations block = {floats, floats + channels_, floats + 2 * channels_};
    Moments* const moments = run.Scratch<Moments>(moments_) + task * channels_;
    std::fill_n(moments, channels_, Moments{});
    const int64_t first = task % parts_ * part_pixels_;
    const int64_t count = std::min(part_pixels_, pixels_ - first);
    const float* const x = run.In<float>(0) + (task / parts_ * pixels_ + first) * channels_;
    for (int64_t done = 0; done < count; done += kBlockPixels) {
      const int64_t rows = std::min(kBlockPixels, count - done);
      simd::SumColumnDeviations(x + done * channels_, rows, channels_, block);
      const auto added = static_cast<double>(rows);
      for (int64_t c = 0; c < channels_; ++c) {
        // An infinite origin is the mean itself, though the deviations from it are NaN.
        const double shift = std::isfinite(block.origin[c]) ? block.sum[c] : 0;
        const double squares = std::isinf(block.squares[c])
                                   ? WideSquares(x + done * channels_ + c, rows, block.origin[c])
                                   : block.squares[c];
        const Moments own = {block.origin[c] * added + shift, std::max(squares - shift * shift / added, 0.0)};
        if (done == 0) {
          moments[c] = own;
        } else {
          moments[c].Merge(static_cast<double>(done), own, added);
        }
      }
    }
  }

  int64_t images_;
  int64_t pixels_;
  int64_t channels_;
  int64_t part_pixels_;
  int64_t parts_;
  // Offsets into scratch memory.
  size_t moments_;
  size_t floats_;
};

// GroupNormalization or InstanceNormalization, with a LayerEpilogue.
class ChannelsLastGroupNormalization final : public Operator {
 public:
  ChannelsLastGroupNormalization(const Args& args, bool per_channel) : args_(args, per_channel), epilogue_(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape& shape = ctx.Input(0, {DType::kFloat32}).shape;
    const Image image = Image::Of(shape, Layout::kChannelsLast);
    const int64_t groups = CheckGroups(ctx, args_, image.channels);
    if (NumElements(shape) == 0) return epilogue_.Prepare(ctx, shape, {});

    const Sizes sizes = {image.batch, image.channels, groups, ctx.Input(1).shape[0] == image.channels};
    Kernel kernel =
        epilogue_.Prepare(ctx, shape,
                          [this, sizes, statistics = ChannelStatistics(ctx, image),
                           scratch = ctx.ReserveScratch<float>(3 * image.batch * image.channels)](
                              const RunContext& run, const simd::Epilogue& epilogue, float* y) {
                            statistics.Compute(run);
                            FindScaling(run, sizes, statistics, run.Scratch<float>(scratch));
                            Scale(run, sizes, statistics.pixels(), run.Scratch<float>(scratch), epilogue, y);
                          });
    ctx.AllowInPlace(0);
    return kernel;
  }

 private:
  struct Sizes {
    int64_t images;
    int64_t channels;
    int64_t groups;
    bool scale_per_channel;
  };

  // For each image, the three rows of a ColumnScaling.
  void FindScaling(const RunContext& run, const Sizes& sizes, const ChannelStatistics& statistics, float* to) const {
    const int64_t members = sizes.channels / sizes.groups;
    const auto pixels = static_cast<double>(statistics.pixels());
    const double count = pixels * static_cast<double>(members);
    for (int64_t image = 0; image < sizes.images; ++image, to += 3 * sizes.channels) {
      for (int64_t group = 0; group < sizes.groups; ++group) {
        const Moments* const each = statistics.Of(run, image) + group * members;
        Moments all = each[0];
        for (int64_t i = 1; i < members; ++i) all.Merge(static_cast<double>(i) * pixels, each[i], pixels);
        const double mean = all.sum / count;
        const double deviation = std::sqrt(all.squares / count + args_.epsilon);
        for (int64_t c = group * members; c < (group + 1) * members; ++c) {
          const int64_t parameter = sizes.scale_per_channel ? c : group;
          const double factor = run.In<float>(1)[parameter] / deviation;
          to[c] = static_cast<float>(mean);
          to[sizes.channels + c] = static_cast<float>(factor);
          to[2 * sizes.channels + c] = static_cast<float>(run.In<float>(2)[parameter] - (mean - to[c]) * factor);
        }
      }
    }
  }

  static void Scale(const RunContext& run, const Sizes& sizes, int64_t pixels, const float* scalings,
                    const simd::Epilogue& epilogue, float* y) {
    constexpr int64_t kBlockFloats = 2048;  // The activation finds them in the L1 cache.
    const int64_t channels = sizes.channels;
    const int64_t block = GrainFor(kBlockFloats, channels);
    ParallelForRanges(run.threads, sizes.images * pixels, GrainFor(kElementsPerTask, channels),
                      [&](int64_t begin, int64_t end) {
                        for (int64_t rows = 0; begin < end; begin += rows) {
                          rows = std::min({block, end - begin, pixels - begin % pixels});
                          const float* const scaling = scalings + begin / pixels * 3 * channels;
                          const int64_t at = begin * channels;
                          simd::ScaleColumns(run.In<float>(0) + at, rows, channels,
                                             {scaling, scaling + channels, scaling + 2 * channels},
                                             epilogue.At(0, at).residual, epilogue.activation, y + at);
                        }
                      });
  }

  GroupNormArgs args_;
  LayerEpilogue epilogue_;
};

// The mean and the population variance over all axes but the first and the last, which stay with size 1.
class ChannelsLastMoments final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const Image image = Image::Of(ctx.Input(0, {DType::kFloat32}).shape, Layout::kChannelsLast);
    const Image reduced = {image.batch, image.channels, Shape(image.spatial.size(), 1)};
    for (const int output : {0, 1}) ctx.SetOutput(output, DType::kFloat32, reduced.ToShape(Layout::kChannelsLast));
    if (ctx.Output(0).size() == 0) return {};
    return [image, statistics = ChannelStatistics(ctx, image)](const RunContext& run) {
      statistics.Compute(run);
      const auto count = static_cast<double>(statistics.pixels());
      for (int64_t i = 0; i < image.batch * image.channels; ++i) {
        const Moments& moments = statistics.Of(run, i / image.channels)[i % image.channels];
        run.Out<float>(0)[i] = static_cast<float>(moments.sum / count);
        run.Out<float>(1)[i] = static_cast<float>(moments.squares / count);
      }
    };
  }

  static void Sizes(SizeContext& ctx) {
    std::optional<Dims> shape = ctx.ShapeOf(0);
    if (!shape || shape->size() < 3) return;
    std::fill(shape->begin() + 1, shape->end() - 1, 1);
    ctx.SetShapes(shape);
  }
};

}  // namespace

void RegisterChannelsLastNormalization(Registry& registry) {
  for (const bool per_channel : {false, true}) {
    registry
        .Add<ChannelsLastGroupNormalization>(
            per_channel ? "ChannelsLastInstanceNormalization" : "ChannelsLastGroupNormalization", per_channel)
        .Inputs({"X", "scale", "bias", "Z?"})
        .WidensHalves()
        .Internal()
        .Sizes(LayerEpilogue::Sizes(ShapedLike(0)))
        .HasEpilogue();
  }
  registry.Add<ChannelsLastMoments>("ChannelsLastMoments")
      .Outputs({"mean", "variance"})
      .WidensHalves(2)
      .Internal()
      .Sizes(ChannelsLastMoments::Sizes);
}

}  // namespace caffe2_lite
