// Winograd's transformed filters, rounded to int16. int16_points.h multiplies them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/packed_matrix.h"

namespace caffe2_lite::simd::winograd {

// The output transform amplifies the products' error about five times, so the segments are shorter than a GEMM's.
constexpr int64_t kSegmentChannels = 256;

// Each point has a matrix [run * channel, column], where a run is one of the transformed pixels that a row reads. The
// matrices are rounded as for an Int16Form, except that a segment lies within a run, and that all of a point's runs
// scale a channel alike. So a transformed pixel is rounded once, however many rows read it.
//
// The words are in the order in which they are multiplied: by strips of kPackedColumnGrain columns, and then by points,
// panels, segments and runs. Each segment of a run has `segment_words` rows of words, and then one of the columns'
// scales. The floats are not kept, since the guard computes directly whatever cannot be rounded.
struct RoundedFilters {
  // Gives nothing unless the processor and all the matrices suit int16.
  static std::optional<RoundedFilters> From(std::span<const PackedMatrix> points, int64_t channels, int threads);

  int64_t points() const { return std::ssize(runs); }
  int64_t strips() const { return CeilDiv(cols, kPackedColumnGrain); }
  int64_t StripCols(int64_t strip) const { return std::min(kPackedColumnGrain, cols - strip * kPackedColumnGrain); }
  int32_t* Words(int64_t strip, int64_t point) const {
    const int64_t before = strip * kPackedColumnGrain * runs_before.back() + StripCols(strip) * runs_before[point];
    return words.get() + before * segments * (segment_words + 1);
  }

  int64_t SegmentStart(int64_t segment) const { return std::min(channels, segment * 2 * segment_words); }

  int64_t channels;
  int64_t cols;  // Padded to a whole vector.
  int64_t segments = 0;
  int64_t segment_words = 0;
  std::vector<int64_t> runs = {};          // Of each point.
  std::vector<int64_t> runs_before = {0};  // Each point, and the end.
  std::vector<float> channel_scales = {};  // [point, channel]
  std::shared_ptr<int32_t> words = nullptr;
};

}  // namespace caffe2_lite::simd::winograd
