#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "caffe2_lite/threads/mutex.h"
#include "operators/cpu/tuned/pack_weights.h"

namespace caffe2_lite {

// What is learnt of the filters of one group while they are packed for Winograd. Thread-safe.
class FilterSurvey {
 public:
  explicit FilterSurvey(const Tensor& w);

  const WeightShape& shape() const { return shape_; }

  void Add(const OutputBlock& block);

  // Not if a weight is not finite, or if some output's weights would give exact sums or leave out a tap.
  bool SuitsWinograd() const { return each_suits_; }
  // For each input channel, in proportion to how much it counts. The largest is 1.
  std::vector<float> ChannelScales() const;
  // The same, but lower for a channel that some output all but leaves out. A tile is judged once for all outputs, and
  // if such a channel is loud, it must not hide an outlier from the output that ignores it.
  std::vector<float> LeastChannelScales() const;

  // The weights as IndirectConv packs them. That is done on first need, since most inputs never have any.
  simd::PackedMatrix Direct() const;

 private:
  Tensor w_;
  WeightShape shape_;
  mutable Mutex mutex_;
  std::vector<float> magnitudes_;
  std::vector<float> least_shares_;  // Of each channel in the weights of any one output.
  bool each_suits_ = true;
  mutable std::optional<simd::PackedMatrices> direct_;
};

// Filters in the form that one of the Winograd convolutions wants, unless they do not suit it.
template <class Packed>
struct SurveyedFilters {
  // `pack` shows each block of `w` to the survey.
  SurveyedFilters(const Tensor& w, FunctionRef<Packed(FilterSurvey&)> pack, bool (*suits)(const FilterSurvey&))
      : survey(std::make_shared<FilterSurvey>(w)), packed(pack(*survey)) {
    if (!survey->SuitsWinograd() || !suits(*survey)) packed.reset();
  }

  std::shared_ptr<FilterSurvey> survey;
  std::optional<Packed> packed;
};

}  // namespace caffe2_lite
