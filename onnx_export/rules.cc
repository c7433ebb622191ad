#include "onnx_export/rules.h"

#include <algorithm>
#include <map>
#include <utility>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/plugin_abi.h"
#include "onnx_import/rules.h"
#include "operators/math/args.h"
#include "operators/nn/attention.h"
#include "operators/tensor/args.h"
#include "operators/tensor/resize_args.h"

namespace caffe2_lite::onnx_export {
namespace {

Rule Renamed(const char* type) {
  return [=](Exporter& op) { Forward(op, type); };
}

// ONNX does not order bools.
Rule Ordering(const char* type) {
  return [=](Exporter& op) {
    std::vector<std::string> inputs = op.Inputs();
    const auto is_bool = [&](const std::string& name) { return op.facts().TypeOf(name) == DType::kBool; };
    if (std::ranges::any_of(inputs, is_bool)) {
      for (std::string& input : inputs) input = op.CastTo(input, DType::kInt32);
    }
    op.Finish(type, std::move(inputs));
  };
}

Rule WithAllOutputs(size_t count) {
  return [=](Exporter& op) { op.Emit(op.type(), op.Inputs(), op.AllOutputs(count), op.TakeAttributes()); };
}

void Refuse(Exporter& /*op*/) { Fail(ErrorCode::kUnsupported, "ONNX has no such operator"); }

// ONNX lets one row of a mask serve every query, but ONNX Runtime does not.
void ExportAttention(Exporter& op) {
  std::vector<std::string> inputs = op.Inputs();
  const Fact& mask = op.facts().Of(op.OptionalInput(AttentionArgs::kMask));
  if (mask.rank >= 2 && mask.dim(-2).Is(1)) {
    const std::string queries = op.Compute("Shape", {op.Input(AttentionArgs::kQuery)}, {{"start", -2}, {"end", -1}});
    const std::string shape = op.Compute("Concat", {queries, op.Ints({1}, "keys")}, {{"axis", 0}});
    inputs[AttentionArgs::kMask] = op.Compute("Expand", {inputs[AttentionArgs::kMask], shape});
  }
  op.Emit(op.type(), std::move(inputs), op.Outputs(), op.TakeAttributes());
}

void ExportConstantOfShape(Exporter& op) {
  Args args = op.TakeAttributes();
  if (args.Has("value")) args.Set("value", args.GetTensor("value").Reshaped({1}));
  op.Finish(op.type(), op.Inputs(), std::move(args));
}

void ExportDeformConv(Exporter& op) {
  op.Finish(op.type(), {op.Input(0), op.Input(1), op.Input(3), op.OptionalInput(2), op.OptionalInput(4)},
            op.TakeAttributes());
}

void ExportDft(Exporter& op) {
  std::vector<std::string> inputs = op.Inputs();
  if (!op.OptionalInput(2).empty() && op.facts().RankOf(inputs[2]) != 0) {
    inputs[2] = op.Compute("Reshape", {inputs[2], op.Ints({}, "scalar")});
  }
  op.Finish(op.type(), std::move(inputs), op.TakeAttributes());
}

// ONNX's Attention has no length for each sample's past, so this stays ONNX Runtime's operator.
void ExportGroupQueryAttention(Exporter& op) {
  op.EmitMicrosoft(op.type(), op.Inputs(), op.AllOutputs(3), op.TakeAttributes());
}

// Opset 29 has other defaults than the native operator.
void ExportHammingWindow(Exporter& op) {
  Args args = op.TakeAttributes();
  if (op.opset() >= 29 && !args.Has("alpha")) args.Set("alpha", static_cast<float>(kHammingAlpha));
  if (op.opset() >= 29 && !args.Has("beta")) args.Set("beta", static_cast<float>(kHammingBeta));
  op.Finish(op.type(), op.Inputs(), std::move(args));
}

// GatherND and ScatterND take int32 indices only since opset 29.
void ExportWithCoordinates(Exporter& op) {
  std::vector<std::string> inputs = op.Inputs();
  if (op.opset() < 29) inputs[1] = op.CastTo(inputs[1], DType::kInt64);
  op.Finish(op.type(), std::move(inputs), op.TakeAttributes());
}

// ReduceLogSum and ReduceLogSumExp lost their integers in opset 28.
void ExportLogReduction(Exporter& op) {
  const DType dtype = op.facts().TypeOf(op.Input(0));
  if (op.opset() < 28 || !IntegerTypes::kSet.Contains(dtype)) return Forward(op, op.type());
  const std::string result =
      op.Compute(op.type(), {op.CastTo(op.Input(0), DType::kFloat64), op.OptionalInput(1)}, op.TakeAttributes());
  op.Finish("Cast", {result}, {{"to", static_cast<int64_t>(dtype)}});
}

// An index that must not wrap is moved to the depth, where it selects nothing.
void ExportOneHot(Exporter& op) {
  std::vector<std::string> inputs = op.Inputs();
  const OneHotArgs args(op.attributes());
  if (!args.wraps) {
    const std::string indices = op.CastTo(inputs[0], DType::kInt64);
    const std::string depth = op.Compute("Reshape", {op.CastTo(inputs[1], DType::kInt64), op.Ints({}, "scalar")});
    inputs[0] = op.Compute("Where", {op.Compute("Less", {indices, op.Int(0)}), depth, indices});
  }
  op.Finish(op.type(), std::move(inputs), {{"axis", args.axis}});
}

// Before opset 23 the precision is always float32.
void ExportQuantizeLinear(Exporter& op) {
  if (op.opset() < 23) op.Ignore({"precision"});
  Forward(op, op.type());
}

void ExportRange(Exporter& op) {
  const DType dtype = op.facts().TypeOf(op.Input(0));
  if (op.opset() >= 27 || !kHalfTypes.Contains(dtype)) return Forward(op, op.type());
  std::vector<std::string> inputs = op.Inputs();
  for (std::string& input : inputs) input = op.CastTo(input, DType::kFloat32);
  op.Finish("Cast", {op.Compute("Range", std::move(inputs))}, {{"to", static_cast<int64_t>(dtype)}});
}

void ExportResize(Exporter& op) {
  const Args args = op.TakeAttributes();
  C2L_CHECK(ResizeArgs(args).coordinates() != CoordinateMode::kHalfPixelForNearest, ErrorCode::kUnsupported,
            "ONNX has dropped tf_half_pixel_for_nn");
  op.Finish(op.type(), op.Inputs(), args);
}

void ExportSplit(Exporter& op) {
  Args args = op.TakeAttributes();
  if (op.OptionalInput(1).empty()) args.Set("num_outputs", std::ssize(op.Outputs()));
  op.Emit(op.type(), op.Inputs(), op.AllOutputs(0), std::move(args));
}

void ExportTreeEnsemble(Exporter& op) {
  const Args args = op.TakeAttributes();
  const bool is_standard = std::get_if<Tensor>(args.Find("nodes_modes")) != nullptr && !args.Has("tree_leafs") &&
                           !args.Has("leaf_offsets") && !args.Has("base_values");
  C2L_CHECK(is_standard, ErrorCode::kUnsupported, "only trees that came from ONNX's own TreeEnsemble can be exported");
  op.Finish(op.type(), op.Inputs(), args);
}

using RuleTable = std::map<std::string_view, Rule>;

RuleTable MakeRules() {
  return {
      {"Affine", ExportAffine},
      {"Attention", ExportAttention},
      {"BatchMatMul", ExportBatchMatMul},
      {"ChannelMoments", ExportChannelMoments},
      {"ConstantOfShape", ExportConstantOfShape},
      {"Copy", Renamed("Identity")},
      {"DFT", ExportDft},
      {"DeformConv", ExportDeformConv},
      {"DequantizeBlocks", ExportDequantizeBlocks},
      {"DequantizeBnb4", ExportDequantizeBnb4},
      {"DynamicQuantizeLinear", WithAllOutputs(3)},
      {"EQ", Renamed("Equal")},
      {"ExpandDims", Renamed("Unsqueeze")},
      {"FC", ExportFullyConnected},
      {"FCTransposed", ExportFullyConnected},
      {"GE", Ordering("GreaterOrEqual")},
      {"GRUReset", ExportGruReset},
      {"GRUUnit", ExportGruUnit},
      {"GT", Ordering("Greater")},
      {"GatherND", ExportWithCoordinates},
      {"GivenTensorFill", Renamed("GivenTensorFill")},
      {"GroupNormalization", ExportGroupNormalization},
      {"GroupQueryAttention", ExportGroupQueryAttention},
      {"HammingWindow", ExportHammingWindow},
      {"If", ExportIf},
      {"LE", Ordering("LessOrEqual")},
      {"LSTMUnit", ExportLstmUnit},
      {"LT", Ordering("Less")},
      {"Loop", ExportLoop},
      {"Negative", Renamed("Neg")},
      {"OneHot", ExportOneHot},
      {"Optional", ExportOptional},
      {"QuantizeLinear", ExportQuantizeLinear},
      {"Range", ExportRange},
      {"RecurrentNetwork", ExportRecurrentNetwork},
      {"ReduceLogSum", ExportLogReduction},
      {"ReduceLogSumExp", ExportLogReduction},
      {"Resize", ExportResize},
      {"SVMClassifier", Refuse},
      {"Scale", ExportAffine},
      {"ScaledTanh", ExportScaledTanh},
      {"Scan", ExportScan},
      {"ScatterND", ExportWithCoordinates},
      {"SequenceConstruct", ExportSequenceConstruct},
      {"SequenceMap", ExportSequenceMap},
      {"SparseLengthsSum", ExportSparseLengthsSum},
      {"SpatialBN", Renamed("BatchNormalization")},
      {"Split", ExportSplit},
      {"Sum", ExportSum},
      {"Swish", ExportSwish},
      {"TopK", WithAllOutputs(2)},
      {"TreeEnsemble", ExportTreeEnsemble},
      {"WidenHalves", ExportWidenHalves},
  };
}

}  // namespace

const Rule& FindRule(const std::string& type) {
  static const RuleTable* const rules = new RuleTable(MakeRules());
  static const Rule* const same =
      new Rule([](Exporter& op) { DomainOf(op.type()).empty() ? Refuse(op) : Forward(op, op.type()); });
  const auto found = rules->find(type);
  return found != rules->end() ? found->second : *same;
}

std::string_view DomainOf(std::string_view type) {
  static const auto* const domains = [] {
    auto* const by_type = new std::map<std::string_view, std::string_view>;
    for (const auto& [domain, name] : OnnxOperators()) {
      if (IsReservedOperator(domain, name, C2L_PLUGIN_ABI_VERSION)) by_type->emplace(name, domain);
    }
    return by_type;
  }();
  const auto found = domains->find(type);
  return found != domains->end() ? found->second : "";
}

}  // namespace caffe2_lite::onnx_export
