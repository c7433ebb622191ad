#include "operators/quantized/byte_windows.h"

#include <algorithm>

#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {
namespace {

// The elements that pay for another thread.
constexpr int64_t kGrain = 64 * 1024;

// The offsets of all the points of a grid, in row-major order.
std::vector<int64_t> GridOffsets(ShapeView counts, ShapeView steps) {
  std::vector<int64_t> offsets(ByteSize(DType::kInt64, counts) / sizeof(int64_t));
  int64_t size = offsets.empty() ? 0 : 1;
  for (size_t axis = counts.size(); axis-- > 0; size *= counts[axis]) {
    for (int64_t i = size; i < size * counts[axis]; ++i) offsets[i] = offsets[i - size] + steps[axis];
  }
  return offsets;
}

}  // namespace

ByteWindows::ByteWindows(PrepareContext& ctx, const Window& window, int64_t batch, int64_t channels, Format format)
    : format_(format),
      input_(Image{batch, channels, window.Dims(&WindowAxis::input)}.ToShape(Layout::kChannelsLast)),
      padded_(input_),
      margins_(input_.size()),
      rows_(CheckedMul(batch, window.Count(&WindowAxis::output))) {
  for (size_t i = 0; i < window.axes.size(); ++i) {
    const WindowAxis& axis = window.axes[i];
    margins_[i + 1] = axis.pad_begin;
    padded_[i + 1] = axis.pad_begin + std::max(axis.input, axis.Position(axis.output - 1, axis.kernel - 1) + 1);
  }
  const auto bytes = static_cast<int64_t>(ByteSize(DType::kUInt8, padded_)) * format.element_size;
  copies_ = padded_ != input_ || format.is_signed || format.element_size > 1 || format.needs_slack;
  scratch_ = ctx.ReserveScratch<uint8_t>(copies_ ? bytes + simd::ByteRows::kSlack : 0);

  const Shape strides = StridesOf(padded_);
  Shape pixels = {batch};
  Shape pixel_steps = {strides[0] * format.element_size};
  Shape tap_steps;
  for (size_t i = 0; i < window.axes.size(); ++i) {
    // A step that is never taken may be of any size.
    const auto step = [&](int64_t size) {
      return std::min(size, padded_[i + 1]) * strides[i + 1] * format.element_size;
    };
    pixels.push_back(window.axes[i].output);
    pixel_steps.push_back(step(window.axes[i].stride));
    tap_steps.push_back(step(window.axes[i].dilation));
  }
  Shape taps = window.Dims(&WindowAxis::kernel);
  if (format.joins_taps) taps.back() = 1;
  runs_ = GridOffsets(taps, tap_steps);
  if (!window.IsPointwise()) starts_ = GridOffsets(pixels, pixel_steps);
}

ByteWindows::ByteWindows(PrepareContext& ctx, int64_t rows, int64_t cols, Format format)
    : ByteWindows(ctx, {{{.input = rows, .output = rows, .kernel = 1}}}, 1, cols, format) {}

// A line of the copy spans its last spatial axis and the channels.
void ByteWindows::CopyLine(const uint8_t* x, int64_t line, uint8_t padding, uint8_t* to) const {
  const int64_t size = format_.element_size;
  const auto pad = [&](int64_t begin, int64_t end) {
    if (size == 1) return std::fill(to + begin, to + end, padding);
    std::fill(reinterpret_cast<uint16_t*>(to) + begin, reinterpret_cast<uint16_t*>(to) + end, padding);
  };
  const size_t last = input_.size() - 2;
  const int64_t length = input_[last] * input_.back();
  const int64_t padded_length = padded_[last] * input_.back();
  int64_t stride = length;
  for (size_t axis = last; axis-- > 0; line /= padded_[axis], stride *= input_[axis]) {
    const int64_t position = line % padded_[axis] - margins_[axis];
    if (position < 0 || position >= input_[axis]) return pad(0, padded_length);
    x += position * stride;
  }
  const int64_t margin = margins_[last] * input_.back();
  pad(0, margin);
  simd::CopyUnsigned(x, format_.is_signed, length, size, to + margin * size);
  pad(margin + length, padded_length);
}

simd::ByteRows ByteWindows::Read(const RunContext& run, const uint8_t* x, uint8_t padding) const {
  auto* const copy = run.Scratch<uint8_t>(scratch_);
  const int64_t size = format_.element_size;
  if (padded_ != input_) {
    const int64_t length = padded_.end()[-2] * padded_.back();
    ParallelForRanges(run.threads, NumElements(padded_) / length, CeilDiv(kGrain, length),
                      [&](int64_t begin, int64_t end) {
                        for (int64_t line = begin; line < end; ++line)
                          CopyLine(x, line, padding, copy + line * length * size);
                      });
  } else if (copies_) {
    ParallelForRanges(run.threads, NumElements(input_), kGrain, [&](int64_t begin, int64_t end) {
      simd::CopyUnsigned(x + begin, format_.is_signed, end - begin, size, copy + begin * size);
    });
  }
  return {copies_ ? copy : x, rows_, input_.back() * size, starts_.empty() ? nullptr : starts_.data(), runs_};
}

}  // namespace caffe2_lite
