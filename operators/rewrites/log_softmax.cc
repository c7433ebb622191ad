// LogSoftmax where it is spelt out, as in ONNX's function for it. As written, a sum just above 1 rounds to 1, and the
// likeliest class gets a log-probability of exactly 0.
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/math/args.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

// The one axis of a reduction that keeps it. Otherwise nothing.
std::optional<int64_t> KeptAxis(const Node& reduction) {
  const Tensor* const axes = reduction.inputs[1] != nullptr ? reduction.input(1).tensor() : nullptr;
  if (axes == nullptr || axes->dtype() != DType::kInt64 || axes->shape() != Shape{1}) return {};
  return ArgsOf<ReduceArgs>(reduction).keep_dims ? std::optional(*axes->data<int64_t>()) : std::nullopt;
}

// d - Log(ReduceSum(Exp(d))), where d = x - ReduceMax(x).
RewriteResult FuseLogSoftmax(Graph& graph, Node& sub) {
  const Node* const log = PrivateProducer(sub.input(1), "Log", sub);
  const Node* const sum = log != nullptr ? PrivateProducer(log->input(0), "ReduceSum", *log) : nullptr;
  const Node* const exp = sum != nullptr ? PrivateProducer(sum->input(0), "Exp", *sum) : nullptr;
  if (exp == nullptr || exp->inputs[0] != sub.inputs[0]) return NoMatch();
  const Node* const shift = sub.input(0).ProducedBy("Sub");
  const Node* const max = shift != nullptr ? shift->input(1).ProducedBy("ReduceMax") : nullptr;
  if (max == nullptr || max->inputs[0] != shift->inputs[0]) return NoMatch();
  const std::optional<int64_t> axis = KeptAxis(*sum);
  if (!axis || axis != KeptAxis(*max)) return Declined("the reductions may not keep the same single axis");
  graph.Replace(sub, {"LogSoftmax", {shift->inputs[0]}, {{"axis", *axis}}});
  return Applied();
}

}  // namespace

void RegisterLogSoftmaxIdiom(Registry& registry) {
  registry.Add({"fuse-log-softmax", Stage::kSimplify, {"Sub"}, FuseLogSoftmax});
}

}  // namespace caffe2_lite
