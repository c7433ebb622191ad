#pragma once

#include <string>
#include <vector>

#include "caffe2_lite/net/net.h"
#include "onnx_import/node_translator.h"

namespace caffe2_lite {

// The blobs of a tensor of int8 or uint8. The scale is float32, and the zero point may be left out.
struct QuantizedBlob {
  std::string values;
  std::string scale;
  std::string zero_point;
};

// Writes a linear layer on 8-bit operands, in the spelling that the rewrites fuse into an IntegerFC.
class IntegerLayerWriter {
 public:
  // The operators go to the end of `subnet`, or without one to the node's own net.
  explicit IntegerLayerWriter(NodeTranslator& node, Net* subnet = nullptr) : node_(node), subnet_(subnet) {}

  // To uint8, with one scale for all of `x`.
  QuantizedBlob QuantizeDynamically(const std::string& x);

  // output = x * w + bias, in float32. `w` is [..., K, N], and `bias` may be left out.
  void Multiply(const QuantizedBlob& x, const QuantizedBlob& w, const std::string& bias, const std::string& output);

 private:
  void Emit(Op op);
  std::string Compute(const std::string& type, std::vector<std::string> inputs, Args args = {});

  NodeTranslator& node_;
  Net* subnet_;
};

}  // namespace caffe2_lite
