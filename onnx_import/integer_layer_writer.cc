#include "onnx_import/integer_layer_writer.h"

#include <cstdint>
#include <utility>

namespace caffe2_lite {

QuantizedBlob IntegerLayerWriter::QuantizeDynamically(const std::string& x) {
  QuantizedBlob result = {node_.NewName("quantized"), node_.NewName("scale"), node_.NewName("zero_point")};
  Emit({"DynamicQuantizeLinear", {x}, {result.values, result.scale, result.zero_point}});
  return result;
}

void IntegerLayerWriter::Multiply(const QuantizedBlob& x, const QuantizedBlob& w, const std::string& bias,
                                  const std::string& output) {
  const std::string scale = Compute("Mul", {x.scale, w.scale});
  const std::string sums = Compute("MatMulInteger", {x.values, w.values, x.zero_point, w.zero_point});
  const std::string floats = Compute("Cast", {sums}, {{"to", static_cast<int64_t>(DType::kFloat32)}});
  if (bias.empty()) return Emit({"Mul", {floats, scale}, {output}});
  Emit({"Add", {Compute("Mul", {floats, scale}), bias}, {output}});
}

void IntegerLayerWriter::Emit(Op op) {
  if (subnet_ != nullptr) return subnet_->ops.push_back(std::move(op));
  node_.Emit(std::move(op.type), std::move(op.inputs), std::move(op.outputs), std::move(op.args));
}

std::string IntegerLayerWriter::Compute(const std::string& type, std::vector<std::string> inputs, Args args) {
  std::string output = node_.NewName(type);
  Emit({type, std::move(inputs), {output}, std::move(args)});
  return output;
}

}  // namespace caffe2_lite
