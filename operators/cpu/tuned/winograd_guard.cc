#include "operators/cpu/tuned/winograd_guard.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {
namespace {

using simd::winograd::kInputSide;
using simd::winograd::kKernelSide;
using simd::winograd::kOutputSide;
using simd::winograd::kTaps;
using simd::winograd::OutputSet;

// The tiles that one task mends, and the windows that it multiplies together.
constexpr int64_t kMendedTiles = 32;
constexpr int64_t kMendedWindows = 48;

// The weights of one output of a block.
class Kernels {
 public:
  Kernels(const OutputBlock& block, int64_t output, int64_t inputs)
      : data_(block.data + output), stride_(block.count), inputs_(inputs) {}

  // Whether they are whole numbers, or are within 12 bits of fixed point, as a box, Sobel or binomial filter is.
  // Trained ones are neither, even in bfloat16, and show it within a few elements.
  bool GiveExactSums() const {
    constexpr float kSteps = 4096;
    float largest = 0;
    float grain = std::numeric_limits<float>::max();
    for (int64_t i = 0; i < inputs_ * kTaps; ++i) {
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
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      int64_t input = 0;
      while (input < inputs_ && data_[(input * kTaps + tap) * stride_] == 0) ++input;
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
};

}  // namespace

KernelSurvey::KernelSurvey(const Tensor& w) : w_(w), magnitudes_(w.shape()[1]), least_shares_(w.shape()[1], 1) {}

void KernelSurvey::Add(const OutputBlock& block) {
  // The transformed kernels must stay finite too.
  constexpr float kLargest = 1e30F;
  const int64_t inputs = std::ssize(magnitudes_);
  const int64_t length = kTaps * block.count;
  std::vector<float> magnitudes(inputs);
  std::vector<float> sizes(inputs * block.count);  // [input, output]
  std::vector<float> totals(block.count);
  bool suits = true;
  for (int64_t input = 0; input < inputs; ++input) {
    float* const row = sizes.data() + input * block.count;
    magnitudes[input] =
        simd::winograd::SumMagnitudes(block.data + input * length, block.count, row) / static_cast<float>(length);
    suits &= magnitudes[input] < kLargest;
    std::transform(totals.begin(), totals.end(), row, totals.begin(), std::plus());
  }
  std::vector<float> shares(inputs, 1);
  for (int64_t output = 0; output < block.count && suits; ++output) {
    if (totals[output] == 0) continue;
    const Kernels kernels(block, output, inputs);
    suits = !kernels.GiveExactSums() && !kernels.LeaveOutATap();
    for (int64_t input = 0; input < inputs; ++input)
      shares[input] = std::min(shares[input], sizes[input * block.count + output] / totals[output]);
  }
  const std::scoped_lock lock(mutex_);
  each_suits_ &= suits;
  std::ranges::transform(magnitudes_, magnitudes, magnitudes_.begin(), std::ranges::max);
  std::ranges::transform(least_shares_, shares, least_shares_.begin(), std::ranges::min);
}

// A tile is judged once for all outputs. A loud channel in it would hide an outlier from an output that ignores that
// channel. A trained output gives each channel at least a twentieth of its common share, as a rule.
bool KernelSurvey::SuitsWinograd() const {
  constexpr float kLeastPart = 1.F / 64;
  const float total = std::accumulate(magnitudes_.begin(), magnitudes_.end(), 0.F);
  return each_suits_ && std::ranges::equal(least_shares_, magnitudes_, [&](float share, float magnitude) {
           return share * total >= kLeastPart * magnitude;
         });
}

std::vector<float> KernelSurvey::ChannelScales() const {
  std::vector<float> scales = magnitudes_;
  const float largest = std::ranges::max(scales);
  for (float& scale : scales) scale = largest > 0 ? scale / largest : 1;
  return scales;
}

simd::PackedMatrix KernelSurvey::Direct() const {
  const std::scoped_lock lock(mutex_);
  if (!direct_)
    direct_ = PackGemmWeights(w_, {w_.shape()[0], w_.shape()[1], kTaps}, WeightOrder::kOutputsFirst, /*threads=*/1);
  return (*direct_)[0];
}

WinogradGuard::WinogradGuard(PrepareContext& ctx, const ConvShape& shape, std::shared_ptr<const KernelSurvey> survey)
    : survey_(std::move(survey)),
      scales_(survey_->ChannelScales()),
      inputs_(shape.input.channels),
      outputs_(shape.output.channels) {
  const int64_t tiles = WinogradTiles(shape).size();
  suspects_ = ctx.ReserveScratch<OutputSet>(tiles);
  workers_ = static_cast<int>(std::min<int64_t>(ctx.threads(), CeilDiv(tiles, kMendedTiles)));
  windows_ = ctx.ReserveScratch<float>(workers_ * kMendedWindows * kTaps * inputs_);
}

void WinogradGuard::Inspect(const RunContext& run, const WinogradTiles::Tile& tile) const {
  SuspectsIn(run)[tile.number] = simd::winograd::FindFaint(tile.pixels, scales_, tile.rows, tile.cols);
}

void WinogradGuard::Mend(const RunContext& run, const WinogradTiles& tiles, const simd::Epilogue& epilogue,
                         float* y) const {
  if (std::all_of(SuspectsIn(run), SuspectsIn(run) + tiles.size(), std::logical_not())) return;
  ParallelFor(workers_, CeilDiv(tiles.size(), kMendedTiles), [&](int64_t task, int worker) {
    MendTiles(run, tiles, task * kMendedTiles, std::min(tiles.size(), (task + 1) * kMendedTiles),
              run.Scratch<float>(windows_) + worker * kMendedWindows * kTaps * inputs_, epilogue, y);
  });
}

void WinogradGuard::MendTiles(const RunContext& run, const WinogradTiles& tiles, int64_t begin, int64_t end,
                              float* windows, const simd::Epilogue& epilogue, float* y) const {
  const int64_t depth = kTaps * inputs_;
  // Rows that lie apart can only be clipped in the product.
  const bool only_clips = epilogue.activation.only_clips();
  const simd::Epilogue in_product = {epilogue.bias, epilogue.residual, only_clips ? epilogue.activation : Activation()};
  std::array<int64_t, kMendedWindows> places = {};
  int64_t count = 0;
  const auto multiply = [&] {
    if (count == 0) return;
    simd::Multiply({.a = {windows, count, depth},
                    .b = survey_->Direct(),
                    .c = y,
                    .c_stride = outputs_,
                    .epilogue = in_product,
                    .c_offsets = places.data()});
    for (int64_t i = 0; i < count && !only_clips; ++i) {
      simd::Activate(epilogue.activation, y + places[i], y + places[i], outputs_);
    }
    count = 0;
  };
  for (int64_t number = begin; number < end; ++number) {
    const OutputSet suspects = Suspects(run, number);
    if (suspects == 0) continue;
    const WinogradTiles::Tile tile = tiles.At(run.In<float>(0), number);
    const uint64_t lit = simd::winograd::FindNonZero(tile.pixels, inputs_);
    for (OutputSet left = suspects; left != 0; left &= left - 1) {
      const int row = std::countr_zero(left) / kOutputSide;
      const int col = std::countr_zero(left) % kOutputSide;
      const int64_t place = tiles.PlaceOf(number, row, col);
      constexpr uint64_t kWindow = 0b111 | 0b111 << kInputSide | 0b111 << 2 * kInputSide;
      if ((lit >> (row * kInputSide + col) & kWindow) == 0) {
        simd::winograd::FinishZeros(epilogue.At(0, place), y + place, outputs_);
        continue;
      }
      for (int tap = 0; tap < kTaps; ++tap) {
        std::copy_n(tile.pixels[(row + tap / kKernelSide) * kInputSide + col + tap % kKernelSide], inputs_,
                    windows + count * depth + tap * inputs_);
      }
      places[count++] = place;
      if (count == kMendedWindows) multiply();
    }
  }
  multiply();
}

}  // namespace caffe2_lite
