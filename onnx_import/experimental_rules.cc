// The operators that were experimental until ONNX 1.5 removed them. Old converters wrote them, and models still have
// them.
#include <algorithm>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/net/list_argument.h"
#include "onnx_import/rules.h"

namespace caffe2_lite {
namespace {

// The shape is an attribute, or else the input's shape or values followed by `extra_shape`.
std::string FilledShape(NodeTranslator& node) {
  const std::string input = node.OptionalInput(0);
  const bool input_as_shape = node.attributes().Bool("input_as_shape", false);
  if (input.empty()) return node.Ints(node.attributes().Ints("shape"), "shape");
  const std::string front = input_as_shape ? node.CastTo(input, DType::kInt64) : node.Compute("Shape", {input});
  return node.Compute("Concat", {front, node.Ints(node.attributes().Ints("extra_shape"), "extra_shape")},
                      {{"axis", 0}});
}

}  // namespace

void TranslateConstantFill(NodeTranslator& node) {
  const DType dtype = DTypeFromNumber(node.attributes().Int("dtype", static_cast<int64_t>(DType::kFloat32)));
  const std::string value =
      node.Constant(Tensor::FromValues<float>({}, {node.attributes().Float("value", 0)}), "value");
  node.Finish("Expand", {node.CastTo(value, dtype), FilledShape(node)});
}

// `border` is left, top, right and bottom. `scale` is a height and a width, and then only the first two count.
void TranslateCrop(NodeTranslator& node) {
  const Shape border = node.attributes().Ints("border");
  const Shape size = node.attributes().Ints("scale");
  const auto is_negative = [](int64_t value) { return value < 0; };
  C2L_CHECK(border.size() == 4 && std::ranges::none_of(border, is_negative), "border is ", border,
            " but must be 4 sizes");
  C2L_CHECK(size.empty() || (size.size() == 2 && std::ranges::none_of(size, is_negative)), "scale is ", size,
            " but must be a height and a width");
  // Unlike Slice, Pad and Gather refuse an image that is too small.
  if (size.empty()) {
    return node.Finish(
        "Pad", {node.Input(0), node.Ints({0, 0, -border[1], -border[0], 0, 0, -border[3], -border[2]}, "pads")});
  }
  const auto span = [&](int64_t first, int64_t count) {
    return node.Compute("Range", {node.Int(first), node.Int(CheckedAdd(first, count)), node.Int(1)});
  };
  const std::string rows = node.Compute("Gather", {node.Input(0), span(border[1], size[0])}, {{"axis", 2}});
  node.Finish("Gather", {rows, span(border[0], size[1])}, {{"axis", 3}});
}

void TranslateGivenTensorFill(NodeTranslator& node) {
  const std::string values = node.Constant(ListTensor(node.attributes().Floats("values")), "values");
  node.Finish("Reshape", {values, FilledShape(node)}, {{"allowzero", 1}});
}

void TranslateImageScaler(NodeTranslator& node) {
  const std::string x = node.Input(0);
  const Args scale = {{"scale", node.attributes().Float("scale", 1)}};
  const std::vector<float> biases = node.attributes().Floats("bias");
  if (biases.empty()) return node.Finish("Scale", {x}, scale);
  const std::string bias = node.Constant(Tensor::FromValues({std::ssize(biases), 1, 1}, biases), "bias");
  const DType dtype = node.Known(x).dtype;
  const std::string like_x =
      dtype != DType::kUndefined ? node.CastTo(bias, dtype) : node.Compute("CastLike", {bias, x});
  node.Finish("Add", {node.Compute("Scale", {x}, scale), like_x});
}

void TranslateParametricSoftplus(NodeTranslator& node) {
  const std::string scaled = node.Compute("Scale", {node.Input(0)}, {{"scale", node.attributes().Float("beta")}});
  node.Finish("Scale", {node.Compute("Softplus", {scaled})}, {{"scale", node.attributes().Float("alpha")}});
}

}  // namespace caffe2_lite
