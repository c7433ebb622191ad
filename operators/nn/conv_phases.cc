#include "operators/nn/conv_phases.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/types.h"
#include "operators/nn/padded_images.h"

namespace caffe2_lite {
namespace {

// The axis is that of the convolution whose transpose this is, so its `input` is our output. A tap that would meet only
// padding is left out.
std::vector<Phases> EachPhase(const WindowAxis& axis) {
  const int64_t phases = std::min(axis.stride, axis.input);
  ByteSize(DType::kUInt8, {{phases, sizeof(Phases)}});
  std::vector<Phases> each(phases);
  for (int64_t i = 0; i < phases; ++i)
    each[i] = {.first = i, .count = CeilDiv(axis.input - i, axis.stride), .output_step = phases};
  for (int64_t tap = axis.kernel - 1; tap >= 0; --tap) {
    const int64_t position = axis.Position(0, tap);
    const int64_t first = position % axis.stride + (position % axis.stride < 0 ? axis.stride : 0);
    const int64_t input = (first - position) / axis.stride;
    if (first >= phases || input >= axis.output || input + each[first].count <= 0) continue;
    if (each[first].length() == 0) each[first].input = input;
    if (each[first].length() == 1) each[first].tap_step = input - each[first].input;
    each[first].taps.push_back(tap);
  }
  return each;
}

// The same for the outputs from the first that tap 0 gives, in whole strides, and then for those before and after.
std::vector<Phases> EachAlignedPhase(const WindowAxis& axis) {
  constexpr int64_t kMinStrides = 8;
  if (axis.dilation > 1 || axis.input / axis.stride <= kMinStrides) return EachPhase(axis);
  const int64_t begin = (axis.stride - axis.pad_begin % axis.stride) % axis.stride;
  const int64_t end = axis.input - (axis.input - begin) % axis.stride;
  std::vector<Phases> each;
  for (const WindowAxis::Range range : {WindowAxis::Range{begin, end}, {0, begin}, {end, axis.input}}) {
    WindowAxis part = axis;
    part.input = range.size();
    part.pad_begin += range.begin;
    for (Phases& phase : range.size() > 0 ? EachPhase(part) : std::vector<Phases>()) {
      phase.first += range.begin;
      each.push_back(std::move(phase));
    }
  }
  return each;
}

std::vector<Phases> Joined(std::vector<Phases> each) {
  const auto reads = [](const Phases& phases) { return std::tuple(phases.count, phases.input, phases.length()); };
  std::vector<Phases> joined;
  for (Phases& phase : each) {
    if (!joined.empty() && reads(joined.back()) == reads(phase) &&
        joined.back().first + std::ssize(joined.back().shifts) == phase.first) {
      joined.back().shifts.push_back(phase.taps.empty() ? 0 : phase.taps[0] - joined.back().taps[0]);
    } else {
      joined.push_back(std::move(phase));
    }
  }
  return joined;
}

}  // namespace

Shape PhaseConv::InKernel(Shape Phases::* list, const Window& window) const {
  Shape positions = {0};
  for (size_t i = 0; i < axes.size(); ++i) {
    Shape inner;
    for (const int64_t outer : positions) {
      for (const int64_t position : axes[i]->*list) inner.push_back(outer * window.axes[i].kernel + position);
    }
    positions = std::move(inner);
  }
  return positions;
}

// Windows without taps all begin at 0, since they may lie outside the input.
Shape PhaseConv::Starts(const std::vector<WindowAxis>& padded, ShapeView strides, size_t rank) const {
  const bool reads = std::ranges::all_of(axes, [](const Phases* phases) { return phases->length() > 0; });
  Shape starts = {0};
  for (size_t i = 0; i < axes.size() && reads; ++i) starts[0] += (padded[i].pad_begin + axes[i]->input) * strides[i];
  for (size_t i = 0; i < rank; ++i)
    Spread(starts, axes[i]->count, reads && axes[i]->count > 1 ? axes[i]->input_step * strides[i] : 0);
  return starts;
}

Shape PhaseConv::Runs(ShapeView strides, size_t rank) const {
  Shape runs = {0};
  for (size_t i = 0; i < rank; ++i) Spread(runs, axes[i]->length(), axes[i]->tap_step * strides[i]);
  return runs;
}

Shape PhaseConv::Places(ShapeView strides, size_t rank) const {
  Shape places = {0};
  for (size_t i = 0; i < axes.size(); ++i) places[0] += axes[i]->first * strides[i];
  for (size_t i = 0; i < rank; ++i) Spread(places, axes[i]->count, axes[i]->output_step * strides[i]);
  return places;
}

ConvPhases ConvPhases::OfConv(const Window& window) {
  ConvPhases phases;
  phases.padded_ = window.axes;
  for (const WindowAxis& axis : window.axes) {
    Shape taps(axis.kernel);
    std::iota(taps.begin(), taps.end(), 0);
    phases.axes_.push_back({{.count = axis.output,
                             .input = -axis.pad_begin,
                             .input_step = axis.stride,
                             .tap_step = axis.kernel > 1 ? axis.dilation : 1,
                             .taps = std::move(taps)}});
  }
  return phases;
}

ConvPhases ConvPhases::OfTransposed(const Window& window, Joining joining) {
  ConvPhases phases;
  for (const WindowAxis& axis : window.axes) {
    std::vector<Phases> each = joining == Joining::kMost ? EachAlignedPhase(axis) : EachPhase(axis);
    WindowAxis padded = {axis.output, axis.output, 1};
    double products = 0;
    for (const Phases& phase : each) {
      products += static_cast<double>(phase.count) * static_cast<double>(phase.length());
      if (phase.length() == 0) continue;
      padded.pad_begin = std::max(padded.pad_begin, -phase.input);
      padded.pad_end =
          std::max(padded.pad_end, phase.input + phase.count + (phase.length() - 1) * phase.tap_step - axis.output);
    }
    phases.waste_ *=
        products / static_cast<double>(std::max<int64_t>(axis.output, 1)) / static_cast<double>(axis.kernel);
    phases.padded_.push_back(padded);
    const bool joins = joining == Joining::kMost || (joining == Joining::kLastAxis && &axis == &window.axes.back());
    phases.axes_.push_back(joins ? Joined(std::move(each)) : std::move(each));
  }
  return phases;
}

void ConvPhases::ForEach(FunctionRef<void(const PhaseConv&)> visit) const {
  // Whoever asks keeps a few lists for each.
  constexpr int64_t kBytesOfEach = 256;
  int64_t count = 1;
  for (const std::vector<Phases>& along : axes_) count *= std::ssize(along);
  ByteSize(DType::kUInt8, {{count, kBytesOfEach}});
  PhaseConv conv = {std::vector<const Phases*>(axes_.size())};
  for (int64_t number = 0; number < count; ++number) {
    CheckInterrupt();
    int64_t rest = number;
    for (size_t i = axes_.size(); i-- > 0; rest /= std::ssize(axes_[i]))
      conv.axes[i] = &axes_[i][rest % std::ssize(axes_[i])];
    visit(conv);
  }
}

}  // namespace caffe2_lite
