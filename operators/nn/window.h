// The sliding window of convolution and pooling, in any number of spatial dimensions.
#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

class WorkMeter;

// Tap t of output position o reads input position `o * stride - pad_begin + t * dilation`.
struct WindowAxis {
  int64_t input;
  int64_t output;
  int64_t kernel;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  struct Range {
    int64_t begin;
    int64_t end;

    int64_t size() const { return end - begin; }
    bool operator==(const Range&) const = default;
  };

  int64_t Position(int64_t out, int64_t tap) const { return out * stride - pad_begin + tap * dilation; }
  // The taps of one output that fall inside the input, and those that fall inside it or its padding.
  Range TapsInside(int64_t out) const;
  int64_t PaddedTaps(int64_t out) const;
  // The outputs for which one tap falls inside the input.
  Range OutputsInside(int64_t tap) const;
};

struct Window {
  // One field of every axis, and their product.
  Shape Dims(int64_t WindowAxis::* field) const;
  int64_t Count(int64_t WindowAxis::* field) const;

  // Every output reads just the input at its own position.
  bool IsPointwise() const;
  // Some tap of some output falls outside the input.
  bool ReadsPadding() const;

  // Consecutive outputs along the last axis, and the inputs that one tap of theirs reads, which lie that axis's stride
  // apart. All three positions are row-major.
  struct Run {
    int64_t tap;
    int64_t output;
    int64_t input;
    int64_t count;
  };
  // Visits every pair of a tap and an output that falls inside the input, in order of tap.
  void ForEachRun(FunctionRef<void(const Run&)> visit) const;
  // The same for some of the outputs, a line of them at a time. A run's `output` counts from the first of those.
  void ForEachRun(WindowAxis::Range outputs, FunctionRef<void(const Run&)> visit) const;

  // Visits the row-major input positions that one output reads, in order, as `visit(first, count)`: `count` positions
  // that lie the last axis's dilation apart.
  void ForEachInput(int64_t output, WorkMeter& meter, FunctionRef<void(int64_t first, int64_t count)> visit) const;

  std::vector<WindowAxis> axes;
};

// ONNX's kernel_shape, strides, dilations, pads and auto_pad.
class WindowArgs {
 public:
  explicit WindowArgs(const Args& args);

  // Empty if it was not given.
  const Shape& kernel_shape() const { return kernel_shape_; }

  // Whether a stride other than 1 or a pad other than 0 was given.
  bool strides_or_pads() const;
  int64_t last_stride() const { return strides_.empty() ? 1 : strides_.back(); }

  // With `ceil_mode` a last window may overhang the padding, as long as it begins before the padding at the end.
  Window Slide(ShapeView input, ShapeView kernel, bool ceil_mode = false) const;
  // A pool's window may also exceed the padded input, as in ONNX Runtime: there is then one if it exceeds it by less
  // than a stride, and none if by less than two.
  Window SlidePool(ShapeView input, bool ceil_mode) const;

  // The window of the convolution whose transpose this is: its outputs are the positions of `input`. Either list may
  // be empty.
  Window Unslide(ShapeView input, ShapeView kernel, ShapeView output_padding, ShapeView output_shape) const;

 private:
  enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

  // The axes with the given kernel, strides, dilations and pads, and no sizes.
  Window Start(size_t rank, ShapeView kernel) const;
  Window Slide(ShapeView input, ShapeView kernel, bool ceil_mode, bool may_exceed) const;
  bool pads_to_same() const { return auto_pad_ == AutoPad::kSameUpper || auto_pad_ == AutoPad::kSameLower; }
  void SplitPadding(int64_t total, WindowAxis& axis) const;

  Shape kernel_shape_;
  Shape strides_;
  Shape dilations_;
  Shape pads_;
  AutoPad auto_pad_;
};

// Where a tensor [N, C, spatial...] has its channels.
enum class Layout : uint8_t { kChannelsFirst, kChannelsLast };

struct Image {
  // Throws unless there is at least one spatial axis.
  static Image Of(ShapeView shape, Layout layout);

  Shape ToShape(Layout layout) const;

  int64_t batch;
  int64_t channels;
  Shape spatial;
};

}  // namespace caffe2_lite
