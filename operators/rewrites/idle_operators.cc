// Drops the operators that a constant input turns off. The importer must keep them, since a feed can stand in for any
// weight.
#include <algorithm>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/rewrites/match.h"
#include "operators/tensor/resize_args.h"

namespace caffe2_lite {
namespace {

RewriteResult DropDropout(Graph& graph, Node& node) {
  const Tensor* const training = node.input(2).tensor();
  if (training == nullptr || training->dtype() != DType::kBool || training->size() != 1 || *training->data<bool>()) {
    return Declined("it may be training");
  }
  Value& x = node.input(0);
  Value* const y = node.outputs[0];
  if (Value* const mask = node.outputs[1]; mask != nullptr && (mask->fetched || !mask->uses.empty())) {
    Value& kept = graph.AddConstant(Tensor::FromValues<bool>({}, {true}));
    graph.Replace(*mask, graph.Insert(node, {"Expand", {&kept, &graph.Insert(node, {"Shape", {&x}})}}));
  }
  if (!node.erased) graph.Replace(*y, x);
  return Applied();
}

// A Resize of opset 10 is one that shrinks and one that grows, and usually one of them has nothing to do.
RewriteResult DropResize(Graph& graph, Node& node) {
  const Tensor* const scales = node.inputs[2] != nullptr ? node.input(2).tensor() : nullptr;
  if (scales == nullptr || scales->dtype() != DType::kFloat32 || scales->rank() != 1 || scales->size() == 0 ||
      node.inputs[1] != nullptr || node.inputs[3] != nullptr ||
      !std::ranges::all_of(scales->values<float>(), [](float scale) { return scale == 1; })) {
    return NoMatch();
  }
  const auto& args = ArgsOf<ResizeArgs>(node);
  if (args.coordinates() != CoordinateMode::kAsymmetric || !args.axes().empty()) return NoMatch();
  if (node.input(0).rank.value_or(scales->size()) != scales->size()) return Declined("the scales do not fit the rank");
  graph.Replace(node.output(), node.input(0));
  return Applied();
}

}  // namespace

void RegisterIdleOperators(Registry& registry) {
  registry.Add({"drop-dropout", Stage::kSimplify, {"Dropout"}, DropDropout});
  registry.Add({"drop-resize", Stage::kSimplify, {"Resize"}, DropResize});
}

}  // namespace caffe2_lite
