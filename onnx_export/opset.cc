#include "onnx_export/opset.h"

#include <algorithm>
#include <optional>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/execution/fact_analysis.h"
#include "operators/common/small_float.h"
#include "operators/common/type_argument.h"

namespace caffe2_lite::onnx_export {
namespace {

// The last that changed what an older operator means: GroupNormalization.
constexpr int64_t kBaseOpset = 21;

int64_t OpsetFor(DType dtype) {
  switch (dtype) {
    case DType::kBFloat16: return 22;
    case DType::kFloat4E2M1: return 23;
    case DType::kFloat8E8M0: return 24;
    case DType::kInt2:
    case DType::kUInt2: return 25;
    case DType::kFloat6E2M3:
    case DType::kFloat6E3M2: return 28;
    default: return kBaseOpset;
  }
}

int64_t OpsetForDeclarations(const Net& net) {
  int64_t opset = kBaseOpset;
  for (const auto* infos : {&net.input_info, &net.output_info}) {
    for (const ValueInfo& info : *infos) opset = std::max(opset, OpsetFor(info.dtype));
  }
  return opset;
}

int64_t OpsetFor(const Node& node) {
  int64_t opset = kBaseOpset;
  if (node.schema->is_custom()) return opset;
  for (const Schema::OpsetNeed& need : node.schema->opset_needs()) {
    if (need.applies(node)) opset = std::max(opset, need.opset);
  }
  for (const Value* output : node.outputs) {
    if (output != nullptr) opset = std::max({opset, OpsetFor(output->dtype), OpsetFor(output->held_dtype)});
  }
  for (const Args::Entry& argument : node.args) {
    if (const auto* subnet = std::get_if<std::shared_ptr<const Net>>(&argument.second))
      opset = std::max(opset, OpsetForDeclarations(**subnet));
  }
  return opset;
}

}  // namespace

int64_t Analyse(const Net& net, FactAnalysis& facts) {
  int64_t opset = OpsetForDeclarations(net);
  facts.Observe([&](const Node& node) { opset = std::max(opset, OpsetFor(node)); });
  facts.AddNet(net);
  facts.Observe({});
  return opset;
}

int64_t IrVersionFor(int64_t opset) { return opset >= 28 ? 14 : std::clamp<int64_t>(opset - 12, 10, 13); }

}  // namespace caffe2_lite::onnx_export
