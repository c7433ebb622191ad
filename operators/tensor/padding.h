// Where Pad finds each element of its output.
#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// A negative pad crops. The other side is then padded from what is left.
class Padding {
 public:
  enum class Mode : uint8_t { kConstant, kReflect, kEdge, kWrap };

  static Mode ReadMode(const Args& args);

  // Checks the inputs X, pads, constant_value? and axes?.
  Padding(const PrepareContext& ctx, Mode mode);

  const Shape& shape() const { return shape_; }
  // For each axis, whether either of its pads is not 0.
  const std::vector<bool>& padded() const { return padded_; }
  bool has_value() const { return has_value_; }

  // The position along a padded axis of the input, or Remap::kOutside.
  int64_t Source(int axis, int64_t position) const;

 private:
  // Along one axis, `kept` input elements from `first` on land at `start` in the output.
  struct Layout {
    int64_t first;
    int64_t kept;
    int64_t start;
  };

  Layout LayOut(int axis, int64_t length, int64_t before, int64_t after) const;

  Mode mode_;
  bool has_value_;
  Shape shape_;
  std::vector<bool> padded_;
  std::vector<Layout> layouts_;
};

}  // namespace caffe2_lite
