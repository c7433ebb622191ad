// On the CPU, joins the element-wise operators that the other rewrites have left into chains.
#include <algorithm>
#include <utility>
#include <vector>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/formula.h"
#include "operators/cpu/tuned/elementwise_chain.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

// A chain keeps all its inputs alive until it runs, and the more it has, the shorter are its blocks.
constexpr int kMaxInputs = 10;
constexpr int kMaxLinks = 24;
// More Expands than this on top of each other stay where they are, which keeps the work linear.
constexpr int kMaxStackedExpands = 4;

bool IsChain(const Node& node) { return node.type() == "ElementwiseChain"; }

// Whether its elements fit a BlockLoop's buffers.
bool IsPlainData(const Value* value) {
  constexpr TypeSet kUnfit = {DType::kUndefined, DType::kString, DType::kComplex64, DType::kComplex128};
  return value == nullptr || !kUnfit.Contains(value->dtype);
}

// Arithmetic on sizes is done while planning, where its nodes are recognised from one layer to the next.
bool MayBeSizes(const Value& value) {
  if (value.rank > 1) return false;
  const std::optional<int64_t> count = value.count().size();
  return count ? *count <= kMaxInferredLength : IndexTypes::kSet.Contains(value.dtype);
}

bool CanBeLink(const Node& node) {
  return node.schema->is_elementwise() && AsElementOperator(*node.op) != nullptr && IsPlainData(node.outputs[0]) &&
         std::ranges::all_of(node.inputs, IsPlainData) && !MayBeSizes(node.output());
}

class ChainBuilder {
 public:
  // Appends a node, or the links of a chain. It may read the result of the node that was appended before it.
  void Append(const Node& node) {
    const int before = static_cast<int>(links_.size());
    for (ChainLink& link : IsChain(node) ? LinksOf(node.args) : std::vector{AsLink(node)}) {
      for (int& input : link.inputs) {
        if (input < 0) continue;
        Value* const value = node.inputs[input];
        input = value == result_ ? ChainLink::kCarried - (static_cast<int>(links_.size()) - before) : IndexOf(value);
      }
      links_.push_back(std::move(link));
    }
    result_ = node.outputs[0];
  }

  bool is_too_large() const { return std::ssize(links_) > kMaxLinks || std::ssize(inputs_) > kMaxInputs; }
  NodeSpec spec() const { return {"ElementwiseChain", inputs_, ElementwiseChainArgs(links_)}; }

 private:
  static ChainLink AsLink(const Node& node) {
    ChainLink link = {node.type(), node.args, {}, node.origin.name};
    for (int i = 0; i < std::ssize(node.inputs); ++i) link.inputs.push_back(node.inputs[i] ? i : ChainLink::kLeftOut);
    return link;
  }

  int IndexOf(Value* value) {
    const auto index = static_cast<int>(std::ranges::find(inputs_, value) - inputs_.begin());
    if (index == std::ssize(inputs_)) inputs_.push_back(value);
    return index;
  }

  std::vector<ChainLink> links_;
  std::vector<Value*> inputs_;
  const Value* result_ = nullptr;
};

// Takes in the producer of an input that nothing else reads. A value with several readers joins once they all have.
RewriteResult FuseElementwise(Graph& graph, Node& node) {
  if (std::ssize(node.inputs) > kMaxInputs || !(IsChain(node) || CanBeLink(node))) return NoMatch();
  RewriteResult result = NoMatch();
  for (const Value* input : node.inputs) {
    const Node* const producer = input != nullptr ? input->producer : nullptr;
    if (producer == nullptr || std::ssize(producer->inputs) > kMaxInputs) continue;
    if (!(IsChain(*producer) || CanBeLink(*producer)) || !input->IsPrivateTo(node)) continue;
    ChainBuilder chain;
    chain.Append(*producer);
    chain.Append(node);
    if (chain.is_too_large()) {
      result = Declined("the chain is full");
      continue;
    }
    graph.Replace(node, chain.spec());
    return Applied();
  }
  return result;
}

int StackedExpands(const Value& value) {
  int count = 0;
  for (const Value* below = &value; count <= kMaxStackedExpands && below->ProducedBy("Expand") != nullptr; ++count) {
    below = below->producer->inputs[0];
  }
  return count;
}

// f(Expand(x), y) is Expand(f(x, y)), and that Expand costs nothing if y has already stretched the result. JAX and
// TensorFlow spell out every broadcast so. Integers are left alone, since a zero divisor that an Expand to an empty
// shape drops must raise no error.
RewriteResult ExpandLater(Graph& graph, Node& node) {
  if (std::ssize(node.inputs) > Row::kMaxInputs || !CanBeLink(node) ||
      IntegerTypes::kSet.Contains(node.output().dtype) || !AsElementOperator(*node.op)->BroadcastsFreely()) {
    return NoMatch();
  }
  for (Value* const input : node.inputs) {
    const Node* const expand = PrivateProducer(*input, "Expand", node);
    if (expand == nullptr || !IsPlainData(expand->inputs[0]) || StackedExpands(*input) > kMaxStackedExpands) continue;
    NodeSpec unexpanded = {node.type(), node.inputs, node.args};
    std::ranges::replace(unexpanded.inputs, input, expand->inputs[0]);
    Value& result = graph.Insert(node, std::move(unexpanded));
    result.name = node.output().name;
    graph.Replace(node, {"Expand", {&result, expand->inputs[1]}, {}, expand});
    return Applied();
  }
  return NoMatch();
}

}  // namespace

void RegisterElementwiseFusion(Registry& registry) {
  registry.Add({"expand-later", Stage::kChain, {}, ExpandLater, Target::kHost});
  registry.Add({"fuse-elementwise", Stage::kChain, {}, FuseElementwise, Target::kHost});
}

}  // namespace caffe2_lite
