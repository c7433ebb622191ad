// Arithmetic whose meaning or form changed between opsets, or that has no single native operator.
#include <algorithm>
#include <array>
#include <utility>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/translation/idioms.h"
#include "onnx_import/rules.h"

namespace caffe2_lite {
namespace {

// Whether a valid C has exactly one element for each column of the product.
bool IsBiasRow(const Fact& c, const Fact& b, bool trans_b) {
  const std::optional<int64_t> length = c.SizeAlong(0, /*of_rank=*/1);
  return length && (*length != 1 || b.SizeAlong(trans_b ? 0 : 1, /*of_rank=*/2) == 1);
}

// How Cast named its target before opset 6, in the order of the numbers.
constexpr std::array<std::string_view, 13> kTypeNames = {"FLOAT",  "UINT8",  "INT8",   "UINT16", "INT16",
                                                         "INT32",  "INT64",  "STRING", "BOOL",   "FLOAT16",
                                                         "DOUBLE", "UINT32", "UINT64"};

}  // namespace

void TranslateBinary(NodeTranslator& node, const std::string& type) {
  const std::string a = node.Input(0);
  std::string b = node.Input(1);
  if (node.opset() < 7) {
    // Without an axis, or with Caffe2's -1, the old rule is a special case of NumPy's.
    const int64_t axis = node.attributes().Int("axis", -1);
    if (node.attributes().Bool("broadcast", false) && axis != -1) b = AlignAtAxis(node, b, a, axis);
  }
  node.Emit(type, {a, b}, node.Outputs());
}

void TranslateCast(NodeTranslator& node) {
  Args args = node.TakeAttributes();
  if (const auto* name = std::get_if<std::string>(args.Find("to")); name != nullptr && node.opset() < 6) {
    const auto* found = std::ranges::find(kTypeNames, *name);
    C2L_CHECK(found != kTypeNames.end(), "there is no element type ", Quoted(*name));
    args.Set("to", int64_t{found - kTypeNames.begin() + 1});
  }
  node.Emit("Cast", node.Inputs(), node.Outputs(), std::move(args));
}

void TranslateClip(NodeTranslator& node) {
  if (node.opset() >= 11) return Forward(node, "Clip");
  const std::string x = node.Input(0);
  const auto bound = [&](std::string_view name) {
    return node.attributes().Has(name) ? node.ScalarLike(node.attributes().Float(name), x, name) : "";
  };
  node.Emit("Clip", {x, bound("min"), bound("max")}, node.Outputs());
}

void TranslateDft(NodeTranslator& node) {
  if (node.opset() >= 20) return Forward(node, "DFT");
  const std::string axis = node.Ints({node.attributes().Int("axis", 1)}, "axis");
  node.Emit("DFT", {node.Input(0), node.OptionalInput(1), axis}, node.Outputs(), node.TakeAttributes());
}

void TranslateGemm(NodeTranslator& node) {
  const Args& attributes = node.attributes();
  const float alpha = attributes.Float("alpha", 1);
  const float beta = attributes.Float("beta", 1);
  const bool trans_a = attributes.Bool("transA", false);
  const bool trans_b = attributes.Bool("transB", false);
  if (node.opset() < 7) node.Ignore({"broadcast"});
  const std::string a = node.Input(0);
  const std::string b = node.Input(1);
  std::string c = node.OptionalInput(2);
  if (beta == 0) c.clear();  // As in BLAS, not even a NaN in C comes through.

  if (alpha == 1 && !trans_a && (c.empty() || (beta == 1 && IsBiasRow(node.Known(c), node.Known(b), trans_b)))) {
    return node.Emit(trans_b ? "FC" : "FCTransposed", {a, b, c}, node.Outputs(), {{"axis", int64_t{-1}}});
  }
  // Integers are scaled in float64, and the sum is truncated.
  const auto is_integer = [&](const std::string& blob) { return IntegerTypes::kSet.Contains(node.Known(blob).dtype); };
  const bool widens = (alpha != 1 || (beta != 1 && !c.empty())) && (is_integer(a) || is_integer(b) || is_integer(c));
  const auto widened = [&](const std::string& blob) {
    return widens ? node.Compute("Cast", {blob}, {{"to", static_cast<int64_t>(DType::kFloat64)}}) : blob;
  };
  const std::string sum = widens ? node.NewName("sum") : node.Output(0);
  const auto result = [&](bool is_last, std::string_view hint) { return is_last ? sum : node.NewName(hint); };

  const std::string product = result(alpha == 1 && c.empty(), "product");
  node.Emit("BatchMatMul", {a, b}, {product}, {{"trans_a", int64_t{trans_a}}, {"trans_b", int64_t{trans_b}}});
  std::string scaled = widened(product);
  if (alpha != 1) {
    const std::string unscaled = std::exchange(scaled, result(c.empty(), "scaled"));
    node.Emit("Scale", {unscaled}, {scaled}, {{"scale", alpha}});
  }
  if (!c.empty()) {
    node.Emit("Add", {scaled, beta == 1 ? widened(c) : node.Compute("Scale", {widened(c)}, {{"scale", beta}})}, {sum});
  }
  if (widens) node.Emit("CastLike", {sum, a}, {node.Output(0)});
}

// The native defaults are 25/46 and 21/46, which opset 29 rounded.
void TranslateHammingWindow(NodeTranslator& node) {
  Args args = node.TakeAttributes();
  if (node.opset() >= 29 && !args.Has("alpha")) args.Set("alpha", 0.54F);
  if (node.opset() >= 29 && !args.Has("beta")) args.Set("beta", 0.46F);
  node.Emit(node.type(), node.Inputs(), node.Outputs(), std::move(args));
}

void TranslatePRelu(NodeTranslator& node) {
  const std::string x = node.Input(0);
  std::string slope = node.Input(1);
  // Before opset 7, a list of slopes had one for each channel.
  const Fact& known = node.Known(slope);
  const bool may_be_list = !known.rank || (known.rank == 1 && known.SizeAlong(0, /*of_rank=*/1) != 1);
  if (node.opset() < 7 && may_be_list) slope = AlignAtAxis(node, slope, x, 1);
  node.Emit("PRelu", {x, slope}, node.Outputs());
}

// Only since opset 23 does the scale's type set the precision of the division.
void TranslateQuantizeLinear(NodeTranslator& node) {
  Args args = node.TakeAttributes();
  if (node.opset() < 23 && !args.Has("precision")) args.Set("precision", static_cast<int64_t>(DType::kFloat32));
  node.Emit("QuantizeLinear", node.Inputs(), node.Outputs(), std::move(args));
}

}  // namespace caffe2_lite
