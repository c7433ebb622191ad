#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "operators/nn/window.h"
#include "operators/simd/channelwise.h"

namespace caffe2_lite {

// Cuts the output of a window over channels-last images into spans of pixels whose windows meet the padding alike. So a
// kernel needs neither a padded copy nor a test for the edge.
class SpanWalker {
 public:
  // The output must not be empty.
  SpanWalker(const Window& window, int64_t batch, int64_t channels);

  // Calls `visit(span, pixel)` for each span, where `pixel` is the position of its first output in its image.
  void operator()(const float* x, float* y, int threads,
                  FunctionRef<void(const simd::PixelSpan&, int64_t)> visit) const;

 private:
  using Rows = std::vector<simd::PixelSpan::Row>;

  // Along the last axis.
  struct Span {
    int64_t first;
    int64_t count;
    WindowAxis::Range taps;
    int64_t padded_taps;
  };

  static std::vector<Rows> AddAxis(const std::vector<Rows>& lines, const WindowAxis& axis);

  WindowAxis axis_;  // The last.
  int64_t batch_;
  int64_t channels_;
  int64_t image_size_;
  int64_t grain_;
  std::vector<Rows> lines_ = {
      {{0, 0}}};  // For each line of output pixels, its windows' rows that are inside the input.
  std::vector<Span> spans_;
};

}  // namespace caffe2_lite
