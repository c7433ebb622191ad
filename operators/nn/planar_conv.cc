#include "operators/nn/planar_conv.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/cpu/simd/planar_product.h"
#include "operators/nn/conv_phases.h"
#include "operators/nn/padded_images.h"

namespace caffe2_lite {
namespace {

// The multiply-adds that pay for handing work to another thread.
constexpr int64_t kTaskWork = 128 * 1024;
constexpr int64_t kMinBlockPixels = 128;
// Narrower lines leave too many lanes idle.
constexpr int64_t kMinWidth = 6;
constexpr int64_t kFewOutputs = 16;
constexpr int64_t kManyPixels = 512;
constexpr double kMostWaste = 1.5;

// With wide dilations or strides, a padded plane may be far larger than the input and the output.
bool IsMostlyPadding(const ConvShape& shape, const ConvPhases& phases) {
  constexpr double kMostGrowth = 8;
  double padded = 1;
  for (const WindowAxis& axis : phases.padded())
    padded *= static_cast<double>(axis.pad_begin + axis.input + axis.pad_end);
  return padded > kMostGrowth * static_cast<double>(
                                    std::max(NumElements(shape.input.spatial), NumElements(shape.output.spatial)));
}

class PlanarConv {
 public:
  PlanarConv(PrepareContext& ctx, const ConvShape& shape, const ConvPhases& phases, bool transposed)
      : shape_(shape),
        planes_(shape.input.batch * shape.input.channels, phases.padded(), 1),
        padded_(ctx.ReserveScratch<float>(planes_.has_padding() ? planes_.pixels() : 0)),
        output_plane_(NumElements(shape.output.spatial)) {
    const int64_t taps = shape.window.Count(&WindowAxis::kernel);
    group_weights_ = shape.group_inputs() * shape.group_outputs() * taps;
    filter_stride_ = transposed ? taps : shape.group_inputs() * taps;
    const int64_t input_stride = transposed ? shape.group_outputs() * taps : taps;
    phases.ForEach([&](const PhaseConv& conv) { phases_.push_back(Place(conv, phases, input_stride)); });
    const int64_t block = std::max(kMinBlockPixels, GrainFor(kTaskWork, group_weights_));
    blocks_ = CeilDiv(phases_[0].pixels(), block);
    grain_ = GrainFor(kTaskWork, group_weights_ * std::min(block, phases_[0].pixels()) * 2);
  }

  void operator()(const RunContext& run) const {
    std::span x(run.In<float>(0), planes_.pixels());
    if (planes_.has_padding()) {
      planes_.Pad(x.data(), run.Scratch<float>(padded_), run.threads);
      x = {run.Scratch<float>(padded_), x.size()};
    }
    ParallelForRanges(run.threads, shape_.input.batch * shape_.groups * blocks_, grain_,
                      [&](int64_t begin, int64_t end) {
                        for (int64_t task = begin; task < end; ++task) Compute(run, x, task / blocks_, task % blocks_);
                      });
  }

 private:
  struct Phase {
    int64_t pixels() const { return std::ssize(starts) * width; }

    std::vector<simd::PlanarProduct::Term> terms;
    std::vector<simd::PlanarProduct::Output> outputs;
    Shape starts;
    Shape places;
    int64_t width;
    int64_t step;
  };

  Phase Place(const PhaseConv& conv, const ConvPhases& phases, int64_t input_stride) const {
    const size_t rank = conv.axes.size();
    const ShapeView strides = ShapeView(planes_.strides()).subspan(1);
    const Shape output_strides = StridesOf(shape_.output.spatial);
    Phase phase = {{},
                   {},
                   conv.Starts(phases.padded(), strides, rank - 1),
                   conv.Places(output_strides, rank - 1),
                   conv.axes.back()->count,
                   conv.axes.back()->output_step};
    const Shape runs = conv.Runs(strides, rank);
    const Shape taps = conv.InKernel(&Phases::taps, shape_.window);
    for (int64_t input = 0; input < shape_.group_inputs(); ++input) {
      for (size_t i = 0; i < taps.size(); ++i)
        phase.terms.push_back({input * planes_.strides()[0] + runs[i], input * input_stride + taps[i]});
    }
    const Shape shifts = conv.InKernel(&Phases::shifts, shape_.window);
    Shape places = {0};
    for (size_t i = 0; i < rank; ++i) Spread(places, std::ssize(conv.axes[i]->shifts), output_strides[i]);
    for (int64_t channel = 0; channel < shape_.group_outputs(); ++channel) {
      for (size_t i = 0; i < shifts.size(); ++i)
        phase.outputs.push_back({channel, channel * filter_stride_ + shifts[i], channel * output_plane_ + places[i]});
    }
    return phase;
  }

  // The same part of every phase, so that all of them find their input in the cache. `index` counts groups and images.
  void Compute(const RunContext& run, std::span<const float> x, int64_t index, int64_t block) const {
    const int64_t group = index % shape_.groups;
    const int64_t outputs = shape_.group_outputs();
    for (const Phase& phase : phases_) {
      const auto edge = [&](int64_t at) {
        const int64_t grain = phase.width > kMinBlockPixels ? kMinBlockPixels / 2 : phase.width;
        return std::min(phase.pixels(), RoundUp(phase.pixels() * at / blocks_, grain));
      };
      simd::MultiplyPlanes({.x = x.subspan(index * shape_.group_inputs() * planes_.strides()[0]),
                            .terms = phase.terms,
                            .filters = run.In<float>(1) + group * group_weights_,
                            .bias = run.In(2) != nullptr ? run.In<float>(2) + group * outputs : nullptr,
                            .outputs = phase.outputs,
                            .starts = phase.starts.data(),
                            .places = phase.places.data(),
                            .width = phase.width,
                            .y = run.Out<float>(0) + index * outputs * output_plane_,
                            .step = phase.step},
                           edge(block), edge(block + 1));
    }
  }

  ConvShape shape_;
  PaddedImages planes_;
  size_t padded_;
  int64_t output_plane_;
  int64_t group_weights_;
  int64_t filter_stride_;  // From one output's weights to the next's.
  std::vector<Phase> phases_;
  int64_t blocks_;
  int64_t grain_;
};

}  // namespace

Kernel PreparePlanarConv(PrepareContext& ctx, const ConvShape& whole, bool transposed) {
  // Many outputs read each input many times, and so pay for packing it, unless that also copies it for each tap.
  const bool unfolds_much =
      whole.window.Count(&WindowAxis::kernel) > 1 && NumElements(whole.input.spatial) >= kManyPixels;
  if (ctx.Input(0).size() == 0 || (whole.group_outputs() > kFewOutputs && !unfolds_much)) return {};
  // Lines are along the last axis that is more than one pixel.
  ConvShape shape = whole;
  for (std::vector<WindowAxis>& axes = shape.window.axes;
       axes.size() > 1 && axes.back().input == 1 && Window{{axes.back()}}.IsPointwise(); axes.pop_back()) {
    shape.input.spatial.pop_back();
    shape.output.spatial.pop_back();
  }
  const ConvPhases phases = transposed ? ConvPhases::OfTransposed(shape.window, ConvPhases::Joining::kMost)
                                       : ConvPhases::OfConv(shape.window);
  const Phases& line = phases.axes().back().front();
  if (line.input_step != 1 || line.count < kMinWidth || phases.waste() > kMostWaste || IsMostlyPadding(shape, phases))
    return {};
  return PlanarConv(ctx, shape, phases, transposed);
}

}  // namespace caffe2_lite
