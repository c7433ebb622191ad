// How a convolution is cut up for Winograd's F(4, r) along one axis: the first that has a window.
//
// The axes before it count as batch. Those after it form a section, which is one pixel in a 1-D convolution, a row in a
// 2-D one and a plane in a 3-D one. The transforms combine whole sections, and the product at each point is an ordinary
// convolution within a section.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "caffe2_lite/precision.h"
#include "operators/nn/conv.h"

namespace caffe2_lite {

// The taps along that axis, in parts that a tile can hold. With a stride, the taps that lie a stride apart form a
// phase, and each phase has tiles of its own. A long phase has a part for every 4 taps. Since a tile has 4 outputs,
// each part reads the tile after that of the part before, and no tile is transformed twice.
class LineParts {
 public:
  struct Part {
    int64_t phase;
    int64_t shift;  // In tiles.
    int taps;
  };

  explicit LineParts(const WindowAxis& axis);

  int points() const { return points_; }
  int64_t phases() const { return phases_; }
  int64_t most_shift() const { return most_shift_; }
  // Those that reach the point at infinity come first.
  const std::vector<Part>& all() const { return parts_; }
  int64_t CountAt(int point) const { return point + 1 < points_ ? std::ssize(parts_) : full_; }
  // Of all points together.
  int64_t Products() const { return (points_ - 1) * std::ssize(parts_) + full_; }
  // Which of the axis's taps this is.
  int64_t Tap(const Part& part, int tap) const;

 private:
  int64_t phases_;
  int points_;
  int64_t most_shift_ = 0;
  std::vector<Part> parts_;
  int64_t full_;
};

struct WinogradLines {
  // Nothing if Winograd's algorithm does not apply, or would not pay against a direct product of that precision.
  static std::optional<WinogradLines> For(const ConvShape& shape, Precision precision);

  // A tile's outputs lie as far apart as the taps do, so with a dilation of d, d tiles are interleaved.
  int64_t FirstOutput(int64_t tile) const;

  int64_t lines;  // The batch, times the axes before.
  WindowAxis axis;
  Window section;
  LineParts parts;
  int64_t per_line;
  int64_t halo;  // The tiles of input that a line has beyond those.
};

}  // namespace caffe2_lite
