// Operators that pool regions of interest to a fixed size: RoiAlign and MaxRoiPool. A region is x1, y1, x2, y2.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/nn/sampler.h"
#include "operators/nn/vector_sampler.h"
#include "operators/nn/window.h"

namespace caffe2_lite {
namespace {

// What the two operators share: X is [N, C, H, W] and the result [regions, C, rows, cols].
struct Regions {
  Regions(PrepareContext& ctx, int64_t fields, const Shape& pooled) : rows(pooled[0]), cols(pooled[1]) {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
    const TensorInfo& rois = ctx.InputLike(1, 0);
    C2L_CHECK(x.rank() == 4, "X has shape ", x.shape, " but must be [N,C,H,W]");
    C2L_CHECK(rois.rank() == 2 && rois.shape[1] == fields, "rois has shape ", rois.shape, " but must be [regions,",
              fields, "]");
    image = Image::Of(x.shape, Layout::kChannelsFirst);
    count = rois.shape[0];
    pixels = NumElements(image.spatial);
    ctx.SetOutput(0, x.dtype, {count, image.channels, rows, cols});
  }

  int64_t Sample(double index) const {
    C2L_CHECK(index >= 0 && index < static_cast<double>(image.batch), "batch index ", index,
              " is out of range for a batch of ", image.batch);
    return static_cast<int64_t>(index);
  }
  // Where the planes of a sample begin in X.
  int64_t SampleOffset(double index) const { return Sample(index) * image.channels * pixels; }

  Image image;
  int64_t count;
  int64_t pixels;
  int64_t rows;
  int64_t cols;
};

// Each cell is the mean of a grid of linear samples. In the mode "max" it is, as the standard has it, the largest of
// all the weighted pixels that make up those samples.
class RoiAlign final : public Operator {
 public:
  explicit RoiAlign(const Args& args)
      : pooled_{args.Int("output_height", 1), args.Int("output_width", 1)},
        sampling_ratio_(args.Int("sampling_ratio", 0)),
        scale_(args.Float("spatial_scale", 1)),
        is_max_(args.Choice("mode", {"avg", "max"}) == 1),
        half_pixel_(args.Choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0) {
    C2L_CHECK(pooled_[0] > 0 && pooled_[1] > 0, "output_height and output_width are ", pooled_,
              " but must be positive");
    C2L_CHECK(sampling_ratio_ <= kMaxSamplingRatio, "sampling_ratio is ", sampling_ratio_, " but may be at most ",
              kMaxSamplingRatio);
  }

  Kernel Prepare(PrepareContext& ctx) const override;

  void Sizes(SizeContext& ctx) const {
    ctx.SetShape(0, Dims{ctx.Input(1).dim(0), ctx.Input(0).dim(1), pooled_[0], pooled_[1]});
  }

 private:
  static constexpr int64_t kMaxSamplingRatio = 1 << 10;

  // A region's samples along one axis.
  struct Axis {
    double start;
    double cell;
    double samples;  // In each cell.
    double size;     // Of the image.

    // Those of one cell that are within a pixel of the image, moved into it. The rest count as zeros.
    std::vector<double> SamplesOf(int64_t index) const {
      const double step = cell / samples;
      const double first = start + static_cast<double>(index) * cell + step / 2;
      const bool is_adaptive = samples > kMaxSamplingRatio;  // So `step` is about 1.
      const double skipped = is_adaptive ? std::max(std::floor((-1 - first) / step), 0.0) : 0;
      const double count = std::clamp(samples - skipped, 0.0, is_adaptive ? 2 * size + 4 : samples);
      std::vector<double> inside;
      for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) {
        const double position = first + (skipped + static_cast<double>(i)) * step;
        if (position >= -1 && position <= size) inside.push_back(std::max(std::min(position, size - 1), 0.0));
      }
      return inside;
    }
  };

  template <class T>
  Axis Divide(T low, T high, int64_t cells, int64_t size) const {
    const T shift = half_pixel_ ? 0.5 : 0;
    const T start = low * scale_ - shift;
    const T length = high * scale_ - shift - start;
    C2L_CHECK(std::isfinite(length), "a region spans ", low, " to ", high, " but must be finite");
    const T cell = (half_pixel_ ? length : std::max<T>(length, 1)) / static_cast<T>(cells);
    const double samples = sampling_ratio_ > 0 ? static_cast<double>(sampling_ratio_) : std::max<T>(std::ceil(cell), 0);
    return {start, cell, samples, static_cast<double>(size)};
  }

  template <class T>
  void Pool(const RunContext& run, const Regions& r, int64_t region) const {
    const T* const x = run.In<T>(0) + r.SampleOffset(static_cast<double>(run.In<int64_t>(2)[region]));
    const T* const box = run.In<T>(1) + region * 4;
    const Axis down = Divide(box[1], box[3], r.rows, r.image.spatial[0]);
    const Axis across = Divide(box[0], box[2], r.cols, r.image.spatial[1]);
    Sampler sampler(r.image.spatial, Sampler::Interpolation::kLinear, Sampler::Padding::kBorder);
    const int64_t cells = r.rows * r.cols;
    T* const y = run.Out<T>(0) + region * r.image.channels * cells;
    for (int64_t cell = 0; cell < cells; ++cell) {
      CheckInterrupt();
      const std::vector<double> ys = down.SamplesOf(cell / r.cols);
      const std::vector<double> xs = across.SamplesOf(cell % r.cols);
      sampler.Clear();
      for (const double at_y : ys) {
        for (const double at_x : xs) sampler.Add({{at_y, at_x}});
      }
      for (int64_t channel = 0; channel < r.image.channels; ++channel) {
        if (std::ssize(ys) * std::ssize(xs) > kMaxSamplingRatio) CheckInterrupt();
        y[channel * cells + cell] = Reduce(sampler, x + channel * r.pixels, std::ssize(ys) * std::ssize(xs),
                                           std::max(down.samples * across.samples, 1.0));
      }
    }
  }

  // The weighted pixels of each cell along one axis. A cell's own are their products with those of the other axis.
  struct AxisTaps {
    struct Tap {
      int32_t pixel;
      float weight;
    };

    // Past a cell's last tap come those that change neither a sum nor a maximum.
    Tap At(int64_t cell, int64_t index, bool is_max) const {
      const int64_t at = starts[cell] + index;
      return at < starts[cell + 1] ? taps[at] : is_max ? taps[starts[cell]] : Tap{simd::kNowhere, 0};
    }

    std::vector<Tap> taps;
    std::vector<int64_t> starts = {0};
    int64_t most = 0;  // In one cell.
  };

  // Nothing if a cell has too many samples for float32 sums and padded tables.
  std::optional<AxisTaps> TapsAlong(const Axis& axis, int64_t cells) const {
    constexpr double kMostSamples = 256;
    if (axis.samples > (is_max_ ? kMostSamples / 4 : kMostSamples)) return {};
    AxisTaps along;
    std::vector<AxisTaps::Tap>& taps = along.taps;
    // In a mean, neighbouring samples share the tap of a pixel. One without weight stays apart, since it makes NaN of
    // an infinite pixel.
    const auto add = [&](double pixel, double weight) {
      const AxisTaps::Tap tap = {static_cast<int32_t>(pixel),
                                 static_cast<float>(is_max_ ? weight : weight / axis.samples)};
      const auto same = std::find_if(taps.begin() + along.starts.back(), taps.end(), [&](const AxisTaps::Tap& other) {
        return !is_max_ && other.pixel == tap.pixel && (other.weight == 0) == (tap.weight == 0);
      });
      same != taps.end() ? void(same->weight += tap.weight) : taps.push_back(tap);
    };
    for (int64_t cell = 0; cell < cells; ++cell) {
      const std::vector<double> inside = axis.SamplesOf(cell);
      if (is_max_ && static_cast<double>(inside.size()) < std::max(axis.samples, 1.0)) add(simd::kNowhere, 0);
      for (const double position : inside) {
        const double below = std::floor(position);
        add(below, 1 - (position - below));
        add(std::min(below + 1, axis.size - 1), position - below);
      }
      along.most = std::max(along.most, std::ssize(taps) - along.starts.back());
      along.starts.push_back(std::ssize(taps));
    }
    return along;
  }

  void PoolVectors(const RunContext& run, const Regions& r, const VectorSampler& sampler, int64_t region) const {
    const int64_t sample = r.Sample(static_cast<double>(run.In<int64_t>(2)[region]));
    const float* const box = run.In<float>(1) + region * 4;
    const int64_t width = r.image.spatial[1];
    const std::optional<AxisTaps> down = TapsAlong(Divide(box[1], box[3], r.rows, r.image.spatial[0]), r.rows);
    const std::optional<AxisTaps> across = TapsAlong(Divide(box[0], box[2], r.cols, width), r.cols);
    if (!down || !across) return Pool<float>(run, r, region);

    const int64_t cells = r.rows * r.cols;
    const int64_t taps = down->most * across->most;
    constexpr int64_t kTapsPerBlock = 2048;
    const int64_t block = RoundUp(std::min(cells, GrainFor(kTapsPerBlock, taps)), simd::kTapPadding);  // Of cells.
    std::vector<int32_t> positions(std::max<int64_t>(taps, 1) * block);
    std::vector<float> weights(positions.size());
    for (int64_t first = 0; first < cells; first += block) {
      CheckInterrupt();
      const int64_t count = std::min(block, cells - first);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t row = (first + i) / r.cols;
        const int64_t col = (first + i) % r.cols;
        for (int64_t u = 0, at = i; u < down->most; ++u) {
          const AxisTaps::Tap y = down->At(row, u, is_max_);
          for (int64_t v = 0; v < across->most; ++v, at += block) {
            const AxisTaps::Tap x = across->At(col, v, is_max_);
            positions[at] = std::min(y.pixel, x.pixel) < 0 ? simd::kNowhere : y.pixel * width + x.pixel;
            weights[at] = y.weight * x.weight;
          }
        }
      }
      const simd::Blend blend = is_max_ ? simd::Blend::kMax : simd::Blend::kSum;
      sampler.Read(run, sample, {positions.data(), weights.data(), count, taps, block, blend},
                   run.Out<float>(0) + region * r.image.channels * cells + first, cells);
    }
  }

  // Of a cell's `samples`, the sampler holds those that are `inside` the image.
  template <class T>
  T Reduce(const Sampler& sampler, const T* plane, int64_t inside, double samples) const {
    const bool has_zeros = static_cast<double>(inside) < samples;
    double result = is_max_ && !has_zeros ? -std::numeric_limits<double>::infinity() : 0;
    for (int64_t point = 0; point < inside; ++point) {
      if (is_max_) {
        for (const Sampler::Tap& tap : sampler.TapsOf(point)) result = std::max(result, tap.weight * plane[tap.offset]);
      } else {
        result += sampler.Read(plane, point);
      }
    }
    return static_cast<T>(is_max_ ? result : result / samples);
  }

  Shape pooled_;
  int64_t sampling_ratio_;
  float scale_;
  bool is_max_;
  bool half_pixel_;
};

Kernel RoiAlign::Prepare(PrepareContext& ctx) const {
  const Regions regions(ctx, 4, pooled_);
  C2L_CHECK(ctx.Input(2, {DType::kInt64}).shape == Shape{regions.count}, "batch_indices must have shape ",
            Shape{regions.count});
  if (VectorSampler::Serves(ctx, regions.image)) {
    // A typical cell has three taps along each axis. With adaptive sampling a region reads all of its pixels, and a
    // typical one is a third of the image along each axis.
    const auto cells = static_cast<double>(regions.rows * regions.cols);
    const double taps = std::max(9 * cells, sampling_ratio_ > 0 ? 0 : static_cast<double>(regions.pixels) / 9);
    const VectorSampler sampler(ctx, regions.image, taps * static_cast<double>(regions.count));
    return [this, regions, sampler](const RunContext& run) {
      sampler.Begin(run);
      ParallelFor(run.threads, regions.count, [&](int64_t region, int) { PoolVectors(run, regions, sampler, region); });
    };
  }
  return FloatTypes::Dispatch(ctx.Input(0).dtype, [&]<class T>() -> Kernel {
    return [this, regions](const RunContext& run) {
      ParallelFor(run.threads, regions.count, [&](int64_t region, int) { Pool<T>(run, regions, region); });
    };
  });
}

// A region begins with its batch index, and is rounded to whole pixels, both ends included. An empty cell is 0.
class MaxRoiPool final : public Operator {
 public:
  explicit MaxRoiPool(const Args& args) : pooled_(args.Ints("pooled_shape")), scale_(args.Float("spatial_scale", 1)) {
    C2L_CHECK(pooled_.size() == 2 && pooled_[0] > 0 && pooled_[1] > 0, "pooled_shape is ", pooled_,
              " but must be two positive numbers");
  }

  Kernel Prepare(PrepareContext& ctx) const override;

  void Sizes(SizeContext& ctx) const {
    ctx.SetShape(0, Dims{ctx.Input(1).dim(0), ctx.Input(0).dim(1), pooled_[0], pooled_[1]});
  }

 private:
  // The pixels of each cell along one axis.
  template <class T>
  std::vector<WindowAxis::Range> Divide(T low, T high, int64_t cells, int64_t size) const {
    const T start = std::round(low * scale_);
    const T length = std::round(high * scale_) - start + 1;
    C2L_CHECK(std::isfinite(length), "a region spans ", low, " to ", high, " but must be finite");
    const T cell = std::max<T>(length, 1) / static_cast<T>(cells);
    const auto pixel = [&](T offset) {
      return static_cast<int64_t>(std::clamp<double>(start + offset, 0, static_cast<double>(size)));
    };
    std::vector<WindowAxis::Range> ranges(cells);
    for (int64_t i = 0; i < cells; ++i) {
      ranges[i] = {pixel(std::floor(static_cast<T>(i) * cell)), pixel(std::ceil(static_cast<T>(i + 1) * cell))};
    }
    return ranges;
  }

  template <class T>
  void Pool(const RunContext& run, const Regions& r, int64_t region) const {
    const T* const box = run.In<T>(1) + region * 5;
    const T* plane = run.In<T>(0) + r.SampleOffset(box[0]);
    const int64_t width = r.image.spatial[1];
    const auto down = Divide(box[2], box[4], r.rows, r.image.spatial[0]);
    const auto across = Divide(box[1], box[3], r.cols, width);
    T* y = run.Out<T>(0) + region * r.image.channels * r.rows * r.cols;
    for (int64_t channel = 0; channel < r.image.channels; ++channel, plane += r.pixels) {
      for (int64_t cell = 0; cell < r.rows * r.cols; ++cell, ++y) {
        if (cell % r.cols == 0) CheckInterrupt();
        const WindowAxis::Range rows = down[cell / r.cols];
        const WindowAxis::Range cols = across[cell % r.cols];
        T largest = rows.size() > 0 && cols.size() > 0 ? -std::numeric_limits<T>::infinity() : 0;
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          for (int64_t col = cols.begin; col < cols.end; ++col) largest = std::max(largest, plane[row * width + col]);
        }
        *y = largest;
      }
    }
  }

  Shape pooled_;
  float scale_;
};

Kernel MaxRoiPool::Prepare(PrepareContext& ctx) const {
  const Regions regions(ctx, 5, pooled_);
  return FloatTypes::Dispatch(ctx.Input(0).dtype, [&]<class T>() -> Kernel {
    return [this, regions](const RunContext& run) {
      ParallelFor(run.threads, regions.count, [&](int64_t region, int) { Pool<T>(run, regions, region); });
    };
  });
}

}  // namespace

void RegisterRoi(Registry& registry) {
  registry.Add<RoiAlign>("RoiAlign").Inputs({"X", "rois", "batch_indices"}).WidensHalves().Sizes(SizeRuleOf<RoiAlign>);
  registry.Add<MaxRoiPool>("MaxRoiPool").Inputs({"X", "rois"}).WidensHalves().Sizes(SizeRuleOf<MaxRoiPool>);
}

}  // namespace caffe2_lite
