// How large a layer's results can be, if its input has been normalised.
#pragma once

#include <optional>

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

class LayerBound {
 public:
  // For a fully connected layer with the inputs X, W and B, whose rows have `depth` elements. There is none unless X
  // comes from a layer or RMS normalisation of such rows, and all the parameters are constant.
  static std::optional<LayerBound> Of(const Node& layer, int64_t depth, bool transposed);

  // No element of X * W + B exceeds it in magnitude, but for rounding or a NaN. It reads all the weights.
  float Compute() const;

 private:
  LayerBound(const Node& layer, const Node& norm, int64_t depth, bool transposed)
      : layer_(&layer), norm_(&norm), depth_(depth), transposed_(transposed) {}

  const Node* layer_;
  const Node* norm_;
  int64_t depth_;
  bool transposed_;
};

}  // namespace caffe2_lite
