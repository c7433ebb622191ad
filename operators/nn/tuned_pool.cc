#include "operators/nn/tuned_pool.h"

#include <algorithm>
#include <vector>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/folds.h"
#include "operators/common/work_meter.h"
#include "operators/cpu/simd/separable_pool.h"

namespace caffe2_lite {
namespace {

// The buffer of a band stays in the first-level cache.
constexpr int64_t kBufferFloats = 2048;
// The floats that a task should read to pay for another thread, and the most that it may, as it cannot be interrupted.
constexpr int64_t kTaskReads = 128 * 1024;
constexpr int64_t kMaxTaskReads = 32 * kTaskReads;

constexpr WindowAxis kUnitAxis = {.input = 1, .output = 1, .kernel = 1};

int64_t ExtentOf(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

bool IsIdle(const WindowAxis& axis) {
  return axis.kernel == 1 && axis.pad_begin == 0 && axis.output == axis.input && (axis.stride == 1 || axis.input == 1);
}

class SeparablePool {
 public:
  // `across` has the axes before the last, and `along` is the last.
  SeparablePool(PrepareContext& ctx, const PoolArgs& args, const Window& across, const WindowAxis& along,
                int64_t images, int64_t channels)
      : is_max_(args.is_max()),
        along_(along),
        channels_(channels),
        image_lines_(across.Count(&WindowAxis::output)),
        lines_(images * image_lines_),
        image_size_(across.Count(&WindowAxis::input) * along.input * channels) {
    ListRows(across);
    if (!is_max_) ListDivisors(args, across);

    // A long line is cut into stretches, which are several windows long so that little is read twice.
    const int64_t longest = std::max(2 * kBufferFloats / channels, 4 * ExtentOf(along)) / along.stride;
    const int64_t most = std::max<int64_t>(std::min(longest, kMaxTaskReads / channels / along.kernel), 1);
    stretch_ = CeilDiv(along.output, CeilDiv(along.output, most));
    const int64_t floats = ((stretch_ - 1) * along.stride + ExtentOf(along)) * channels;
    pitch_ = RoundUp(floats + simd::PoolBand::kSlack, 16);
    const int64_t reads = CeilDiv(std::ssize(rows_), image_lines_) * pitch_ + stretch_ * channels * along.kernel;
    task_lines_ = CeilDiv(lines_, std::max<int64_t>(lines_ / CeilDiv(kTaskReads, reads), 1));
    buffer_lines_ = std::clamp<int64_t>(kBufferFloats / pitch_, 1, task_lines_);
    tasks_ = CeilDiv(lines_, task_lines_) * CeilDiv(along.output, stretch_);
    workers_ = static_cast<int>(std::min<int64_t>(tasks_, ctx.threads()));
    if (static_cast<double>(reads) * static_cast<double>(task_lines_ * tasks_) < kTaskReads) workers_ = 1;
    scratch_ = ctx.ReserveScratch<float>(workers_ * buffer_lines_ * pitch_);
  }

  void operator()(const RunContext& run) const {
    const int64_t stretches = CeilDiv(along_.output, stretch_);
    ParallelFor(workers_, tasks_, [&](int64_t task, int worker) {
      const int64_t line = task / stretches * task_lines_;
      const int64_t first = task % stretches * stretch_;
      const int64_t count = std::min(stretch_, along_.output - first);
      const int64_t start = along_.Position(first, 0);
      const int64_t begin = std::clamp<int64_t>(start, 0, along_.input);
      const int64_t end = std::clamp(along_.Position(first + count - 1, along_.kernel - 1) + 1, begin, along_.input);
      simd::PoolSeparably({.is_max = is_max_,
                           .first_line = line,
                           .lines = std::min(task_lines_, lines_ - line),
                           .image_lines = image_lines_,
                           .row_starts = row_starts_.data(),
                           .rows = rows_.data(),
                           .x = run.In<float>(0) + begin * channels_,
                           .image_size = image_size_,
                           .buffer = run.Scratch<float>(scratch_) + worker * buffer_lines_ * pitch_,
                           .buffer_lines = buffer_lines_,
                           .pitch = pitch_,
                           .before = begin < end ? (begin - start) * channels_ : 0,
                           .inside = (end - begin) * channels_,
                           .taps = along_.kernel,
                           .tap_step = along_.dilation * channels_,
                           .stride = along_.stride,
                           .count = count * channels_,
                           .line_divisors = line_divisors_.data(),
                           .divisors = is_max_ ? nullptr : divisors_.data() + first * channels_,
                           .y = run.Out<float>(0) + (line * along_.output + first) * channels_,
                           .y_stride = along_.output * channels_});
    });
  }

 private:
  void ListRows(const Window& across) {
    WorkMeter meter;
    const int64_t step = across.axes.back().dilation;
    for (int64_t line = 0; line < image_lines_; ++line) {
      across.ForEachInput(line, meter, [&](int64_t first, int64_t count) {
        for (int64_t i = 0; i < count; ++i) rows_.push_back((first + i * step) * along_.input * channels_);
      });
      row_starts_.push_back(std::ssize(rows_));
    }
  }

  void ListDivisors(const PoolArgs& args, const Window& across) {
    WorkMeter meter;
    for (int64_t line = 0; line < image_lines_; ++line, meter.Add())
      line_divisors_.push_back(static_cast<float>(args.Divisor(across, line)));
    const Window along = {{along_}};
    for (int64_t out = 0; out < along_.output; ++out, meter.Add())
      divisors_.insert(divisors_.end(), channels_, static_cast<float>(args.Divisor(along, out)));
    divisors_.insert(divisors_.end(), simd::PoolBand::kSlack, 1);
  }

  bool is_max_;
  WindowAxis along_;
  int64_t channels_;
  int64_t image_lines_;
  int64_t lines_;
  int64_t image_size_;
  std::vector<int64_t> row_starts_ = {0};
  std::vector<int64_t> rows_;
  std::vector<float> line_divisors_;
  std::vector<float> divisors_;
  int64_t stretch_;  // In outputs along the last axis.
  int64_t pitch_;
  int64_t task_lines_;
  int64_t buffer_lines_;
  int64_t tasks_;
  int workers_;
  size_t scratch_;
};

}  // namespace

Kernel PrepareWholePool(PrepareContext& ctx, const PoolArgs& args, const Window& window, Layout layout) {
  std::vector<bool> reduced(window.axes.size() + 2);
  for (size_t i = layout == Layout::kChannelsFirst ? 2 : 1; const WindowAxis& axis : window.axes) {
    if (!IsIdle(axis) && (axis.output != 1 || axis.kernel != axis.input || axis.pad_begin != 0 || axis.dilation != 1))
      return {};
    reduced[i++] = !IsIdle(axis);
  }
  const auto reducer = args.is_max() ? ReducerFor<FloatTypes, Largest, kTotal> : ReducerFor<FloatTypes, Sum, kMean>;
  return AxesReduction(ctx, reduced, reducer(ctx));
}

Kernel PrepareSeparablePool(PrepareContext& ctx, const PoolArgs& args, const Window& window, int64_t images,
                            int64_t channels) {
  const TensorInfo& x = ctx.Input(0);
  if (x.dtype != DType::kFloat32 || x.size() == 0) return {};
  // Axes of size 1 are dropped from the end, so that the lines are long.
  Window across = window;
  while (across.axes.size() > 1 && across.axes.back().input == 1 && IsIdle(across.axes.back())) across.axes.pop_back();
  const WindowAxis along = across.axes.back();
  across.axes.pop_back();
  if (across.axes.empty()) across.axes = {kUnitAxis};

  // The buffer and the list of rows must not be far larger than the input, as they would be for a window that is.
  constexpr int64_t kSmall = 1 << 16;
  double rows = 1;
  for (const WindowAxis& axis : across.axes)
    rows *= static_cast<double>(axis.output) * static_cast<double>(std::min(axis.kernel, axis.input));
  if (ExtentOf(along) > 2 * along.input + 64 || rows > static_cast<double>(x.size() + kSmall)) return {};
  return SeparablePool(ctx, args, across, along, images, channels);
}

}  // namespace caffe2_lite
