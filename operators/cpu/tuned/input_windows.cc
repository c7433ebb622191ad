#include "operators/cpu/tuned/input_windows.h"

namespace caffe2_lite {

InputWindows::InputWindows(PrepareContext& ctx, const ConvShape& shape)
    : images_(shape.input.batch, shape.window.axes, shape.input.channels),
      channels_(shape.input.channels),
      scratch_(ctx.ReserveScratch<float>(images_.has_padding() ? images_.pixels() * channels_ : 0)),
      starts_(shape.window.IsPointwise() ? std::vector<int64_t>() : images_.Starts(channels_)),
      runs_(images_.Runs(channels_, /*joined=*/shape.groups == 1)) {}

int64_t InputWindows::RunsOf(const ConvShape& shape) {
  const WindowAxis& last = shape.window.axes.back();
  return shape.window.Count(&WindowAxis::kernel) / (shape.groups == 1 && last.dilation == 1 ? last.kernel : 1);
}

const float* InputWindows::Padded(const RunContext& run) const {
  if (!images_.has_padding()) return run.In<float>(0);
  images_.Pad(run.In<float>(0), run.Scratch<float>(scratch_), run.threads);
  return run.Scratch<float>(scratch_);
}

simd::LeftMatrix InputWindows::Rows(const float* x, int64_t first, int64_t count) const {
  if (starts_.empty()) return {x + first * channels_, count, channels_, nullptr, runs_};
  return {x, count, 0, starts_.data() + first, runs_};
}

}  // namespace caffe2_lite
