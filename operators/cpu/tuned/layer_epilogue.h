#pragma once

#include <functional>

#include "caffe2_lite/operator/operator.h"
#include "caffe2_lite/operator/schema.h"
#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite {

// What follows the product in a fused operator with the inputs X, W, B? and Z?: Y = activation(product + B + Z).
class LayerEpilogue {
 public:
  static constexpr int kBias = 2;
  static constexpr int kResidual = 3;

  // Computes the product, with an epilogue, into `y`.
  using Product = std::function<void(const RunContext& run, const simd::Epilogue& epilogue, float* y)>;

  explicit LayerEpilogue(const Args& args);

  const Activation& activation() const { return activation_; }

  static bool HasActivation(const Args& args);
  static Args WithActivation(Args args, const Activation& activation);

  // The size rule of a layer, given one that sets the shape of its product.
  static SizeRule Sizes(SizeRule product);

  // Sets the output, given the shape of the product. Z may be of any shape that broadcasts with it.
  Kernel Prepare(PrepareContext& ctx, const Shape& shape, Product product) const;

 private:
  Activation activation_;
};

// The constant input W of a fused operator, once X is seen to be float32. It is for packing: the kernel is not given
// it.
const Tensor& ConstantWeights(PrepareContext& ctx, int index = 1);

}  // namespace caffe2_lite
