// Keeps each output of a Winograd convolution a matter of its own window.
//
// Winograd's transforms mix the pixels of a tile, and cancel them again only to within rounding. That would let a NaN
// or a far larger neighbour into an output, and leave noise where a window of zeros should give the bias. So the
// outputs whose windows are much fainter than their tile are computed directly, and some kernels always are.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "operators/cpu/tuned/filter_survey.h"
#include "operators/cpu/tuned/winograd_tiles.h"

namespace caffe2_lite {

// One convolution, prepared for its shapes. Each run inspects every tile, leaves the suspect outputs out of the output
// transform, and then mends them.
class WinogradGuard {
 public:
  // It weighs channels in one way only, so no output may all but leave out a channel that others read.
  static bool Covers(const FilterSurvey& survey);

  WinogradGuard(PrepareContext& ctx, const ConvShape& shape, std::shared_ptr<const FilterSurvey> survey);

  void Inspect(const RunContext& run, const WinogradTiles::Tile& tile) const { Record(run, tile.number, Judge(tile)); }
  // Its two steps, for threads that share a tile. Only one of them may record it.
  simd::winograd::OutputSet Judge(const WinogradTiles::Tile& tile) const;
  void Record(const RunContext& run, int64_t tile, simd::winograd::OutputSet suspects) const {
    SuspectsIn(run)[tile] = suspects;
  }
  simd::winograd::OutputSet Suspects(const RunContext& run, int64_t tile) const { return SuspectsIn(run)[tile]; }
  void Mend(const RunContext& run, const WinogradTiles& tiles, const simd::Epilogue& epilogue, float* y) const;

 private:
  simd::winograd::OutputSet* SuspectsIn(const RunContext& run) const {
    return run.Scratch<simd::winograd::OutputSet>(suspects_);
  }
  void MendTiles(const RunContext& run, const WinogradTiles& tiles, int64_t begin, int64_t end, float* windows,
                 const simd::Epilogue& epilogue, float* y) const;

  std::shared_ptr<const FilterSurvey> survey_;
  std::vector<float> scales_;
  int64_t inputs_;
  int64_t outputs_;
  int workers_;
  // Offsets into scratch memory.
  size_t suspects_;
  size_t windows_;
};

}  // namespace caffe2_lite
