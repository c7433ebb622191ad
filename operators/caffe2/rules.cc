#include "operators/caffe2/rules.h"

#include <map>
#include <utility>

namespace caffe2_lite::caffe2 {
namespace {

// The native operator has Caffe2's meaning, if it gets no arguments but these.
Rule As(const char* type, std::vector<const char*> arguments = {}) {
  return [type, arguments = std::move(arguments)](Lowering& op) {
    Args args;
    for (const char* name : arguments) {
      if (const ArgValue* value = op.attributes().Find(name)) args.Set(name, *value);
    }
    op.Finish(type != nullptr ? type : op.type(), op.Inputs(), std::move(args));
  };
}

Rule Same(std::vector<const char*> arguments = {}) { return As(nullptr, std::move(arguments)); }

Rule Fill(DType dtype) {
  return [=](Lowering& op) { LowerGivenTensorFill(op, dtype); };
}

Rule Pool(const char* type) {
  return [=](Lowering& op) { LowerPool(op, type); };
}

// In the second input, -1 keeps a dimension.
void LowerExpand(Lowering& op) {
  op.Finish("Expand", {op.Input(0), op.Compute("Abs", {op.CastTo(op.Input(1), DType::kInt64)})});
}

void LowerScatter(Lowering& op) {
  op.Finish("ScatterElements", op.Inputs(), {{"axis", op.attributes().Int("axis", 1)}});
}

struct Row {
  template <class Function>
  Row(Function function, Role its_role = Role::kOther)  // NOLINT(google-explicit-constructor): most rows are a rule.
      : rule(std::move(function)), role(its_role) {}

  Rule rule;
  Role role;
};

using RuleTable = std::map<std::string_view, Row>;

RuleTable MakeRules() {
  return {
      {"ATen", LowerATen},
      {"Abs", Same()},
      {"Acos", Same()},
      {"Add", {LowerBinary, Role::kBroadcasts}},
      {"AffineChannel", {LowerAffineChannel, Role::kLayer}},
      {"Alias", As("Copy")},
      {"And", LowerBinary},
      {"ArgMax", LowerArgMax},
      {"ArgMin", LowerArgMax},
      {"Asin", Same()},
      {"Atan", Same()},
      {"AveragePool", Pool("AveragePool")},
      {"AveragePool1D", Pool("AveragePool")},
      {"AveragePool2D", Pool("AveragePool")},
      {"AveragePool3D", Pool("AveragePool")},
      {"BatchGather", [](Lowering& op) { LowerGather(op, 1); }},
      {"BatchMatMul", LowerBatchMatMul},
      {"Cast", LowerCast},
      {"Ceil", Same()},
      {"ChannelShuffle", LowerChannelShuffle},
      {"Clip", LowerClip},
      {"Concat", LowerConcat},
      {"Conditional", LowerWhere},
      {"ConstantFill", LowerConstantFill},
      {"Conv", {LowerConv, Role::kLayer}},
      {"Conv1D", {LowerConv, Role::kLayer}},
      {"Conv2D", {LowerConv, Role::kLayer}},
      {"Conv3D", {LowerConv, Role::kLayer}},
      {"ConvTranspose", {LowerConvTranspose, Role::kLayer}},
      {"Copy", Same()},
      {"CopyCPUToGPU", As("Copy")},
      {"CopyFromCPUInput", As("Copy")},
      {"CopyGPUToCPU", As("Copy")},
      {"Cos", Same()},
      {"Cosh", Same()},
      {"DepthConcat", LowerConcat},
      {"DepthSplit", LowerSplit},
      {"Div", {LowerBinary, Role::kBroadcasts}},
      {"Dropout", LowerDropout},
      {"EQ", {LowerBinary, Role::kBroadcasts}},
      {"ElementwiseLinear", {LowerElementwiseLinear, Role::kLayer}},
      {"Elu", Same({"alpha"})},
      {"EnsureCPUOutput", As("Copy")},
      {"Erf", Same()},
      {"Exp", Same()},
      {"Expand", LowerExpand},
      {"ExpandDims", LowerDims},
      {"FC", {LowerFullyConnected, Role::kLayer}},
      {"FCTransposed", {LowerFullyConnected, Role::kLayer}},
      {"Flatten", Same({"axis"})},
      {"FlattenToVec", [](Lowering& op) { op.Finish("Reshape", {op.Input(0), op.Ints({-1}, "flat")}); }},
      {"Floor", Same()},
      {"GE", {LowerBinary, Role::kBroadcasts}},
      {"GRUUnit", LowerGruUnit},
      {"GT", {LowerBinary, Role::kBroadcasts}},
      {"Gather", [](Lowering& op) { LowerGather(op, op.attributes().Int("axis", 0)); }},
      {"GaussianFill", LowerGaussianFill},
      {"GivenTensorBoolFill", Fill(DType::kBool)},
      {"GivenTensorByteStringToUInt8Fill", LowerByteStringFill},
      {"GivenTensorDoubleFill", Fill(DType::kFloat64)},
      {"GivenTensorFill", Fill(DType::kFloat32)},
      {"GivenTensorInt16Fill", Fill(DType::kInt16)},
      {"GivenTensorInt64Fill", Fill(DType::kInt64)},
      {"GivenTensorIntFill", Fill(DType::kInt32)},
      {"GivenTensorStringFill", Fill(DType::kString)},
      {"HardSigmoid", Same({"alpha", "beta"})},
      {"InstanceNorm", {LowerInstanceNorm, Role::kLayer}},
      {"IsNaN",
       [](Lowering& op) {
         op.Finish("Cast", {op.Compute("IsNaN", op.Inputs())}, {{"to", static_cast<int64_t>(DType::kUInt8)}});
       }},
      {"LE", {LowerBinary, Role::kBroadcasts}},
      {"LRN", LowerLrn},
      {"LSTMUnit", LowerLstmUnit},
      {"LT", {LowerBinary, Role::kBroadcasts}},
      {"LayerNorm", {LowerLayerNorm, Role::kLayer}},
      {"LeakyRelu", Same({"alpha"})},
      {"Log", Same()},
      {"LpPool", Pool("LpPool")},
      {"MatMul", LowerMatMul},
      {"Max", Same()},
      {"MaxPool", Pool("MaxPool")},
      {"MaxPool1D", Pool("MaxPool")},
      {"MaxPool2D", Pool("MaxPool")},
      {"MaxPool3D", Pool("MaxPool")},
      {"Mean", Same()},
      {"Min", Same()},
      {"Mul", {LowerBinary, Role::kBroadcasts}},
      {"NCHW2NHWC", [](Lowering& op) { op.Finish("Copy", {ToChannelsLast(op, op.Input(0))}); }},
      {"NE", {LowerBinary, Role::kBroadcasts}},
      {"NHWC2NCHW", [](Lowering& op) { op.Finish("Copy", {ToChannelsFirst(op, op.Input(0))}); }},
      {"Negative", Same()},
      {"Not", Same()},
      {"NumpyTile", [](Lowering& op) { op.Finish("Tile", {op.Input(0), op.CastTo(op.Input(1), DType::kInt64)}); }},
      {"Or", LowerBinary},
      {"PRelu", {LowerPRelu, Role::kLayer}},
      {"PadImage", LowerPadImage},
      {"Pow", {LowerPow, Role::kBroadcasts}},
      {"Range", LowerRange},
      {"Reciprocal", Same()},
      {"RecurrentNetwork", LowerRecurrentNetwork},
      {"ReduceL1", LowerReduction},
      {"ReduceL2", LowerReduction},
      {"ReduceMax", LowerReduction},
      {"ReduceMean", LowerReduction},
      {"ReduceMin", LowerReduction},
      {"ReduceSum", LowerReduction},
      {"Relu", Same()},
      {"Reshape", LowerReshape},
      {"ResizeNearest", LowerResizeNearest},
      {"ReversePackedSegs", LowerReversePackedSegs},
      {"Scale", Same({"scale"})},
      {"Scatter", LowerScatter},
      {"ScatterAssign", LowerScatterAssign},
      {"Selu", LowerSelu},
      {"Shape", LowerShape},
      {"Sigmoid", Same()},
      {"Sign", Same()},
      {"Sin", Same()},
      {"Sinh", Same()},
      {"Size", Same()},
      {"Slice", LowerSlice},
      {"Softmax", LowerSoftmax},
      {"Softplus", Same()},
      {"Softsign", Same()},
      {"SparseLengthsMean", LowerSparseLengthsMean},
      {"SparseLengthsSum", LowerSparseLengthsSum},
      {"SparseLengthsWeightedSum", LowerSparseLengthsWeightedSum},
      {"SpatialBN", {LowerSpatialBN, Role::kLayer}},
      {"Split", LowerSplit},
      {"Sqr", [](Lowering& op) { op.Finish("Mul", {op.Input(0), op.Input(0)}); }},
      {"Sqrt", Same()},
      {"Squeeze", LowerDims},
      {"StopGradient", As("Copy")},
      {"Sub", {LowerBinary, Role::kBroadcasts}},
      {"Sum", Same()},
      {"Swish", Same()},
      {"Tan", Same()},
      {"Tanh", Same()},
      {"ThresholdedRelu", Same({"alpha"})},
      {"Tile", LowerTile},
      {"TopK", LowerTopK},
      {"Transpose", LowerTranspose},
      {"UniformFill", LowerUniformFill},
      {"VariableLengthSequencePadding", LowerSequencePadding},
      {"Where", LowerWhere},
      {"Xor", LowerBinary},
  };
}

const RuleTable& Rules() {
  static const RuleTable* const rules = new RuleTable(MakeRules());
  return *rules;
}

}  // namespace

const Rule& FindRule(const std::string& type) {
  const auto found = Rules().find(type);
  C2L_CHECK(found != Rules().end(), ErrorCode::kUnsupported,
            "the operator is not supported; a native one needs the domain ", Quoted(kNativeDomain));
  return found->second.rule;
}

Role RoleOf(std::string_view type) {
  const auto found = Rules().find(type);
  return found != Rules().end() ? found->second.role : Role::kOther;
}

std::vector<std::string_view> Types() {
  std::vector<std::string_view> types;
  for (const auto& [type, _] : Rules()) types.push_back(type);
  return types;
}

}  // namespace caffe2_lite::caffe2
