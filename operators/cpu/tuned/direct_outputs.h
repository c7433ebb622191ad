#pragma once

#include <array>
#include <cstdint>

#include "operators/cpu/tuned/filter_survey.h"

namespace caffe2_lite {

// Computes single outputs of a Winograd convolution from their own windows, several at a time. It belongs to one
// thread.
class DirectOutputs {
 public:
  // The floats that `windows` must have.
  static int64_t ScratchFor(const WeightShape& shape) { return kCapacity * shape.taps * shape.inputs; }

  DirectOutputs(const FilterSurvey& survey, float* windows, const simd::Epilogue& epilogue, float* y)
      : survey_(survey), windows_(windows), epilogue_(epilogue), y_(y) {}

  // Where to write the next window, as [tap, channel].
  float* window() const { return windows_ + count_ * survey_.shape().taps * survey_.shape().inputs; }
  // Takes that window, whose result begins this far into `y`.
  void Add(int64_t place);
  // Computes those that are still waiting.
  void Flush();

 private:
  static constexpr int64_t kCapacity = 48;

  const FilterSurvey& survey_;
  float* windows_;
  simd::Epilogue epilogue_;
  float* y_;
  std::array<int64_t, kCapacity> places_ = {};
  int64_t count_ = 0;
};

}  // namespace caffe2_lite
