#include "operators/rewrites/inference.h"

#include <algorithm>
#include <initializer_list>

#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/net/named_type.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/custom.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/tuned/tail.h"
#include "operators/rewrites/list_length.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

// A larger one is an error, which preparing reports.
constexpr int64_t kMaxAxis = 64;

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, node.type()) > 0;
}

bool IsNormalization(const Node& node) {
  return node.type().ends_with("Normalization") || IsOneOf(node, {"LRN", "SpatialBN"});
}

// The output has the rank of the first input.
bool KeepsForm(const Node& node) {
  return node.type().starts_with("ChannelsLast") || IsNormalization(node) ||
         IsOneOf(node, {"Attention", "DepthToSpace", "GridSample", "RotaryEmbedding", "SpaceToDepth"}) ||
         IsOneOf(node, {"Copy", "CumSum", "LpPool", "RecurrentNetwork", "ReverseSequence", "ScatterElements",
                        "ScatterND", "SparseLengthsSum", "TopK"}) ||
         IsOneOf(node, {"AveragePool", "Clip", "Concat", "Conv", "ConvTranspose", "GlobalAveragePool", "GlobalMaxPool",
                        "LogSoftmax", "MaxPool", "Pad", "Resize", "Slice", "Softmax", "Split", "Tile", "Transpose"});
}

std::optional<int> LargestRank(const Node& node) {
  int rank = 0;
  for (const Value* input : node.inputs) {
    if (input != nullptr && !input->rank) return {};
    if (input != nullptr) rank = std::max(rank, *input->rank);
  }
  return rank;
}

std::optional<int> Sum(std::optional<int> a, std::optional<int> b, int sign = 1) {
  return a && b && *a + sign * *b >= 0 ? std::optional(*a + sign * *b) : std::nullopt;
}

std::optional<int> RankOfReduction(const Node& node) {
  if (node.args.Bool("keepdims", true)) return node.input(0).rank;
  const std::optional<int> axes = node.inputs[1] != nullptr ? ListLength(node.inputs[1]) : 0;
  if (axes == 0) return node.args.Bool("noop_with_empty_axes", false) ? node.input(0).rank : 0;
  return Sum(node.input(0).rank, axes, -1);
}

std::optional<int> InferRank(const Node& node) {
  const std::string& type = node.type();
  const std::optional<int> rank = node.input(0).rank;
  if (type == "Transpose" && !PermOf(node).empty()) return PermOf(node).size();
  if (IsOneOf(node, {"Conv", "ConvTranspose"})) return node.input(1).rank;
  if (type.starts_with("ChannelsLastConv") && node.inputs[Tail::kResidual] != nullptr) return LargestRank(node);
  if (KeepsForm(node)) return rank;
  if (type.starts_with("Reduce")) return RankOfReduction(node);
  if (IsOneOf(node, {"ArgMax", "ArgMin"})) return node.args.Bool("keepdims", true) ? rank : Sum(rank, 1, -1);
  if (node.schema->is_elementwise()) return LargestRank(node);
  if (type == "BatchMatMul" && rank >= 2 && node.input(1).rank >= 2) return LargestRank(node);
  if (IsOneOf(node, {"FC", "FCTransposed"})) {
    const int64_t axis = node.args.Int("axis", 1);
    return axis == -1 ? rank : axis >= 0 && axis < kMaxAxis ? std::optional<int>(axis + 1) : std::nullopt;
  }
  if (type == "Flatten" || type == "NonZero") return 2;
  if (type == "Size") return 0;
  if (type == "Shape" || type == "Range") return 1;
  if (type == "CastLike") return rank;
  if (type == "ConstantOfShape") return ListLength(node.inputs[0]);
  if (type == "Reshape") return ListLength(node.inputs[1]);
  if (type == "Expand")
    return rank && ListLength(node.inputs[1]) ? std::max(rank, ListLength(node.inputs[1])) : std::nullopt;
  if (type == "ExpandDims") return Sum(rank, ListLength(node.inputs[1]));
  if (type == "Squeeze" && ListLength(node.inputs[1]) > 0) return Sum(rank, ListLength(node.inputs[1]), -1);
  if (type == "Squeeze" && node.inputs[1] == nullptr && rank == 1 && ListLength(node.inputs[0]) == 1) return 0;
  if (type == "Gather") return Sum(Sum(rank, node.input(1).rank), 1, -1);
  return {};
}

// Whether an operator, or a subnet of it, names float16 or bfloat16 as a type or holds a constant of one.
bool NamesHalves(const Args& args) {
  const auto is_half = [](const ValueInfo& info) { return kHalfTypes.Contains(info.dtype); };
  return std::ranges::any_of(args, [&](const Args::Entry& entry) {
    const auto* const net = std::get_if<std::shared_ptr<const Net>>(&entry.second);
    if (net == nullptr) return NamesHalfType(entry);
    return std::ranges::any_of((*net)->output_info, is_half) ||
           std::ranges::any_of((*net)->ops, [](const Op& op) { return NamesHalves(op.args); });
  });
}

// Changes no node, so it never counts as applied. Nodes are visited in order, which carries the facts along.
RewriteResult Infer(Graph& /*graph*/, Node& node) {
  Annotate(node);
  return NoMatch();
}

}  // namespace

void Annotate(Node& node) {
  std::optional<bool> follows_halves;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Value* const output = node.outputs[i];
    if (output == nullptr || output->dtype != DType::kUndefined) continue;
    output->dtype = ResultType(node, i);
    if (output->dtype != DType::kUndefined || output->follows_halves) continue;
    if (!follows_halves) follows_halves = node.MayReadHalves() || NamesHalves(node.args);
    output->follows_halves = *follows_halves;
  }
  if (node.inputs.empty() || node.inputs[0] == nullptr) return;
  if (const CustomOperator* custom = CustomOperator::Of(*node.op)) {
    if (custom->promises.bias_input && node.outputs[0] != nullptr) node.output().rank = 2;
    return;
  }
  const bool has_states = node.type() == "RecurrentNetwork";
  const size_t count = has_states || node.type() == "TopK" || node.type() == "Split" ? node.outputs.size() : 1;
  for (size_t i = 0; i < count; ++i) {
    Value* const output = node.outputs[i];
    if (output != nullptr && !output->rank) output->rank = has_states && i > 0 ? 2 : InferRank(node);
  }
}

void RegisterInference(Registry& registry) {
  for (const Stage stage : {Stage::kMeaning, Stage::kSimplify, Stage::kLayout, Stage::kFuse}) {
    registry.Add({"infer", stage, {}, Infer});
  }
}

}  // namespace caffe2_lite
