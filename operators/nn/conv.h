// The arguments and the shape rule that the plain and the channels-last convolutions share.
#pragma once

#include <cstdint>

#include "caffe2_lite/operator/operator.h"
#include "operators/nn/window.h"

namespace caffe2_lite {

struct ConvShape {
  Image input;
  Image output;
  int64_t groups;
  // For a transposed convolution it slides over the output.
  Window window;

  int64_t group_inputs() const { return input.channels / groups; }
  int64_t group_outputs() const { return output.channels / groups; }
};

class SizeContext;
struct CostContext;

class ConvArgs {
 public:
  ConvArgs(const Args& args, bool transposed);

  const WindowArgs& window() const { return window_; }
  int64_t groups() const { return groups_; }
  bool is_transposed() const { return transposed_; }

  // The size rule and the cost of a convolution of input 0 with the weights in input `w`.
  void Sizes(SizeContext& ctx, int w, Layout layout) const;
  double Cost(const CostContext& ctx, int w) const;

  // Checks the inputs X, W and B. Whatever X's layout, W is [M, C / group, kernel...], or [C, M / group, kernel...] for
  // a transposed convolution.
  ConvShape Resolve(const PrepareContext& ctx, Layout layout) const;
  // The same from the shapes alone.
  ConvShape Resolve(ShapeView x_shape, ShapeView w, Layout layout) const;

 private:
  WindowArgs window_;
  int64_t groups_;
  bool transposed_;
  Shape output_padding_;
  Shape output_shape_;
};

}  // namespace caffe2_lite
