#include "operators/nn/sampler.h"

#include <algorithm>
#include <cmath>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

// A point has up to 4^rank taps.
constexpr size_t kMaxRank = 8;
// Far outside any image, and safe to convert to an integer.
constexpr double kFarAway = 0x1p52;

double Bounded(double coordinate) {
  return std::isnan(coordinate) ? -kFarAway : std::clamp(coordinate, -kFarAway, kFarAway);
}

// Keys' cubic convolution kernel with a = -0.75, at a distance of at most 2.
double CubicWeight(double distance) {
  constexpr double kA = -0.75;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return kA * (distance - 1) * (distance - 2) * (distance - 2);
}

}  // namespace

Sampler::Sampler(ShapeView image, Interpolation interpolation, Padding padding)
    : image_(image.begin(), image.end()), interpolation_(interpolation), padding_(padding) {
  C2L_CHECK(image.size() <= kMaxRank, "the image has ", image.size(), " spatial axes but may have at most ", kMaxRank);
}

void Sampler::Add(std::span<const double> point) {
  if (!AddBilinear(point)) AddAxisByAxis(point);
  starts_.push_back(taps_.size());
}

bool Sampler::AddBilinear(std::span<const double> point) {
  const auto is_inside = [&](size_t axis) {
    return point[axis] >= 0 && point[axis] < static_cast<double>(image_[axis] - 1);
  };
  if (interpolation_ != Interpolation::kLinear || image_.size() != 2 || !is_inside(0) || !is_inside(1)) return false;
  const auto row = static_cast<int64_t>(point[0]);
  const auto col = static_cast<int64_t>(point[1]);
  const double down = point[0] - static_cast<double>(row);
  const double right = point[1] - static_cast<double>(col);
  const int64_t first = row * image_[1] + col;
  taps_.push_back({first, (1 - down) * (1 - right)});
  taps_.push_back({first + 1, (1 - down) * right});
  taps_.push_back({first + image_[1], down * (1 - right)});
  taps_.push_back({first + image_[1] + 1, down * right});
  return true;
}

void Sampler::AddAxisByAxis(std::span<const double> point) {
  const size_t start = taps_.size();
  taps_.push_back({0, 1});
  for (size_t axis = 0; axis < image_.size(); ++axis) {
    Interpolate(point[axis], image_[axis]);
    // Each tap so far becomes one for each pixel along this axis. Going backwards overwrites none before it is read.
    const size_t count = taps_.size() - start;
    const size_t fan = along_axis_.size();
    taps_.resize(start + count * fan);
    for (size_t i = fan > 0 ? count : 0; i-- > 0;) {
      const Tap outer = taps_[start + i];
      for (size_t j = 0; j < fan; ++j) {
        taps_[start + i * fan + j] = {outer.offset * image_[axis] + along_axis_[j].offset,
                                      outer.weight * along_axis_[j].weight};
      }
    }
  }
}

void Sampler::Clear() {
  taps_.clear();
  starts_.resize(1);
}

float Sampler::BringNear(double coordinate, const simd::SampledAxis& axis) {
  coordinate = Bounded(coordinate);
  if (axis.padding == Padding::kZeros || axis.padding == Padding::kBorder || axis.size == 1) {
    return static_cast<float>(std::copysign(simd::SampledAxis::kFarthest / 2, coordinate) + std::fmod(coordinate, 2));
  }
  const int64_t period = 2 * (axis.padding == Padding::kMirrorAtEdge ? axis.size : axis.size - 1);
  return static_cast<float>(std::fmod(coordinate, static_cast<double>(period)));
}

void Sampler::Interpolate(double coordinate, int64_t size) {
  along_axis_.clear();
  coordinate = Bounded(coordinate);
  const auto add = [&](double position, double weight) {
    const int64_t pixel = PixelAt(static_cast<int64_t>(position), size);
    if (pixel >= 0) along_axis_.push_back({pixel, weight});
  };
  if (interpolation_ == Interpolation::kNearest) return add(std::rint(coordinate), 1);
  const bool cubic = interpolation_ == Interpolation::kCubic;
  const double below = std::floor(coordinate);
  for (int step = cubic ? -1 : 0; step <= (cubic ? 2 : 1); ++step) {
    const double distance = std::abs(below + step - coordinate);
    add(below + step, cubic ? CubicWeight(distance) : 1 - distance);
  }
}

int64_t Sampler::PixelAt(int64_t position, int64_t size) const {
  if (position >= 0 && position < size) return position;
  if (padding_ == Padding::kZeros || size == 0) return -1;
  if (padding_ == Padding::kBorder || size == 1) return position < 0 ? 0 : size - 1;
  const bool at_edge = padding_ == Padding::kMirrorAtEdge;
  const int64_t period = 2 * (at_edge ? size : size - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase - (at_edge ? 1 : 0);
}

}  // namespace caffe2_lite
