// What an operator's size rule and its cost rule work with.
//
// A size rule tells the ranks and the symbolic sizes of the results, from whatever is known of the inputs. It may leave
// anything unknown, and it checks nothing: Prepare does that, and has the last word once all sizes are numbers. If the
// operator is going to fail, the rule may say anything or throw Error. What it has said by then counts.
#pragma once

#include <optional>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/graph/node_args.h"

namespace caffe2_lite {

// The results of a subnet that is given these parameters.
using TraceFacts = FunctionRef<std::vector<Fact>(const Net& subnet, std::vector<Fact> parameters)>;

class SizeContext {
 public:
  SizeContext(const Node& node, std::vector<Fact>& outputs, const TraceFacts* trace)
      : node_(node), outputs_(outputs), trace_(trace) {}

  const Node& node() const { return node_; }
  // The blobs that subnets capture do not count.
  int num_inputs() const { return node_.num_own_inputs(); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  bool HasInput(int index) const { return index < num_inputs() && node_.inputs[index] != nullptr; }
  // Nothing is known of one that is left out.
  const Fact& Input(int index) const;
  std::optional<Dims> ShapeOf(int input) const { return Input(input).shape(); }
  // The same with another size along one axis.
  std::optional<Dims> ShapeWith(int input, int64_t axis, const Dim& size) const;
  // The same with one more axis at the end.
  std::optional<Dims> ShapeThen(int input, const Dim& size) const;
  // One for each element of a short list or a scalar, if their number is known.
  std::optional<Dims> Elements(int input) const;
  // The element of an input that has just one.
  Dim Scalar(int input) const;
  // The elements, if all are numbers. Empty if the input was left out.
  std::optional<Shape> Ints(int input) const;

  // What has been said of an output so far.
  const Fact& Output(int index) const { return outputs_[index]; }

  // These ignore an output that the node does not have. A shape that is nothing changes nothing.
  void SetShape(int output, std::optional<Dims> shape);
  void SetShapes(const std::optional<Dims>& shape);
  void SetRank(int output, std::optional<int64_t> rank);
  // Of output 0, whose shape must be set.
  void SetElements(std::optional<Dims> elements);
  void SetHeldType(DType dtype) { outputs_[0].held_dtype = dtype; }
  // For a result that passes through, from an input or out of a subnet. It keeps a type that only the type rule knows.
  void Set(int output, Fact fact);

  // A Graph looks into no subnet, so there the results are unknown.
  std::vector<Fact> Trace(const Net& subnet, std::vector<Fact> parameters) const;

 private:
  const Node& node_;
  std::vector<Fact>& outputs_;
  const TraceFacts* trace_;
};

// What the node's type rule and size rule tell of each output.
std::vector<Fact> InferResults(const Node& node, const TraceFacts* trace = nullptr);

// Adds that to what the node's outputs know. It is quick if nothing has changed since the last time.
void InferFacts(Node& node);

// The rule that is the member `void Sizes(SizeContext&) const` of the operator's class.
template <class T>
void SizeRuleOf(SizeContext& ctx) {
  OperatorOf<T>(ctx.node()).Sizes(ctx);
}

// These hold for every output.
SizeRule ShapedLike(int input);
SizeRule RankedLike(int input);
SizeRule OfShape(Dims shape);
// The inputs broadcast to it.
void Broadcasts(SizeContext& ctx);
// For results that are no tensors, or whose ranks depend on data.
void NoSizes(SizeContext& ctx);

// A node all of whose operands have sizes that are numbers.
struct CostContext {
  Shape Input(int index) const { return *SizesIn(node.input(index).dims); }
  Shape Output() const { return *SizesIn(node.output().dims); }
  // The number of elements, which a product of several must not overflow.
  static double Count(ShapeView shape) { return static_cast<double>(NumElements(shape)); }

  const Node& node;
  double subnets;  // The multiply-adds of running each of its subnets once.
};

template <class T>
double CostRuleOf(const CostContext& ctx) {
  return OperatorOf<T>(ctx.node).Cost(ctx);
}

}  // namespace caffe2_lite
