// Pooling in two passes: across the lines of a window, into a buffer, and then along the buffer. So a window of h x w
// takes h + w steps, and channels may be first.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

// A stretch of each of some consecutive lines of the output. A line spans the last spatial axis, and the channels if
// they are last. Sizes and steps are in floats.
struct PoolBand {
  // What a line of the buffer needs beyond the last tap, since whole vectors are read and written.
  static constexpr int64_t kSlack = 32;

  bool is_max;  // A NaN wins. Otherwise it is a mean.

  // Line i of an image's output has the lines of input at rows[row_starts[i]] and up to rows[row_starts[i + 1]].
  int64_t first_line;  // Counted through all the images.
  int64_t lines;
  int64_t image_lines;
  const int64_t* row_starts;
  const int64_t* rows;
  const float* x;  // The first float of the stretch that is not padding, in the first line of the first image.
  int64_t image_size;

  // Each line of the buffer has `inside` floats of input after `before` of padding.
  float* buffer;
  int64_t buffer_lines;
  int64_t pitch;
  int64_t before;
  int64_t inside;

  // Output j folds the buffer's floats at j * stride + tap * tap_step.
  int64_t taps;
  int64_t tap_step;
  int64_t stride;
  int64_t count;
  // A mean is divided by the product of these. Those of the outputs can be read up to a whole vector.
  const float* line_divisors;
  const float* divisors;
  float* y;  // The first line's stretch.
  int64_t y_stride;
};

void PoolSeparably(const PoolBand& band);

}  // namespace caffe2_lite::simd
