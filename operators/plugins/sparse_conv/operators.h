// Autoware's sparse 3-D convolution, which is two operators. docs/plugins.md defines them.
#pragma once

#include <caffe2_lite/plugin.h>

#include <array>

namespace sparse_conv {

namespace plugin = caffe2_lite::plugin;

using Triple = std::array<int64_t, 3>;  // In x, y, z order.

// Output cell o reads through tap r the input cell o * stride - padding + r * dilation.
struct Geometry {
  int64_t taps() const { return kernel[0] * kernel[1] * kernel[2]; }

  Triple input;
  Triple output;
  Triple kernel;
  Triple stride;
  Triple padding;
  Triple dilation;
  int64_t batch;
};

// Finds the active output cells, and the input row that each reads through each tap.
class GetIndicePairs {
 public:
  static constexpr plugin::Arity kInputs = {1, 1}, kOutputs = {1, 5};

  explicit GetIndicePairs(plugin::Node& node);
  void Run(plugin::Call& call) const;

 private:
  bool is_submanifold_;
  bool sorts_masks_;
  Geometry geometry_;
};

// Gathers, multiplies and sums.
class ImplicitGemm {
 public:
  static constexpr plugin::Arity kInputs = {5, 6}, kOutputs = {1, 1};

  explicit ImplicitGemm(plugin::Node& node);
  void Infer(plugin::Shapes& shapes) const;
  void Run(plugin::Call& call) const;

 private:
  enum class Activation : uint8_t { kNone, kRelu, kSigmoid, kLeakyRelu };

  void Activate(std::span<float> values) const;

  Activation activation_;
  float alpha_;
};

}  // namespace sparse_conv
