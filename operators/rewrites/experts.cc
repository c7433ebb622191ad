// Puts the experts of a mixture on the packed GEMM.
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/nn/grouped_matmul.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

RewriteResult PackExperts(Graph& graph, Node& product) {
  const Value& w = product.input(GroupedMatMulArgs::kWeights);
  if (w.tensor() == nullptr) return Declined("the weights are not constant");
  if (w.tensor()->size() == 0) return NoMatch();
  if (!ComputesInFloat32(w.dtype)) return Declined("there is no packed kernel for the element type");
  if (!ArgsOf<GroupedMatMulArgs>(product).transposed) return Declined("the weights are not [groups, N, K]");
  graph.Replace(product, {"PackedGroupedMatMul", product.inputs, product.args});
  return Applied();
}

}  // namespace

void RegisterExperts(Registry& registry) {
  registry.Add({"pack-experts", Stage::kFuse, {"GroupedMatMul"}, PackExperts, Target::kHost});
}

}  // namespace caffe2_lite
