#include "operators/cpu/tuned/filter_survey.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "operators/cpu/simd/winograd.h"

namespace caffe2_lite {
namespace {

// The weights of one output of a block.
class Filters {
 public:
  Filters(const OutputBlock& block, int64_t output, const WeightShape& shape)
      : data_(block.data + output), stride_(block.count), inputs_(shape.inputs), taps_(shape.taps) {}

  // Whether they are whole numbers, or are within 12 bits of fixed point, as a box, Sobel or binomial filter is.
  // Trained ones are neither, even in bfloat16, and show it within a few elements.
  bool GiveExactSums() const {
    constexpr float kSteps = 4096;
    float largest = 0;
    float grain = std::numeric_limits<float>::max();
    for (int64_t i = 0; i < inputs_ * taps_; ++i) {
      const float size = std::abs(data_[i * stride_]);
      if (size == 0) continue;
      largest = std::max(largest, size);
      grain = std::min(grain, LowestBit(size));
      if (grain < 1 && largest > grain * kSteps) return false;
    }
    return true;
  }

  // As in a masked layer. What such an output reads may be faint where its window is not.
  bool LeaveOutATap() const {
    for (int64_t tap = 0; tap < taps_; ++tap) {
      int64_t input = 0;
      while (input < inputs_ && data_[(input * taps_ + tap) * stride_] == 0) ++input;
      if (input == inputs_) return true;
    }
    return false;
  }

 private:
  static float LowestBit(float size) {
    constexpr int kDigits = std::numeric_limits<float>::digits;
    int exponent = 0;
    const auto digits = static_cast<uint32_t>(std::ldexp(std::frexp(size, &exponent), kDigits));
    return std::ldexp(1.F, exponent - kDigits + std::countr_zero(digits));
  }

  const float* data_;
  int64_t stride_;
  int64_t inputs_;
  int64_t taps_;
};

}  // namespace

FilterSurvey::FilterSurvey(const Tensor& w)
    : w_(w),
      shape_{w.shape()[0], w.shape()[1], NumElements(ShapeView(w.shape()).subspan(2))},
      magnitudes_(w.shape()[1]),
      least_shares_(w.shape()[1], 1) {}

void FilterSurvey::Add(const OutputBlock& block) {
  // The transformed filters must stay finite too.
  constexpr float kLargest = 1e30F;
  const int64_t inputs = std::ssize(magnitudes_);
  const int64_t length = shape_.taps * block.count;
  std::vector<float> magnitudes(inputs);
  std::vector<float> sizes(inputs * block.count);  // [input, output]
  std::vector<float> totals(block.count);
  bool suits = true;
  for (int64_t input = 0; input < inputs; ++input) {
    float* const row = sizes.data() + input * block.count;
    magnitudes[input] = simd::winograd::SumMagnitudes(block.data + input * length, shape_.taps, block.count, row) /
                        static_cast<float>(length);
    suits &= magnitudes[input] < kLargest;
    std::transform(totals.begin(), totals.end(), row, totals.begin(), std::plus());
  }
  std::vector<float> shares(inputs, 1);
  for (int64_t output = 0; output < block.count && suits; ++output) {
    if (totals[output] == 0) continue;
    const Filters filters(block, output, shape_);
    suits = !filters.GiveExactSums() && !filters.LeaveOutATap();
    for (int64_t input = 0; input < inputs; ++input)
      shares[input] = std::min(shares[input], sizes[input * block.count + output] / totals[output]);
  }
  const std::scoped_lock lock(mutex_);
  each_suits_ &= suits;
  std::ranges::transform(magnitudes_, magnitudes, magnitudes_.begin(), std::ranges::max);
  std::ranges::transform(least_shares_, shares, least_shares_.begin(), std::ranges::min);
}

std::vector<float> FilterSurvey::ChannelScales() const {
  std::vector<float> scales = magnitudes_;
  const float largest = std::ranges::max(scales);
  for (float& scale : scales) scale = largest > 0 ? scale / largest : 1;
  return scales;
}

// A trained output gives each channel at least a twentieth of its common share, as a rule.
std::vector<float> FilterSurvey::LeastChannelScales() const {
  constexpr float kLeastPart = 1.F / 64;
  std::vector<float> scales = ChannelScales();
  const float total = std::accumulate(scales.begin(), scales.end(), 0.F);
  std::ranges::transform(scales, least_shares_, scales.begin(),
                         [&](float scale, float share) { return std::min(scale, share * total / kLeastPart); });
  return scales;
}

simd::PackedMatrix FilterSurvey::Direct() const {
  const std::scoped_lock lock(mutex_);
  if (!direct_) direct_ = PackGemmWeights(w_, shape_, WeightOrder::kOutputsFirst, /*threads=*/1);
  return (*direct_)[0];
}

}  // namespace caffe2_lite
