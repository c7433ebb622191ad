// Instance and group normalisation as exporters spell them out.
#include <algorithm>
#include <cmath>
#include <vector>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/math/args.h"
#include "operators/nn/normalization.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

const Tensor* Floats(const Value& value) {
  return value.tensor() != nullptr && value.dtype == DType::kFloat32 ? value.tensor() : nullptr;
}

// Whether `reshape` gives its result the shape of `x`.
bool Restores(const Node& reshape, const Value& x) {
  const Node* shape = reshape.input(1).ProducedBy("Shape");
  if (shape != nullptr && shape->args.empty() && shape->inputs[0] == &x) return true;
  const std::optional<Dims> result = reshape.output().shape();
  return result && x.shape() && std::ranges::equal(*result, *x.shape(), &Dim::Is);
}

// A size of 0 stands for the input's, unless the result is known to have it.
bool KeepsTheBatch(const Node& reshape) {
  const Tensor* sizes = reshape.input(1).tensor();
  const bool copies = sizes != nullptr && sizes->dtype() == DType::kInt64 && sizes->data<int64_t>()[0] == 0 &&
                      reshape.output().dim(0).size() != 0;
  return copies || reshape.output().dim(0).Is(reshape.input(0).dim(0));
}

// PyTorch writes GroupNorm as an InstanceNormalization of [batch, groups, the rest]. The Mul and the Add that follow
// are folded in afterwards.
RewriteResult FuseGroupNorm(Graph& graph, Node& reshape) {
  const Node* norm = PrivateProducer(reshape.input(0), "InstanceNormalization", reshape);
  const Node* grouping = norm != nullptr ? norm->input(0).ProducedBy("Reshape") : nullptr;
  if (grouping == nullptr || grouping->output().rank != 3 || !Restores(reshape, grouping->input(0))) return NoMatch();
  Value& x = grouping->input(0);
  if (x.rank.value_or(0) < 3) return NoMatch();
  const std::optional<int64_t> groups = grouping->output().dim(1).size();
  const std::optional<int64_t> channels = x.dim(1).size();
  if (!groups || !channels || *groups == 0 || *channels % *groups != 0 || !KeepsTheBatch(*grouping))
    return Declined("the groups may not be whole channels of one sample");
  if (norm->input(1).SizeAlong(0, 1) != groups) return NoMatch();
  const float epsilon = ArgsOf<GroupNormArgs>(*norm).epsilon;
  graph.Replace(reshape, {"GroupNormalization",
                          {&x, norm->inputs[1], norm->inputs[2]},
                          {{"num_groups", *groups}, {"epsilon", epsilon}},
                          norm});
  return Applied();
}

// A Mul or an Add by channel joins the scale and the bias of the normalisation before it.
RewriteResult FoldIntoGroupNorm(Graph& graph, Node& node) {
  for (const int side : {0, 1}) {
    const Value& normalized = node.input(side);
    const Node* norm = normalized.producer;
    const Tensor* operand = Floats(node.input(1 - side));
    if (norm == nullptr || FindArgs<GroupNormArgs>(*norm) == nullptr || operand == nullptr) continue;
    const int rank = normalized.rank.value_or(0);
    const int64_t channels = operand->size();
    const int axis = operand->rank() - rank + 1;
    if (rank < 3 || axis < 0 || axis > 1 || operand->shape()[axis] != channels || normalized.dim(1).size() != channels)
      continue;
    const Tensor* scale = Floats(norm->input(1));
    const Tensor* bias = Floats(norm->input(2));
    if (scale == nullptr || bias == nullptr) return Declined("the scale or the bias is not constant");
    const Shape groups = {ArgsOf<GroupNormArgs>(*norm).GroupsOf(channels)};
    const Shape& shape = scale->shape();
    if (channels == 0 || channels % groups[0] != 0 || bias->shape() != shape ||
        (shape != groups && shape != Shape{channels}))
      return NoMatch();
    if (!normalized.IsPrivateTo(node)) return Declined("the normalisation is kept or shared");

    const bool multiplies = node.type() == "Mul";
    std::vector<float> scales(channels);
    std::vector<float> biases(channels);
    for (int64_t c = 0; c < channels; ++c) {
      const int64_t at = c / (channels / shape[0]);
      const float by = operand->data<float>()[c];
      scales[c] = scale->data<float>()[at] * (multiplies ? by : 1);
      biases[c] = multiplies ? bias->data<float>()[at] * by : bias->data<float>()[at] + by;
      if (!std::isfinite(scales[c] + biases[c])) return Declined("a factor is not finite");
    }
    graph.Replace(node, {norm->type(),
                         {norm->inputs[0], &graph.AddConstant(Tensor::FromValues({channels}, scales)),
                          &graph.AddConstant(Tensor::FromValues({channels}, biases))},
                         norm->args,
                         norm});
    return Applied();
  }
  return NoMatch();
}

// Whether it is a ReduceMean that keeps all axes and reduces those between the first and the last.
bool AveragesPixels(const Node* mean) {
  const std::optional<NamedAxes> named = mean != nullptr ? AxesInInput(*mean, 1) : std::nullopt;
  const int rank = named ? mean->input(0).rank.value_or(0) : 0;
  if (rank < 3 || !ArgsOf<ReduceArgs>(*mean).keep_dims) return false;
  Shape axes = std::get<Shape>(named->axes);
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  return std::ssize(axes) == rank - 2 && axes.front() == 1 && axes.back() == rank - 2 &&
         std::ranges::adjacent_find(axes) == axes.end();
}

// The mean of (x - mean(x))^2, once the channels are last. What is left of the normalisation is element-wise, and so
// takes one pass together with whatever follows, as AdaIN's scale and shift do.
RewriteResult FuseMoments(Graph& graph, Node& variance) {
  const Node* square = variance.input(0).producer;
  if (square == nullptr || square->inputs.size() != 2 || square->inputs[0] == nullptr) return NoMatch();
  const Node* sub = square->input(0).ProducedBy("Sub");
  if (sub == nullptr || !IsSquareOf(variance.input(0), sub->output()) || !AveragesPixels(&variance)) return NoMatch();
  Node* mean = sub->input(1).ProducedBy("ReduceMean");
  if (!AveragesPixels(mean) || mean->inputs[0] != sub->inputs[0]) return NoMatch();
  if (sub->input(0).dtype != DType::kFloat32) return Declined("the input may not be float32");
  if (mean->device != variance.device || sub->device != variance.device) return NoMatch();
  const Node& moments =
      *graph.Insert(*mean, {.type = "ChannelsLastMoments", .inputs = {sub->inputs[0]}, .outputs = 2}).producer;
  graph.Replace(mean->output(), moments.output(0));
  graph.Replace(variance.output(), moments.output(1));
  return Applied();
}

}  // namespace

void RegisterGroupNormRewrites(Registry& registry) {
  registry.Add({"fuse-group-norm", Stage::kSimplify, {"Reshape"}, FuseGroupNorm});
  registry.Add({"fold-into-group-norm", Stage::kSimplify, {"Mul", "Add"}, FoldIntoGroupNorm});
  registry.Add({"fuse-moments", Stage::kFuse, {"ReduceMean"}, FuseMoments, Target::kHost});
}

}  // namespace caffe2_lite
