#include "onnx_export/opset.h"

#include <algorithm>
#include <optional>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/net/named_type.h"
#include "operators/common/small_float.h"
#include "operators/common/type_argument.h"
#include "operators/rewrites/facts.h"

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
    {"Attention", 25, "left_window_size"},
    {"Attention", 25, "right_window_size"},
    {"BitCast", 26},
    {"Cast", 24, "round_mode"},
    {"CastLike", 24, "round_mode"},
    {"CausalConvWithState", 27},
    {"CausalConvWithState", 29, "dilation"},
    {"CumProd", 26},
    {"DequantizeLinear", 23, "output_dtype"},
    {"DequantizePacked", 29},
    {"Expm1", 29},
    {"GeGLU", 29},
    {"GroupedMatMul", 29},
    {"HammingWindow", 29, "alpha"},
    {"HammingWindow", 29, "beta"},
    {"LinearAttention", 27},
    {"LinearAttention", 29, "v_num_heads"},
    {"Log1p", 29},
    {"LogCumSumExp", 29},
    {"Pack", 29},
    {"RMSNormalization", 23},
    {"Range", 27, "stash_type"},
    {"RotaryEmbedding", 23},
    {"SpaceToDepth", 28, "mode"},
    {"SwiGLU", 28},
    {"TensorScatter", 24},
    {"Unpack", 29},
};

// The element types that an input of an operator gained in opset 28.
struct NewTypes {
  std::string_view type;
  TypeSet dtypes;
  size_t input = 0;
};

constexpr TypeSet kBFloat16 = {DType::kBFloat16};
constexpr TypeSet kNarrowTypes =
    kBFloat16 | kFloat8Types | TypeSet{DType::kFloat8E8M0, DType::kFloat6E2M3, DType::kFloat6E3M2, DType::kFloat4E2M1,
                                       DType::kInt4,       DType::kUInt4,      DType::kInt2,       DType::kUInt2};

constexpr NewTypes kNewTypes[] = {
    {"BitShift", {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64}},
    {"Celu", kHalfTypes | TypeSet{DType::kFloat64}},
    {"Einsum", kBFloat16},
    {"Mod", kRealTypes},  // Without fmod.
    {"OneHot", kBFloat16, 2},
    {"Optional", kNarrowTypes},
    {"OptionalGetElement", kNarrowTypes},
    {"OptionalHasElement", kNarrowTypes},
    {"ReverseSequence", kBFloat16},
    {"Unique", kBFloat16},
};

// Calls `visit` on the native operators of a net and of its subnets, until it returns true.
bool AnyOp(const Net& net, FunctionRef<bool(const Op&)> visit) {
  return std::ranges::any_of(net.ops, [&](const Op& op) {
    return (op.domain == kNativeDomain && visit(op)) ||
           std::ranges::any_of(SubnetsOf(op), [&](const Net* subnet) { return AnyOp(*subnet, visit); });
  });
}

bool UsesNewTypes(const Net& net) {
  std::optional<Facts> facts;  // Few nets need them.
  return AnyOp(net, [&](const Op& op) {
    const NewTypes* const found = std::ranges::find(kNewTypes, op.type, &NewTypes::type);
    if (found == std::end(kNewTypes) || found->input >= op.inputs.size() || op.args.Bool("fmod", false)) return false;
    if (!facts) {
      facts.emplace();
      for (const ValueInfo& input : net.input_info)
        facts->Declare({.name = input.name, .dtype = input.dtype, .shape = input.shape});
      for (const Op& each : net.ops) facts->Add(each);
    }
    return found->dtypes.Contains(facts->TypeOf(op.inputs[found->input]));
  });
}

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

int64_t OpsetForOps(const Net& net);

int64_t OpsetFor(const Op& op) {
  constexpr size_t kNonpadKeyLengths = 6;
  if (op.domain != kNativeDomain) return kBaseOpset;
  int64_t opset = kBaseOpset;
  const auto need = [&](int64_t version) { opset = std::max(opset, version); };
  for (const Novelty& novelty : kNovelties) {
    if (novelty.type == op.type && (novelty.attribute.empty() || op.args.Has(novelty.attribute))) need(novelty.opset);
  }
  if (op.type == "Attention" && op.inputs.size() > kNonpadKeyLengths) need(24);
  if (op.type == "LinearAttention" && op.outputs.size() > 2) need(29);
  if (op.type.starts_with("Scatter") && op.args.String("reduction", "") == "mean") need(29);
  if (op.type == "QuantizeLinear" && op.args.Int("precision", 0) != static_cast<int64_t>(DType::kFloat32)) need(23);
  // Before, a last window could begin in the padding.
  if (op.type.ends_with("Pool") && op.args.Bool("ceil_mode", false)) need(22);
  for (const Args::Entry& argument : op.args) {
    if (const int64_t number = NamedTypeNumber(argument); number > 0) need(OpsetFor(DTypeFromNumber(number)));
  }
  for (const Net* subnet : SubnetsOf(op)) need(OpsetForOps(*subnet));
  return opset;
}

int64_t OpsetForOps(const Net& net) {
  int64_t opset = kBaseOpset;
  for (const Op& op : net.ops) opset = std::max(opset, OpsetFor(op));
  for (const auto* infos : {&net.input_info, &net.output_info}) {
    for (const ValueInfo& info : *infos) opset = std::max(opset, OpsetFor(info.dtype));
  }
  return opset;
}

}  // namespace

int64_t OpsetFor(const Net& net) { return std::max(OpsetForOps(net), UsesNewTypes(net) ? 28 : kBaseOpset); }

int64_t IrVersionFor(int64_t opset) { return opset >= 28 ? 14 : std::clamp<int64_t>(opset - 12, 10, 13); }

}  // namespace caffe2_lite::onnx_export
