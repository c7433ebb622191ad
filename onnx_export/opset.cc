#include "onnx_export/opset.h"

#include <algorithm>

#include "caffe2_lite/base/types.h"

namespace caffe2_lite::onnx_export {
namespace {

// The last that changed what an older operator means: GroupNormalization.
constexpr int64_t kBaseOpset = 21;

// An operator, or an attribute of it, that came later.
struct Novelty {
  std::string_view type;
  int64_t opset;
  std::string_view attribute = {};
};

constexpr Novelty kNovelties[] = {
    {"Attention", 23},
    {"BitCast", 26},
    {"Cast", 24, "round_mode"},
    {"CastLike", 24, "round_mode"},
    {"CausalConvWithState", 27},
    {"CumProd", 26},
    {"DequantizeLinear", 23, "output_dtype"},
    {"LinearAttention", 27},
    {"RMSNormalization", 23},
    {"Range", 27, "stash_type"},
    {"RotaryEmbedding", 23},
    {"TensorScatter", 24},
};

int64_t OpsetFor(DType dtype) {
  switch (dtype) {
    case DType::kBFloat16: return 22;
    case DType::kFloat4E2M1: return 23;
    case DType::kFloat8E8M0: return 24;
    case DType::kInt2:
    case DType::kUInt2: return 25;
    default: return kBaseOpset;
  }
}

int64_t OpsetFor(const Op& op) {
  constexpr size_t kNonpadKeyLengths = 6;
  if (op.domain != kNativeDomain) return kBaseOpset;
  int64_t opset = kBaseOpset;
  const auto need = [&](int64_t version) { opset = std::max(opset, version); };
  for (const Novelty& novelty : kNovelties) {
    if (novelty.type == op.type && (novelty.attribute.empty() || op.args.Has(novelty.attribute))) need(novelty.opset);
  }
  if (op.type == "Attention" && op.inputs.size() > kNonpadKeyLengths) need(24);
  if (op.type == "QuantizeLinear" && op.args.Int("precision", 0) != static_cast<int64_t>(DType::kFloat32)) need(23);
  // Before, a last window could begin in the padding.
  if (op.type.ends_with("Pool") && op.args.Bool("ceil_mode", false)) need(22);
  for (const auto& [name, value] : op.args) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) need(OpsetFor(tensor->dtype()));
    const auto* const number = std::get_if<int64_t>(&value);
    if (number != nullptr && *number > 0 && (name == "to" || name.ends_with("dtype")))
      need(OpsetFor(DTypeFromNumber(*number)));
  }
  for (const Net* subnet : SubnetsOf(op)) need(onnx_export::OpsetFor(*subnet));
  return opset;
}

}  // namespace

int64_t OpsetFor(const Net& net) {
  int64_t opset = kBaseOpset;
  for (const Op& op : net.ops) opset = std::max(opset, OpsetFor(op));
  for (const auto* infos : {&net.input_info, &net.output_info}) {
    for (const ValueInfo& info : *infos) opset = std::max(opset, OpsetFor(info.dtype));
  }
  return opset;
}

int64_t IrVersionFor(int64_t opset) { return std::clamp<int64_t>(opset - 12, 10, 13); }

}  // namespace caffe2_lite::onnx_export
