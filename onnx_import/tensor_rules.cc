// Operators that move data. Most took as attributes what they now take as inputs.
#include <utility>

#include "caffe2_lite/net/list_argument.h"
#include "caffe2_lite/translation/idioms.h"
#include "onnx_import/rules.h"

namespace caffe2_lite {
namespace {

// A list attribute as a constant. Empty if it is absent or empty.
std::string OptionalInts(NodeTranslator& node, std::string_view name) {
  const std::vector<int64_t> values = node.attributes().Ints(name);
  return values.empty() ? "" : node.Ints(values, name);
}

std::string RequiredInts(NodeTranslator& node, std::string_view name) {
  C2L_CHECK(node.attributes().Has(name), "the attribute ", Quoted(name), " is required");
  return node.Ints(node.attributes().Ints(name), name);
}

Tensor ConstantValue(const Args& args) {
  C2L_CHECK(std::distance(args.begin(), args.end()) == 1, "there must be exactly one attribute, the value");
  const std::string& name = args.begin()->first;
  if (name == "value" || name == "sparse_value") return args.GetTensor(name);
  if (name == "value_float") return Tensor::FromValues<float>({}, {args.Float(name)});
  if (name == "value_int") return Tensor::FromValues<int64_t>({}, {args.Int(name)});
  if (name == "value_string") return Tensor::FromValues<std::string>({}, {args.String(name)});
  if (name == "value_floats") return ListTensor(args.Floats(name));
  if (name == "value_ints") return ListTensor(args.Ints(name));
  if (name == "value_strings") return ListTensor(args.Strings(name));
  Fail(ErrorCode::kUnsupported, "the attribute ", Quoted(name), " is not supported");
}

}  // namespace

void TranslateCompress(NodeTranslator& node) {
  const bool flattens = !node.attributes().Has("axis");
  const std::string x = flattens ? node.Compute("Reshape", {node.Input(0), node.Ints({-1}, "flat")}) : node.Input(0);
  const std::string kept = node.Compute("Squeeze", {node.Compute("NonZero", {node.Input(1)}), node.Ints({0}, "axes")});
  node.Emit("Gather", {x, kept}, node.Outputs(), {{"axis", node.attributes().Int("axis", 0)}});
}

void TranslateConcat(NodeTranslator& node) {
  const int64_t axis = node.opset() < 4 ? node.attributes().Int("axis", 1) : node.attributes().Int("axis");
  node.Emit("Concat", node.Inputs(), node.Outputs(), {{"axis", axis}});
}

void TranslateConstant(NodeTranslator& node) {
  node.Emit("GivenTensorFill", {}, node.Outputs(), {{"values", ConstantValue(node.TakeAttributes())}});
}

// Before opset 11 a negative index selected nothing, as in TensorFlow.
void TranslateOneHot(NodeTranslator& node) {
  const Args args = {{"axis", node.attributes().Int("axis", -1)}, {"wrap_indices", int64_t{node.opset() >= 11}}};
  node.Emit("OneHot", node.Inputs(), node.Outputs(), args);
}

void TranslatePad(NodeTranslator& node) {
  if (node.opset() >= 11) return Forward(node, "Pad");
  const std::string x = node.Input(0);
  const std::string pads = RequiredInts(node, node.opset() < 2 ? "paddings" : "pads");
  const float value = node.attributes().Float("value", 0);
  const std::string filler = value == 0 ? "" : node.ScalarLike(value, x, "value");
  node.Emit("Pad", {x, pads, filler}, node.Outputs(), node.TakeAttributes());
}

void TranslateReshape(NodeTranslator& node) {
  if (node.opset() >= 5) return Forward(node, "Reshape");
  node.Emit("Reshape", {node.Input(0), RequiredInts(node, "shape")}, node.Outputs());
}

void TranslateSlice(NodeTranslator& node) {
  if (node.opset() >= 10) return Forward(node, "Slice");
  node.Emit("Slice",
            {node.Input(0), RequiredInts(node, "starts"), RequiredInts(node, "ends"), OptionalInts(node, "axes")},
            node.Outputs());
}

void TranslateSplit(NodeTranslator& node) {
  if (node.opset() >= 18) return Forward(node, "Split");
  std::string sizes = node.opset() >= 13 ? node.OptionalInput(1) : OptionalInts(node, "split");
  if (node.opset() < 2 && sizes.empty() && !node.OptionalInput(1).empty()) sizes = AsIntList(node, node.Input(1));
  node.Emit("Split", {node.Input(0), sizes}, node.Outputs(), {{"axis", node.attributes().Int("axis", 0)}});
}

// Before opset 6 it took one count and its axis.
void TranslateTile(NodeTranslator& node) {
  if (node.opset() >= 6) return Forward(node, "Tile");
  const std::string axis = AsIntList(node, node.Input(2));
  EmitTileAlong(node, node.Input(0), axis, AsIntList(node, node.Input(1)));
}

void TranslateTopK(NodeTranslator& node) {
  if (node.opset() >= 10) return Forward(node, "TopK");
  const std::string k = node.Ints({node.attributes().Int("k")}, "k");
  node.Emit("TopK", {node.Input(0), k}, node.Outputs(), node.TakeAttributes());
}

void TranslateWithAxes(NodeTranslator& node, const std::string& type, int64_t input_since) {
  if (node.opset() >= input_since) return Forward(node, type);
  const std::string axes = type == "ExpandDims" ? RequiredInts(node, "axes") : OptionalInts(node, "axes");
  node.Emit(type, {node.Input(0), axes}, node.Outputs(), node.TakeAttributes());
}

}  // namespace caffe2_lite
