// Which ONNX operators are known, and how each becomes native operators.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "onnx_import/node_translator.h"

namespace caffe2_lite {

// Throws if the node's operator is not known.
const Rule& FindRule(const OnnxNode& node);

// The domain and the type of each known operator, sorted.
std::vector<std::pair<std::string_view, std::string_view>> OnnxOperators();

// Whether the engine had the operator by this version of the plug-in interface, so that such a plug-in may not define
// it.
bool IsReservedOperator(std::string_view domain, std::string_view type, uint32_t plugin_version);

// attention_rules.cc
void TranslateAttention(NodeTranslator& node);
void TranslateFlexAttention(NodeTranslator& node);
void TranslateLinearAttention(NodeTranslator& node);
void TranslateRotaryEmbedding(NodeTranslator& node);

// control_rules.cc
void TranslateIf(NodeTranslator& node);
void TranslateOptional(NodeTranslator& node);
void TranslateScan(NodeTranslator& node);
void TranslateSequenceEmpty(NodeTranslator& node);
// For an operator whose only attribute is the graph `body`.
void TranslateLoop(NodeTranslator& node);
void TranslateWithBody(NodeTranslator& node);

// experimental_rules.cc
void TranslateConstantFill(NodeTranslator& node);
void TranslateCrop(NodeTranslator& node);
void TranslateGivenTensorFill(NodeTranslator& node);
void TranslateImageScaler(NodeTranslator& node);
void TranslateParametricSoftplus(NodeTranslator& node);

// math_rules.cc
void TranslateBinary(NodeTranslator& node, const std::string& type);
void TranslateCast(NodeTranslator& node);
void TranslateClip(NodeTranslator& node);
void TranslateDft(NodeTranslator& node);
void TranslateGemm(NodeTranslator& node);
void TranslateHammingWindow(NodeTranslator& node);
void TranslatePRelu(NodeTranslator& node);
void TranslateQuantizeLinear(NodeTranslator& node);

// ml_rules.cc
void TranslateArrayFeatureExtractor(NodeTranslator& node);
void TranslateBinarizer(NodeTranslator& node);
void TranslateLabelEncoder(NodeTranslator& node);
void TranslateLinearClassifier(NodeTranslator& node);
void TranslateLinearRegressor(NodeTranslator& node);
void TranslateSVMClassifier(NodeTranslator& node);
void TranslateSVMRegressor(NodeTranslator& node);
void TranslateTreeEnsemble(NodeTranslator& node);
void TranslateTreeEnsembleClassifier(NodeTranslator& node);
void TranslateTreeEnsembleRegressor(NodeTranslator& node);

// nn_rules.cc
void TranslateBatchNormalization(NodeTranslator& node);
void TranslateDeformConv(NodeTranslator& node);
void TranslateDropout(NodeTranslator& node);
void TranslateGridSample(NodeTranslator& node);
void TranslateLayerNormalization(NodeTranslator& node);
void TranslateMeanVarianceNormalization(NodeTranslator& node);
void TranslateResize(NodeTranslator& node);
void TranslateRmsNormalization(NodeTranslator& node);
void TranslateRoiAlign(NodeTranslator& node);
void TranslateSelu(NodeTranslator& node);
void TranslateSoftmax(NodeTranslator& node);
void TranslateSoftmaxCrossEntropyLoss(NodeTranslator& node);
void TranslateUpsample(NodeTranslator& node);

// recurrent_rules.cc
void TranslateQuantizedLstm(NodeTranslator& node);
void TranslateRecurrent(NodeTranslator& node);

// tensor_rules.cc
void TranslateCompress(NodeTranslator& node);
void TranslateConcat(NodeTranslator& node);
void TranslateConstant(NodeTranslator& node);
void TranslateOneHot(NodeTranslator& node);
void TranslatePad(NodeTranslator& node);
void TranslateReshape(NodeTranslator& node);
void TranslateSlice(NodeTranslator& node);
void TranslateSplit(NodeTranslator& node);
void TranslateTile(NodeTranslator& node);
void TranslateTopK(NodeTranslator& node);
// For an operator whose `axes` were an attribute before the opset `input_since`.
void TranslateWithAxes(NodeTranslator& node, const std::string& type, int64_t input_since);

}  // namespace caffe2_lite
