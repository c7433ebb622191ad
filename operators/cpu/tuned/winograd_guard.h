// Keeps each output of a Winograd convolution a matter of its own window.
//
// Winograd's transforms mix the pixels of a tile, and cancel them again only to within rounding. That would let a NaN
// or a far larger neighbour into an output, and leave noise where a window of zeros should give the bias. So the
// outputs whose windows are much fainter than their tile are computed directly, and some kernels always are.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "caffe2_lite/threads/mutex.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/cpu/tuned/winograd_tiles.h"

namespace caffe2_lite {

// What is learnt of 3x3 kernels while they are packed for Winograd. Thread-safe.
class KernelSurvey {
 public:
  explicit KernelSurvey(const Tensor& w);

  void Add(const OutputBlock& block);

  // Not if a weight is not finite, or if some output's weights would give exact sums, leave out a tap, or all but leave
  // out a channel that others read.
  bool SuitsWinograd() const;
  // For each input channel, in proportion to how much it counts. The largest is 1.
  std::vector<float> ChannelScales() const;

  // The weights as IndirectConv packs them. That is done on first need, since most inputs never have any.
  simd::PackedMatrix Direct() const;

 private:
  Tensor w_;
  mutable Mutex mutex_;
  std::vector<float> magnitudes_;
  std::vector<float> least_shares_;  // Of each channel in the weights of any one output.
  bool each_suits_ = true;
  mutable std::optional<simd::PackedMatrices> direct_;
};

// Kernels in the form that one of the Winograd convolutions wants, unless they do not suit it.
template <class Packed>
struct SurveyedKernels {
  // `pack` shows each block of `w` to the survey.
  SurveyedKernels(const Tensor& w, FunctionRef<Packed(KernelSurvey&)> pack)
      : survey(std::make_shared<KernelSurvey>(w)), packed(pack(*survey)) {
    if (!survey->SuitsWinograd()) packed.reset();
  }

  std::shared_ptr<KernelSurvey> survey;
  std::optional<Packed> packed;
};

// One convolution, prepared for its shapes. Each run inspects every tile, leaves the suspect outputs out of the output
// transform, and then mends them.
class WinogradGuard {
 public:
  WinogradGuard(PrepareContext& ctx, const ConvShape& shape, std::shared_ptr<const KernelSurvey> survey);

  void Inspect(const RunContext& run, const WinogradTiles::Tile& tile) const;
  simd::winograd::OutputSet Suspects(const RunContext& run, int64_t tile) const { return SuspectsIn(run)[tile]; }
  void Mend(const RunContext& run, const WinogradTiles& tiles, const simd::Epilogue& epilogue, float* y) const;

 private:
  simd::winograd::OutputSet* SuspectsIn(const RunContext& run) const {
    return run.Scratch<simd::winograd::OutputSet>(suspects_);
  }
  void MendTiles(const RunContext& run, const WinogradTiles& tiles, int64_t begin, int64_t end, float* windows,
                 const simd::Epilogue& epilogue, float* y) const;

  std::shared_ptr<const KernelSurvey> survey_;
  std::vector<float> scales_;
  int64_t inputs_;
  int64_t outputs_;
  int workers_;
  // Offsets into scratch memory.
  size_t suspects_;
  size_t windows_;
};

}  // namespace caffe2_lite
