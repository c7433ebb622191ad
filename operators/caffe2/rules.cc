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

using RuleTable = std::map<std::string_view, Rule>;

RuleTable MakeRules() {
  return {
      {"ATen", LowerATen},
      {"Abs", Same()},
      {"Acos", Same()},
      {"Add", LowerBinary},
      {"AffineChannel", LowerAffineChannel},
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
      {"Conv", LowerConv},
      {"Conv1D", LowerConv},
      {"Conv2D", LowerConv},
      {"Conv3D", LowerConv},
      {"ConvTranspose", LowerConvTranspose},
      {"Copy", Same()},
      {"CopyCPUToGPU", As("Copy")},
      {"CopyFromCPUInput", As("Copy")},
      {"CopyGPUToCPU", As("Copy")},
      {"Cos", Same()},
      {"Cosh", Same()},
      {"DepthConcat", LowerConcat},
      {"DepthSplit", LowerSplit},
      {"Div", LowerBinary},
      {"Dropout", LowerDropout},
      {"EQ", LowerBinary},
      {"ElementwiseLinear", LowerElementwiseLinear},
      {"Elu", Same({"alpha"})},
      {"EnsureCPUOutput", As("Copy")},
      {"Erf", Same()},
      {"Exp", Same()},
      {"Expand", LowerExpand},
      {"ExpandDims", LowerDims},
      {"FC", LowerFullyConnected},
      {"FCTransposed", LowerFullyConnected},
      {"Flatten", Same({"axis"})},
      {"FlattenToVec", [](Lowering& op) { op.Finish("Reshape", {op.Input(0), op.Ints({-1}, "flat")}); }},
      {"Floor", Same()},
      {"GE", LowerBinary},
      {"GRUUnit", LowerGruUnit},
      {"GT", LowerBinary},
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
      {"InstanceNorm", LowerInstanceNorm},
      {"IsNaN",
       [](Lowering& op) {
         op.Finish("Cast", {op.Compute("IsNaN", op.Inputs())}, {{"to", static_cast<int64_t>(DType::kUInt8)}});
       }},
      {"LE", LowerBinary},
      {"LRN", LowerLrn},
      {"LSTMUnit", LowerLstmUnit},
      {"LT", LowerBinary},
      {"LayerNorm", LowerLayerNorm},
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
      {"Mul", LowerBinary},
      {"NCHW2NHWC", [](Lowering& op) { op.Finish("Copy", {ToChannelsLast(op, op.Input(0))}); }},
      {"NE", LowerBinary},
      {"NHWC2NCHW", [](Lowering& op) { op.Finish("Copy", {ToChannelsFirst(op, op.Input(0))}); }},
      {"Negative", Same()},
      {"Not", Same()},
      {"NumpyTile", [](Lowering& op) { op.Finish("Tile", {op.Input(0), op.CastTo(op.Input(1), DType::kInt64)}); }},
      {"Or", LowerBinary},
      {"PRelu", LowerPRelu},
      {"PadImage", LowerPadImage},
      {"Pow", LowerPow},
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
      {"SpatialBN", LowerSpatialBN},
      {"Split", LowerSplit},
      {"Sqr", [](Lowering& op) { op.Finish("Mul", {op.Input(0), op.Input(0)}); }},
      {"Sqrt", Same()},
      {"Squeeze", LowerDims},
      {"StopGradient", As("Copy")},
      {"Sub", LowerBinary},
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
  C2L_CHECK(found != Rules().end(), "the operator is not supported; a native one needs the domain ",
            Quoted(kNativeDomain));
  return found->second;
}

std::vector<std::string_view> Types() {
  std::vector<std::string_view> types;
  for (const auto& [type, _] : Rules()) types.push_back(type);
  return types;
}

}  // namespace caffe2_lite::caffe2
