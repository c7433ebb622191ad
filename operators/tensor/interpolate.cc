#include "operators/tensor/interpolate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

double Weight(const ResizeFilter& filter, double distance) {
  const double x = std::fabs(distance);
  const double a = filter.cubic_a;
  if (!filter.cubic) return std::max(1 - x, 0.0);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

template <class T>
class Interpolation {
 public:
  Interpolation(const AxisSplit& input, const FilterTaps& taps)
      : input_(input), output_length_(taps.output_length()), window_(taps.window) {
    taps_.reserve(taps.positions.size());
    WorkMeter meter;
    for (size_t i = 0; i < taps.positions.size(); ++i) {
      meter.Add();
      taps_.push_back({taps.positions[i] * input.inner, static_cast<T>(taps.weights[i])});
    }
  }

  void operator()(const void* from, void* to, const RunContext& run) const {
    const int64_t inner = input_.inner;
    const int64_t grain = CeilDiv(kElementsPerTask, inner * window_);
    ParallelForRanges(run.threads, input_.outer * output_length_, grain, [&](int64_t begin, int64_t end) {
      for (int64_t block = begin / output_length_; begin < end; ++block) {
        const int64_t first = begin - block * output_length_;
        const int64_t count = std::min(output_length_ - first, end - begin);
        BlendSlices(static_cast<const T*>(from) + block * input_.length * inner, &taps_[first * window_], count,
                    static_cast<T*>(to) + begin * inner);
        begin += count;
      }
    });
  }

 private:
  struct Tap {
    int64_t offset;
    T weight;
  };

  void BlendSlices(const T* x, const Tap* taps, int64_t count, T* y) const {
    constexpr int kBlock = 8;
    const int64_t inner = input_.inner;
    const int64_t window = window_;
    for (; count > 0; --count, taps += window, y += inner) {
      int64_t i = 0;
      for (; i + kBlock <= inner; i += kBlock) Blend<kBlock>(x + i, taps, window, y + i);
      for (; i < inner; ++i) Blend<1>(x + i, taps, window, y + i);
    }
  }

  // The fixed length lets the compiler vectorise this at -O2.
  template <int kLength>
  static void Blend(const T* x, const Tap* taps, int64_t window, T* y) {
    std::array<T, kLength> sums = {};
    for (const Tap* tap = taps; tap != taps + window; ++tap) {
#pragma GCC unroll 8
      for (int i = 0; i < kLength; ++i) sums[i] += tap->weight * x[tap->offset + i];
    }
    std::ranges::copy(sums, y);
  }

  AxisSplit input_;
  int64_t output_length_;
  int64_t window_;
  std::vector<Tap> taps_;  // `window_` for each output position.
};

}  // namespace

FilterTaps::FilterTaps(const ResizeAxis& axis, CoordinateMode mode, const ResizeFilter& filter) {
  const double stretch = filter.antialias ? std::max(1 / axis.scale(), 1.0) : 1;
  const double radius = (filter.cubic ? 2 : 1) * stretch;
  window = static_cast<int64_t>(std::ceil(2 * radius));
  ByteSize(DType::kInt64, Shape{axis.output_length, window, 4});  // These tables, and a kernel's own form of them.
  positions.reserve(axis.output_length * window);
  weights.reserve(positions.capacity());
  const auto nearest_inside = [&](int64_t i) { return std::clamp<int64_t>(i, 0, axis.input_length - 1); };
  WorkMeter meter;
  for (int64_t position = 0; position < axis.output_length; ++position) {
    meter.Add(window);
    const double center = axis.Source(mode, position).value_or(0);
    const auto weight = [&](int64_t i) {
      return filter.exclude_outside && nearest_inside(i) != i
                 ? 0
                 : Weight(filter, (static_cast<double>(i) - center) / stretch);
    };
    const int64_t first = static_cast<int64_t>(std::floor(center - radius)) + 1;
    double sum = 0;
    for (int64_t i = first; i < first + window; ++i) sum += weight(i);
    for (int64_t i = first; i < first + window; ++i) {
      positions.push_back(nearest_inside(i));
      weights.push_back(sum != 0 ? weight(i) / sum : 0);
    }
  }
}

ResizePass PrepareInterpolation(DType dtype, const AxisSplit& input, const FilterTaps& taps) {
  return FloatTypes::Dispatch(dtype, [&]<class T>() { return ResizePass(Interpolation<T>(input, taps)); });
}

}  // namespace caffe2_lite
