#include "operators/cpu/tuned/winograd_filters.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "caffe2_lite/memory/memory.h"
#include "operators/cpu/simd/cache_lines.h"
#include "operators/cpu/simd/line_winograd.h"
#include "operators/cpu/simd/winograd.h"
#include "operators/cpu/tuned/pack_weights.h"

namespace caffe2_lite {
namespace {

namespace line = simd::line_winograd;

// Of each matrix, transformed together so that they are packed in long runs.
constexpr int64_t kRows = 8;

}  // namespace

PointFilters::PointFilters(SurveyedFilters<PointMatrices> surveyed, Precision precision, int threads)
    : survey(std::move(surveyed.survey)) {
  if (precision == Precision::kExact) {
    floats = std::move(surveyed.packed);
  } else if (surveyed.packed) {
    rounded = simd::winograd::RoundedFilters::From(surveyed.packed->points, survey->shape().inputs, threads);
  }
}

PointMatrices TransformFilters(const Tensor& w, int threads, FilterSurvey& survey) {
  using simd::winograd::kPoints;
  using simd::winograd::kTaps;
  const WeightShape shape = {w.shape()[0], w.shape()[1], kTaps};
  simd::PackedMatrices packed(kPoints, shape.inputs, shape.outputs);
  ForEachOutputBlock(w, shape, threads, [&](const OutputBlock& block) {
    survey.Add(block);
    const int64_t stride = kRows * block.count + simd::kLineFloats;
    std::vector<float> points(kPoints * stride);
    for (int64_t row = 0; row < shape.inputs; row += kRows) {
      const int64_t rows = std::min(kRows, shape.inputs - row);
      for (int64_t i = 0; i < rows; ++i) {
        simd::winograd::TransformKernels(block.data + (row + i) * kTaps * block.count, block.count,
                                         &points[i * block.count], stride);
      }
      for (int point = 0; point < kPoints; ++point) {
        packed.Set(point, {&points[point * stride], rows, block.count, block.count}, row, block.first);
      }
    }
  });
  PointMatrices matrices = {{packed}, {}};
  for (int point = 0; point < kPoints; ++point) matrices.points.push_back(packed[point]);
  return matrices;
}

PointMatrices TransformFilters(const Tensor& w, const WinogradLines& tiles, int threads, FilterSurvey& survey) {
  const WeightShape& shape = survey.shape();
  const LineParts& parts = tiles.parts;
  const int64_t section_taps = tiles.section.Count(&WindowAxis::kernel);
  PointMatrices packed;
  for (int point = 0; point < parts.points(); ++point) {
    packed.memory.emplace_back(1, parts.CountAt(point) * section_taps * shape.inputs, shape.outputs);
    packed.points.push_back(packed.memory.back()[0]);
  }
  ForEachOutputBlock(w, shape, threads, [&](const OutputBlock& block) {
    survey.Add(block);
    const int64_t stride = kRows * block.count;
    std::vector<float> points(parts.points() * stride);
    for (int64_t run = 0; run < std::ssize(parts.all()) * section_taps; ++run) {
      const LineParts::Part& part = parts.all()[run / section_taps];
      for (int64_t first = 0; first < shape.inputs; first += kRows) {
        const int64_t rows = std::min(kRows, shape.inputs - first);
        for (int64_t i = 0; i < rows; ++i) {
          const float* const filters = block.data + ((first + i) * shape.taps + run % section_taps) * block.count;
          std::array<const float*, line::kMaxTaps> taps = {};
          for (int t = 0; t < part.taps; ++t) taps[t] = filters + parts.Tap(part, t) * section_taps * block.count;
          line::TransformFilters(taps, block.count, {parts.points(), &points[i * block.count], stride});
        }
        for (int point = 0; point < parts.points() && run / section_taps < parts.CountAt(point); ++point) {
          packed.memory[point].Set(0, {&points[point * stride], rows, block.count, block.count},
                                   run * shape.inputs + first, block.first);
        }
      }
    }
  });
  return packed;
}

}  // namespace caffe2_lite
