// A transposed convolution as several ordinary ones. Along each axis, the outputs that lie a stride apart form a phase,
// and the outputs of one phase read neighbouring inputs through the same few taps.
#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "operators/nn/window.h"

namespace caffe2_lite {

// Neighbouring phases of one axis that read the same inputs. Output `first + p + i * output_step` of phase p reads
// input `input + i * input_step + j * tap_step` through tap `taps[j] + shifts[p]`.
struct Phases {
  int64_t length() const { return std::ssize(taps); }

  int64_t first = 0;
  int64_t count = 0;  // Of each one's outputs.
  int64_t output_step = 1;
  int64_t input = 0;
  int64_t input_step = 1;
  int64_t tap_step = 1;
  Shape taps = {};
  Shape shifts = {0};
};

// One of the ordinary convolutions.
struct PhaseConv {
  // The `taps` or the `shifts` of all axes together, as row-major positions in the whole kernel.
  Shape InKernel(Shape Phases::* list, const Window& window) const;

  // These three list offsets in row-major order for the first `rank` axes, under the given strides: of each window in
  // the padded input, of each tap in its window, and of each output of the first phase. The other axes count with their
  // first position.
  Shape Starts(const std::vector<WindowAxis>& padded, ShapeView strides, size_t rank) const;
  Shape Runs(ShapeView strides, size_t rank) const;
  Shape Places(ShapeView strides, size_t rank) const;

  std::vector<const Phases*> axes;
};

class ConvPhases {
 public:
  // Which phases are joined. For the most, the few outputs at each end of an axis are phases of their own, so a tap
  // may be in several.
  enum class Joining : uint8_t { kNone, kLastAxis, kMost };

  // An ordinary convolution has one phase.
  static ConvPhases OfConv(const Window& window);
  // `window` slides over the output.
  static ConvPhases OfTransposed(const Window& window, Joining joining);

  const std::vector<std::vector<Phases>>& axes() const { return axes_; }
  // The input's sizes, with as much padding as the phases read.
  const std::vector<WindowAxis>& padded() const { return padded_; }
  // The multiplications of all phases, padding included, over those of each input with each tap.
  double waste() const { return waste_; }

  void ForEach(FunctionRef<void(const PhaseConv&)> visit) const;

 private:
  std::vector<std::vector<Phases>> axes_;
  std::vector<WindowAxis> padded_;
  double waste_ = 1;
};

}  // namespace caffe2_lite
