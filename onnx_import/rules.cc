#include "onnx_import/rules.h"

#include <algorithm>
#include <unordered_map>

#include "caffe2_lite/operator/custom.h"

namespace caffe2_lite {
namespace {

// The native operator of this name has the meaning that ONNX gives it in every opset.
void Same(NodeTranslator& node) { Forward(node, node.type()); }

// For a node without attributes, so that it cannot reach arguments that only the native operator has.
Rule Renamed(const char* type) {
  return [=](NodeTranslator& node) { node.Emit(type, node.Inputs(), node.Outputs()); };
}

Rule Binary(const char* type) {
  return [=](NodeTranslator& node) { TranslateBinary(node, type); };
}

Rule WithAxes(const char* type, int64_t input_since) {
  return [=](NodeTranslator& node) { TranslateWithAxes(node, type, input_since); };
}

// By type, which outside the default domain is written "DOMAIN::TYPE".
using RuleTable = std::unordered_map<std::string_view, Rule>;

RuleTable MakeRules() {
  return {
      {"Abs", Same},
      {"Acos", Same},
      {"Acosh", Same},
      {"Add", Binary("Add")},
      {"AffineGrid", Same},
      {"And", Binary("And")},
      {"ArgMax", Same},
      {"ArgMin", Same},
      {"Asin", Same},
      {"Asinh", Same},
      {"Atan", Same},
      {"Atanh", Same},
      {"Attention", TranslateAttention},
      {"AveragePool", Same},
      {"BatchNormalization", TranslateBatchNormalization},
      {"Bernoulli", Same},
      {"BitCast", Same},
      {"BitShift", Same},
      {"BitwiseAnd", Same},
      {"BitwiseNot", Same},
      {"BitwiseOr", Same},
      {"BitwiseXor", Same},
      {"BlackmanWindow", Same},
      {"Cast", TranslateCast},
      {"CastLike", Same},
      {"CausalConvWithState", Same},
      {"Ceil", Same},
      {"Celu", Same},
      {"CenterCropPad", Same},
      {"Clip", TranslateClip},
      {"Col2Im", Same},
      {"Compress", TranslateCompress},
      {"Concat", TranslateConcat},
      {"ConcatFromSequence", Same},
      {"Constant", TranslateConstant},
      {"ConstantOfShape", Same},
      {"Conv", Same},
      {"ConvInteger", Same},
      {"ConvTranspose", Same},
      {"Cos", Same},
      {"Cosh", Same},
      {"CumProd", Same},
      {"CumSum", Same},
      {"DFT", TranslateDft},
      {"DeformConv", TranslateDeformConv},
      {"DepthToSpace", Same},
      {"DequantizeLinear", Same},
      {"Det", Same},
      {"Div", Binary("Div")},
      {"Dropout", TranslateDropout},
      {"DynamicQuantizeLinear", Same},
      {"Einsum", Same},
      {"Elu", Same},
      {"Equal", Binary("EQ")},
      {"Erf", Same},
      {"Exp", Same},
      {"Expand", Same},
      {"EyeLike", Same},
      {"Flatten", Same},
      {"Floor", Same},
      {"GRU", TranslateRecurrent},
      {"Gather", Same},
      {"GatherElements", Same},
      {"GatherND", Same},
      {"Gelu", Same},
      {"Gemm", TranslateGemm},
      {"GlobalAveragePool", Same},
      {"GlobalLpPool", Same},
      {"GlobalMaxPool", Same},
      {"Greater", Binary("GT")},
      {"GreaterOrEqual", Renamed("GE")},
      {"GridSample", TranslateGridSample},
      {"GroupNormalization", Same},
      {"HammingWindow", Same},
      {"HannWindow", Same},
      {"HardSigmoid", Same},
      {"HardSwish", Same},
      {"Hardmax", TranslateSoftmax},
      {"Identity", Renamed("Copy")},
      {"If", TranslateIf},
      {"InstanceNormalization", Same},
      {"IsInf", Same},
      {"IsNaN", Same},
      {"LRN", Same},
      {"LSTM", TranslateRecurrent},
      {"LayerNormalization", Same},
      {"LeakyRelu", Same},
      {"Less", Binary("LT")},
      {"LessOrEqual", Renamed("LE")},
      {"LinearAttention", TranslateLinearAttention},
      {"Log", Same},
      {"LogSoftmax", TranslateSoftmax},
      {"Loop", TranslateLoop},
      {"LpNormalization", Same},
      {"LpPool", Same},
      {"MatMul", Renamed("BatchMatMul")},
      {"MatMulInteger", Same},
      {"Max", Same},
      {"MaxPool", Same},
      {"MaxRoiPool", Same},
      {"MaxUnpool", Same},
      {"Mean", Same},
      {"MeanVarianceNormalization", TranslateMeanVarianceNormalization},
      {"MelWeightMatrix", Same},
      {"Min", Same},
      {"Mish", Same},
      {"Mod", Same},
      {"Mul", Binary("Mul")},
      {"Multinomial", Same},
      {"Neg", Renamed("Negative")},
      {"NegativeLogLikelihoodLoss", Same},
      {"NonMaxSuppression", Same},
      {"NonZero", Same},
      {"Not", Same},
      {"OneHot", TranslateOneHot},
      {"Optional", TranslateOptional},
      {"OptionalGetElement", Same},
      {"OptionalHasElement", Same},
      {"Or", Binary("Or")},
      {"PRelu", TranslatePRelu},
      {"Pad", TranslatePad},
      {"Pow", Binary("Pow")},
      {"QLinearConv", Same},
      {"QLinearMatMul", Same},
      {"QuantizeLinear", TranslateQuantizeLinear},
      {"RMSNormalization", Same},
      {"RNN", TranslateRecurrent},
      {"RandomNormal", Same},
      {"RandomNormalLike", Same},
      {"RandomUniform", Same},
      {"RandomUniformLike", Same},
      {"Range", Same},
      {"Reciprocal", Same},
      {"ReduceL1", WithAxes("ReduceL1", 18)},
      {"ReduceL2", WithAxes("ReduceL2", 18)},
      {"ReduceLogSum", WithAxes("ReduceLogSum", 18)},
      {"ReduceLogSumExp", WithAxes("ReduceLogSumExp", 18)},
      {"ReduceMax", WithAxes("ReduceMax", 18)},
      {"ReduceMean", WithAxes("ReduceMean", 18)},
      {"ReduceMin", WithAxes("ReduceMin", 18)},
      {"ReduceProd", WithAxes("ReduceProd", 18)},
      {"ReduceSum", WithAxes("ReduceSum", 13)},
      {"ReduceSumSquare", WithAxes("ReduceSumSquare", 18)},
      {"RegexFullMatch", Same},
      {"Relu", Same},
      {"Reshape", TranslateReshape},
      {"Resize", TranslateResize},
      {"ReverseSequence", Same},
      {"RoiAlign", TranslateRoiAlign},
      {"RotaryEmbedding", TranslateRotaryEmbedding},
      {"Round", Same},
      {"STFT", Same},
      {"Scan", TranslateScan},
      {"Scatter", [](NodeTranslator& node) { Forward(node, "ScatterElements"); }},
      {"ScatterElements", Same},
      {"ScatterND", Same},
      {"Selu", TranslateSelu},
      {"SequenceAt", Same},
      {"SequenceConstruct", Same},
      {"SequenceEmpty", TranslateSequenceEmpty},
      {"SequenceErase", Same},
      {"SequenceInsert", Same},
      {"SequenceLength", Same},
      {"SequenceMap", TranslateWithBody},
      {"Shape", Same},
      {"Shrink", Same},
      {"Sigmoid", Same},
      {"Sign", Same},
      {"Sin", Same},
      {"Sinh", Same},
      {"Size", Same},
      {"Slice", TranslateSlice},
      {"Softmax", TranslateSoftmax},
      {"SoftmaxCrossEntropyLoss", TranslateSoftmaxCrossEntropyLoss},
      {"Softplus", Same},
      {"Softsign", Same},
      {"SpaceToDepth", Same},
      {"Split", TranslateSplit},
      {"SplitToSequence", Same},
      {"Sqrt", Same},
      {"Squeeze", WithAxes("Squeeze", 13)},
      {"StringConcat", Same},
      {"StringNormalizer", Same},
      {"StringSplit", Same},
      {"Sub", Binary("Sub")},
      {"Sum", Same},
      {"Swish", Same},
      {"Tan", Same},
      {"Tanh", Same},
      {"TensorScatter", Same},
      {"TfIdfVectorizer", Same},
      {"ThresholdedRelu", Same},
      {"Tile", TranslateTile},
      {"TopK", TranslateTopK},
      {"Transpose", Same},
      {"Trilu", Same},
      {"Unique", Same},
      {"Unsqueeze", WithAxes("ExpandDims", 13)},
      {"Upsample", TranslateUpsample},
      {"Where", Same},
      {"Xor", Binary("Xor")},
      {"ai.onnx.ml::ArrayFeatureExtractor", TranslateArrayFeatureExtractor},
      {"ai.onnx.ml::Binarizer", TranslateBinarizer},
      {"ai.onnx.ml::CastMap", Same},
      {"ai.onnx.ml::CategoryMapper", Same},
      {"ai.onnx.ml::DictVectorizer", Same},
      {"ai.onnx.ml::FeatureVectorizer", Same},
      {"ai.onnx.ml::Imputer", Same},
      {"ai.onnx.ml::LabelEncoder", TranslateLabelEncoder},
      {"ai.onnx.ml::LinearClassifier", TranslateLinearClassifier},
      {"ai.onnx.ml::LinearRegressor", TranslateLinearRegressor},
      {"ai.onnx.ml::Normalizer", Same},
      {"ai.onnx.ml::OneHotEncoder", Same},
      {"ai.onnx.ml::SVMClassifier", TranslateSVMClassifier},
      {"ai.onnx.ml::SVMRegressor", TranslateSVMRegressor},
      {"ai.onnx.ml::Scaler", Same},
      {"ai.onnx.ml::TreeEnsemble", TranslateTreeEnsemble},
      {"ai.onnx.ml::TreeEnsembleClassifier", TranslateTreeEnsembleClassifier},
      {"ai.onnx.ml::TreeEnsembleRegressor", TranslateTreeEnsembleRegressor},
      {"ai.onnx.ml::ZipMap", Same},
      {"ai.onnx.preview.training::Adagrad", Same},
      {"ai.onnx.preview.training::Adam", Same},
      {"ai.onnx.preview.training::Momentum", Same},
      {"ai.onnx.preview::FlexAttention", TranslateFlexAttention},
      {"com.microsoft::Tokenizer", Same},
  };
}

const RuleTable& Rules() {
  static const RuleTable* const rules = new RuleTable(MakeRules());
  return *rules;
}

}  // namespace

const Rule& FindRule(const OnnxNode& node) {
  const auto found = Rules().find(node.domain.empty() ? node.type : StrCat(node.domain, "::", node.type));
  const std::string_view domain = node.domain.empty() ? std::string_view("ai.onnx") : node.domain;
  C2L_CHECK(found != Rules().end() || FindCustomOperator(domain, node.type, node.opset.value_or(0)) != nullptr,
            "the operator is not supported; ", HowToSupply(domain, node.type));
  C2L_CHECK(node.opset.value_or(0) >= 1, "the model imports no valid opset for the domain");
  static const Rule* const custom = new Rule(&NodeTranslator::EmitAsCustom);
  return found != Rules().end() ? found->second : *custom;
}

std::vector<std::pair<std::string_view, std::string_view>> OnnxOperators() {
  std::vector<std::pair<std::string_view, std::string_view>> operators;
  for (const auto& [key, _] : Rules()) {
    const size_t colons = key.find("::");
    operators.push_back(colons == std::string_view::npos ? std::pair(std::string_view("ai.onnx"), key)
                                                         : std::pair(key.substr(0, colons), key.substr(colons + 2)));
  }
  std::ranges::sort(operators);
  return operators;
}

}  // namespace caffe2_lite
