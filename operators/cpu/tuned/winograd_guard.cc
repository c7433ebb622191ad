#include "operators/cpu/tuned/winograd_guard.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/tuned/direct_outputs.h"

namespace caffe2_lite {
namespace {

using simd::winograd::kInputSide;
using simd::winograd::kKernelSide;
using simd::winograd::kOutputSide;
using simd::winograd::kTaps;
using simd::winograd::OutputSet;

// The tiles that one task mends.
constexpr int64_t kMendedTiles = 32;

}  // namespace

bool WinogradGuard::Covers(const FilterSurvey& survey) { return survey.LeastChannelScales() == survey.ChannelScales(); }

WinogradGuard::WinogradGuard(PrepareContext& ctx, const ConvShape& shape, std::shared_ptr<const FilterSurvey> survey)
    : survey_(std::move(survey)),
      scales_(survey_->ChannelScales()),
      inputs_(shape.input.channels),
      outputs_(shape.output.channels) {
  const int64_t tiles = WinogradTiles(shape).size();
  suspects_ = ctx.ReserveScratch<OutputSet>(tiles);
  workers_ = static_cast<int>(std::min<int64_t>(ctx.threads(), CeilDiv(tiles, kMendedTiles)));
  windows_ = ctx.ReserveScratch<float>(workers_ * DirectOutputs::ScratchFor(survey_->shape()));
}

OutputSet WinogradGuard::Judge(const WinogradTiles::Tile& tile) const {
  return simd::winograd::FindFaint(tile.pixels, scales_, tile.rows, tile.cols);
}

void WinogradGuard::Mend(const RunContext& run, const WinogradTiles& tiles, const simd::Epilogue& epilogue,
                         float* y) const {
  if (std::all_of(SuspectsIn(run), SuspectsIn(run) + tiles.size(), std::logical_not())) return;
  ParallelFor(workers_, CeilDiv(tiles.size(), kMendedTiles), [&](int64_t task, int worker) {
    MendTiles(run, tiles, task * kMendedTiles, std::min(tiles.size(), (task + 1) * kMendedTiles),
              run.Scratch<float>(windows_) + worker * DirectOutputs::ScratchFor(survey_->shape()), epilogue, y);
  });
}

void WinogradGuard::MendTiles(const RunContext& run, const WinogradTiles& tiles, int64_t begin, int64_t end,
                              float* windows, const simd::Epilogue& epilogue, float* y) const {
  DirectOutputs direct(*survey_, windows, epilogue, y);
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
                    direct.window() + tap * inputs_);
      }
      direct.Add(place);
    }
  }
  direct.Flush();
}

}  // namespace caffe2_lite
