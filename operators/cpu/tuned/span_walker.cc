#include "operators/cpu/tuned/span_walker.h"

#include <algorithm>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {
namespace {

constexpr double kGrainReads = 65536;
// A span cannot be interrupted, so a long line is cut into several.
constexpr double kSpanReads = 64 * kGrainReads;

WindowLines AddAxis(const WindowLines& lines, const WindowAxis& axis) {
  WindowLines result;
  for (const std::vector<simd::WindowRow>& outer : lines) {
    for (int64_t out = 0; out < axis.output; ++out) {
      std::vector<simd::WindowRow>& rows = result.emplace_back();
      const WindowAxis::Range taps = axis.TapsInside(out);
      for (const simd::WindowRow& row : outer) {
        for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
          rows.push_back({row.offset * axis.input + axis.Position(out, tap), row.tap * axis.kernel + tap});
        }
      }
    }
  }
  return result;
}

}  // namespace

WindowLines LinesOf(const Window& window) {
  WindowLines lines = {{{0, 0}}};
  int64_t most_rows = 1;
  for (const WindowAxis& axis : std::span(window.axes).first(window.axes.size() - 1)) {
    most_rows = CheckedMul(most_rows, std::min(axis.kernel, axis.input));
    // With wide padding, this table is far larger than the input and the output.
    ByteSize(DType::kInt64, {{std::ssize(lines), axis.output, CheckedAdd(most_rows, 2), 2}});
    lines = AddAxis(lines, axis);
  }
  const WindowAxis& last = window.axes.back();
  for (std::vector<simd::WindowRow>& rows : lines) {
    for (simd::WindowRow& row : rows) row = {row.offset * last.input, row.tap * last.kernel};
  }
  return lines;
}

SpanWalker::SpanWalker(const Window& window, int64_t batch, int64_t channels)
    : axis_(window.axes.back()),
      batch_(batch),
      channels_(channels),
      image_size_(window.Count(&WindowAxis::input) * channels),
      lines_(LinesOf(window)) {
  const double reads =
      static_cast<double>(window.Count(&WindowAxis::kernel)) * static_cast<double>(axis_.output * channels);
  grain_ = static_cast<int64_t>(kGrainReads / (reads + 1)) + 1;

  const auto longest = static_cast<int64_t>(kSpanReads / (reads + 1) * static_cast<double>(axis_.output)) + 1;
  for (int64_t out = 0; out < axis_.output; ++out) {
    const Span span = {out, 0, axis_.TapsInside(out), axis_.PaddedTaps(out)};
    if (spans_.empty() || spans_.back().count == longest || spans_.back().taps != span.taps ||
        spans_.back().padded_taps != span.padded_taps) {
      spans_.push_back(span);
    }
    ++spans_.back().count;
  }
}

void SpanWalker::operator()(const float* x, float* y, int threads,
                            FunctionRef<void(const simd::PixelSpan&, int64_t)> visit) const {
  const int64_t height = std::ssize(lines_);
  ParallelForRanges(threads, batch_ * height, grain_, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      for (const Span& span : spans_) {
        if (grain_ == 1) CheckInterrupt();
        const int64_t column = span.taps.size() > 0 ? axis_.Position(span.first, span.taps.begin) : 0;
        visit({.x = x + line / height * image_size_ + column * channels_,
               .rows = lines_[line % height],
               .taps_per_row = span.taps.size(),
               .tap_step = axis_.dilation * channels_,
               .pixel_step = axis_.stride * channels_,
               .channels = channels_,
               .count = span.count,
               .y = y + (line * axis_.output + span.first) * channels_},
              line % height * axis_.output + span.first);
      }
    }
  });
}

}  // namespace caffe2_lite
