#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "operators/cpu/simd/pool.h"
#include "operators/nn/window.h"

namespace caffe2_lite {

// For each line of one image's output, the rows of its windows that are not padding.
using WindowLines = std::vector<std::vector<simd::WindowRow>>;
WindowLines LinesOf(const Window& window);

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
  // Along the last axis.
  struct Span {
    int64_t first;
    int64_t count;
    WindowAxis::Range taps;
    int64_t padded_taps;
  };

  WindowAxis axis_;  // The last.
  int64_t batch_;
  int64_t channels_;
  int64_t image_size_;
  WindowLines lines_;
  int64_t grain_;
  std::vector<Span> spans_;
};

}  // namespace caffe2_lite
