// Acts on a custom operator's promise that an output equals an input.
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/operator/custom.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

RewriteResult BypassCopy(Graph& graph, Node& node) {
  const CustomOperator* const custom = CustomOperator::Of(*node.op);
  if (custom == nullptr) return NoMatch();
  for (const auto& [output, input] : custom->promises.copies) {
    Value* const copy = output < node.outputs.size() ? node.outputs[output] : nullptr;
    Value* const source = input < node.inputs.size() ? node.inputs[input] : nullptr;
    if (copy == nullptr || source == nullptr || (copy->uses.empty() && !copy->fetched)) continue;
    graph.Replace(*copy, *source);
    return Applied();
  }
  return NoMatch();
}

}  // namespace

void RegisterCustomCopies(Registry& registry) { registry.Add({"bypass-copy", Stage::kSimplify, {}, BypassCopy}); }

}  // namespace caffe2_lite
