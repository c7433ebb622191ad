// Carries facts through the Graph as the other rewrites change it.
#include <algorithm>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

// A guess, for where no type rule tells, as with a custom operator. A wrong yes costs only a step that does nothing.
bool NamesHalfType(const Args::Entry& argument) {
  const auto& [name, value] = argument;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return kHalfTypes.Contains(tensor->dtype());
  const auto* const number = std::get_if<int64_t>(&value);
  return number != nullptr && (name == "to" || name.ends_with("type")) &&
         (*number == static_cast<int64_t>(DType::kFloat16) || *number == static_cast<int64_t>(DType::kBFloat16));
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
  InferFacts(node);
  const auto is_open = [](const Value* y) {
    return y != nullptr && y->dtype == DType::kUndefined && !y->follows_halves;
  };
  if (std::ranges::any_of(node.outputs, is_open) && (node.MayReadHalves() || NamesHalves(node.args))) {
    for (Value* output : node.outputs) {
      if (is_open(output)) output->follows_halves = true;
    }
  }
  return NoMatch();
}

}  // namespace

void RegisterInference(Registry& registry) {
  for (const Stage stage : {Stage::kMeaning, Stage::kSimplify, Stage::kLayout, Stage::kFuse}) {
    registry.Add({"infer", stage, {}, Infer});
  }
}

}  // namespace caffe2_lite
