#include "operators/cpu/tuned/winograd_lines.h"

#include <algorithm>
#include <tuple>

#include "operators/cpu/simd/line_winograd.h"

namespace caffe2_lite {
namespace {

using simd::line_winograd::kMaxTaps;
using simd::line_winograd::kOutputs;

// In multiply-adds of one precision. They are fitted to layers of 16 to 1,024 channels on a Zen 3.
struct Costs {
  double min_rows;  // With fewer a product waits for its weights.
  // For each point and channel.
  double input;
  double output;
  double rounding;  // Of each element of a window, in the direct product.
};
constexpr Costs kFloatCosts = {.min_rows = 32, .input = 10, .output = 8, .rounding = 0};
constexpr Costs kInt16Costs = {.min_rows = 12, .input = 30, .output = 16, .rounding = 14};

// Compares both ways' times, in multiply-adds for each pair of channels. The batch plays no part, so an image's result
// does not depend on how many come with it.
bool Pays(const WinogradLines& tiles, const ConvShape& shape, const Costs& costs) {
  constexpr int64_t kMinChannels = 16;
  // A smaller gain does not pay for the memory of the transformed weights.
  constexpr double kMostShare = 0.85;
  if (std::min(shape.input.channels, shape.output.channels) < kMinChannels) return false;

  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double pixels = real(tiles.section.Count(&WindowAxis::output));
  const double taps = real(tiles.section.Count(&WindowAxis::kernel));
  const double lines = real(tiles.lines / shape.input.batch);
  const double rows = lines * real(tiles.per_line) * pixels;
  double transformed = lines * real(tiles.per_line + tiles.halo) * real(tiles.parts.phases());
  for (const WindowAxis& axis : tiles.section.axes) transformed *= real(axis.pad_begin + axis.input + axis.pad_end);
  const double transforms = tiles.parts.points() * (transformed * costs.input / real(shape.output.channels) +
                                                    rows * costs.output / real(shape.input.channels));
  const double direct = std::max(lines * real(tiles.axis.output) * pixels, costs.min_rows) * real(tiles.axis.kernel) *
                        taps * (1 + costs.rounding / real(shape.output.channels));
  return std::max(rows, costs.min_rows) * real(tiles.parts.Products()) * taps + transforms < kMostShare * direct;
}

}  // namespace

LineParts::LineParts(const WindowAxis& axis) : phases_(axis.stride) {
  const int64_t longest = CeilDiv(axis.kernel, phases_);
  const int most = static_cast<int>(longest <= kMaxTaps ? longest : longest % kOutputs == 1 ? kMaxTaps : kOutputs);
  points_ = kOutputs + most - 1;
  for (int64_t phase = 0; phase < phases_; ++phase) {
    for (int64_t shift = 0, left = CeilDiv(axis.kernel - phase, phases_); left > 0; ++shift) {
      parts_.push_back({phase, shift, left <= most ? static_cast<int>(left) : kOutputs});
      left -= parts_.back().taps;
      most_shift_ = std::max(most_shift_, shift);
    }
  }
  const auto is_full = [&](const Part& part) { return part.taps == most; };
  std::ranges::sort(parts_, {}, [&](const Part& part) { return std::tuple(!is_full(part), part.phase, part.shift); });
  full_ = std::ranges::count_if(parts_, is_full);
}

int64_t LineParts::Tap(const Part& part, int tap) const { return (part.shift * kOutputs + tap) * phases_ + part.phase; }

std::optional<WinogradLines> WinogradLines::For(const ConvShape& shape, Precision precision) {
  const std::vector<WindowAxis>& axes = shape.window.axes;
  int64_t lines = shape.input.batch;
  auto axis = axes.begin();
  for (; axis != axes.end() && Window{{*axis}}.IsPointwise(); ++axis) lines *= axis->input;
  if (shape.groups != 1 || axis == axes.end() || axis->kernel <= axis->stride) return {};
  if ((axis->stride > 1 && axis->dilation > 1) || axis->dilation >= axis->output) return {};

  const int64_t band = kOutputs * axis->dilation;
  const int64_t per_line = axis->output / band * axis->dilation + std::min(axis->output % band, axis->dilation);
  const LineParts parts(*axis);
  const WinogradLines tiles = {lines, *axis,    {{axis + 1, axes.end()}},
                               parts, per_line, parts.most_shift() * axis->dilation};
  // Whatever gains in float32 gains more in int16.
  const bool pays =
      Pays(tiles, shape, kFloatCosts) || (precision == Precision::kFast && Pays(tiles, shape, kInt16Costs));
  return pays ? std::optional(tiles) : std::nullopt;
}

int64_t WinogradLines::FirstOutput(int64_t tile) const {
  return axis.dilation == 1 ? tile * kOutputs : tile * kOutputs - tile % axis.dilation * (kOutputs - 1);
}

}  // namespace caffe2_lite
