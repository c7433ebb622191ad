#include "onnx_import/rules.h"

#include <algorithm>
#include <concepts>
#include <limits>
#include <unordered_map>

#include "caffe2_lite/operator/custom.h"
#include "onnx_import/vendor/rules.h"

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

struct Entry {
  // NOLINTNEXTLINE(google-explicit-constructor): most rows are only a rule.
  Entry(std::convertible_to<Rule> auto rule, uint32_t plugin_version = 1)
      : rule(std::move(rule)), plugin_version(plugin_version) {}

  Rule rule;
  uint32_t plugin_version;  // Of the release that gained the operator.
};

// By type, which outside the default domain is written "DOMAIN::TYPE".
using RuleTable = std::unordered_map<std::string_view, Entry>;

RuleTable StandardRules() {
  return {
      {"Abs", Same},
      {"Acos", Same},
      {"Acosh", Same},
      {"Add", Binary("Add")},
      {"Affine", {Same, 2}},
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
      {"ConstantFill", {TranslateConstantFill, 2}},
      {"ConstantOfShape", Same},
      {"Conv", Same},
      {"ConvInteger", Same},
      {"ConvTranspose", Same},
      {"Cos", Same},
      {"Cosh", Same},
      {"Crop", {TranslateCrop, 2}},
      {"CumProd", Same},
      {"CumSum", Same},
      {"DFT", TranslateDft},
      {"DeformConv", TranslateDeformConv},
      {"DepthToSpace", Same},
      {"DequantizeLinear", Same},
      {"DequantizePacked", {Same, 2}},
      {"Det", Same},
      {"Div", Binary("Div")},
      {"Dropout", TranslateDropout},
      {"DynamicQuantizeLinear", Same},
      {"DynamicSlice", {Renamed("Slice"), 2}},
      {"Einsum", Same},
      {"Elu", Same},
      {"Equal", Binary("EQ")},
      {"Erf", Same},
      {"Exp", Same},
      {"Expand", Same},
      {"Expm1", {Same, 2}},
      {"EyeLike", Same},
      {"Flatten", Same},
      {"Floor", Same},
      {"GRU", TranslateRecurrent},
      {"Gather", Same},
      {"GatherElements", Same},
      {"GatherND", Same},
      {"GeGLU", {Same, 2}},
      {"Gelu", Same},
      {"Gemm", TranslateGemm},
      {"GivenTensorFill", {TranslateGivenTensorFill, 2}},
      {"GlobalAveragePool", Same},
      {"GlobalLpPool", Same},
      {"GlobalMaxPool", Same},
      {"Greater", Binary("GT")},
      {"GreaterOrEqual", Renamed("GE")},
      {"GridSample", TranslateGridSample},
      {"GroupNormalization", Same},
      {"GroupedMatMul", {Same, 2}},
      {"HammingWindow", TranslateHammingWindow},
      {"HannWindow", Same},
      {"HardSigmoid", Same},
      {"HardSwish", Same},
      {"Hardmax", TranslateSoftmax},
      {"Identity", Renamed("Copy")},
      {"If", TranslateIf},
      {"ImageScaler", {TranslateImageScaler, 2}},
      {"InstanceNormalization", Same},
      {"IsInf", Same},
      {"IsNaN", Same},
      {"LRN", Same},
      {"LSTM", TranslateRecurrent},
      {"LayerNormalization", TranslateLayerNormalization},
      {"LeakyRelu", Same},
      {"Less", Binary("LT")},
      {"LessOrEqual", Renamed("LE")},
      {"LinearAttention", TranslateLinearAttention},
      {"Log", Same},
      {"Log1p", {Same, 2}},
      {"LogCumSumExp", {Same, 2}},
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
      {"Pack", {Same, 2}},
      {"Pad", TranslatePad},
      {"ParametricSoftplus", {TranslateParametricSoftplus, 2}},
      {"Pow", Binary("Pow")},
      {"QLinearConv", Same},
      {"QLinearMatMul", Same},
      {"QuantizeLinear", TranslateQuantizeLinear},
      {"RMSNormalization", TranslateRmsNormalization},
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
      {"Scale", {Same, 2}},
      {"ScaledTanh", {Same, 2}},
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
      {"SwiGLU", {Same, 2}},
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
      {"Unpack", {Same, 2}},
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

// No standard defines a vendor's operators, so a plug-in of any version may.
constexpr uint32_t kVendors = std::numeric_limits<uint32_t>::max();

RuleTable MakeRules() {
  RuleTable rules = StandardRules();
  for (const auto family : {AttentionRules, BlockQuantizedRules, ExpertRules, FusedLayerRules, IntegerLayerRules,
                            NormalizationRules, QLinearRules}) {
    for (auto& [type, rule] : family()) rules.emplace(type, Entry(std::move(rule), kVendors));
  }
  return rules;
}

const RuleTable& Rules() {
  static const RuleTable* const rules = new RuleTable(MakeRules());
  return *rules;
}

const Entry* FindEntry(std::string_view domain, std::string_view type) {
  const auto found = Rules().find(domain == "ai.onnx" ? std::string(type) : StrCat(domain, "::", type));
  return found != Rules().end() ? &found->second : nullptr;
}

// What to do about an operator that nobody defines.
std::string RemedyFor(std::string_view domain, std::string_view type) {
  if (domain == "com.microsoft.nchwc")
    return "ONNX Runtime wrote it for one processor, so save the model at ORT_ENABLE_EXTENDED or below";
  if (domain == "com.microsoft" && type == "EPContext")
    return "it holds code that was compiled for one execution provider, so use the model that it was compiled from";
  return HowToSupply(domain, type);
}

}  // namespace

// A plug-in that may define an operator wins.
const Rule& FindRule(const OnnxNode& node) {
  const std::string_view domain = node.domain.empty() ? std::string_view("ai.onnx") : node.domain;
  const Entry* const entry = FindEntry(domain, node.type);
  const bool is_custom = (entry == nullptr || entry->plugin_version > 1) &&
                         FindCustomOperator(domain, node.type, node.opset.value_or(0)) != nullptr;
  C2L_CHECK(entry != nullptr || is_custom, ErrorCode::kUnsupported, "the operator is not supported; ",
            RemedyFor(domain, node.type));
  // ONNX Runtime needs no import of its own domain, and its optimiser leaves that out of a model in memory.
  const bool is_implied = !is_custom && entry->plugin_version == kVendors && !node.domain.empty() && !node.opset;
  C2L_CHECK(is_implied || node.opset.value_or(0) >= 1, "the model imports no valid opset for the domain");
  static const Rule* const custom = new Rule(&NodeTranslator::EmitAsCustom);
  return is_custom ? *custom : entry->rule;
}

bool IsReservedOperator(std::string_view domain, std::string_view type, uint32_t plugin_version) {
  const Entry* const entry = FindEntry(domain, type);
  return entry != nullptr && entry->plugin_version <= plugin_version;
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
