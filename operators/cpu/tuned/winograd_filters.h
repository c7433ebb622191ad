// The transformed filters of the Winograd convolutions that keep them.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "caffe2_lite/precision.h"
#include "caffe2_lite/tensor.h"
#include "operators/cpu/simd/packed_matrix.h"
#include "operators/cpu/simd/rounded_filters.h"
#include "operators/cpu/tuned/filter_survey.h"
#include "operators/cpu/tuned/winograd_lines.h"

namespace caffe2_lite {

// Transformed filters: a matrix for each point.
struct PointMatrices {
  std::vector<simd::PackedMatrices> memory;
  std::vector<simd::PackedMatrix> points;
};

// The filters in one of two forms, or in neither if they do not suit Winograd's algorithm or that precision.
struct PointFilters {
  PointFilters(SurveyedFilters<PointMatrices> surveyed, Precision precision, int threads);

  std::shared_ptr<const FilterSurvey> survey;
  std::optional<PointMatrices> floats;                    // For Precision::kExact.
  std::optional<simd::winograd::RoundedFilters> rounded;  // For Precision::kFast.
};

// These two show the survey each block of `w`. A matrix of F(4x4, 3x3) is [input, output], and one of F(4, r) is
// [part * tap of the section * input, output].
PointMatrices TransformFilters(const Tensor& w, int threads, FilterSurvey& survey);
PointMatrices TransformFilters(const Tensor& w, const WinogradLines& tiles, int threads, FilterSurvey& survey);

}  // namespace caffe2_lite
