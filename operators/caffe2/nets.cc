#include "operators/caffe2/nets.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "caffe2_lite/net/caffe2_dialect.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/caffe2/inputs.h"
#include "operators/caffe2/lowering.h"

namespace caffe2_lite {
namespace {

using caffe2::Context;

// Any blob of one element might be a dummy, and then what is fed has another rank.
void DistrustDummies(const Net& net, FactAnalysis& facts) {
  for (const std::string& name : FreeNames(net)) {
    const Shape* const shape = facts.ShapeOf(name);
    if (shape != nullptr && NumElements(*shape) <= 1) facts.Forget(name);
  }
}

// The rules build on these ranks, so what is fed in such a blob's place is checked against them.
void DeclareRanks(std::vector<std::string> names, const FactAnalysis& facts, Net& init) {
  for (std::string& name : names) {
    if (const std::optional<int> rank = facts.RankOf(name))
      init.output_info.push_back({.name = std::move(name), .shape = std::vector<Dimension>(*rank)});
  }
}

void Prepend(std::vector<Op> ops, Net& net) {
  net.ops.insert(net.ops.begin(), std::make_move_iterator(ops.begin()), std::make_move_iterator(ops.end()));
}

void Report(const std::vector<Error>& problems) {
  C2L_CHECK(problems.size() != 1, problems[0]);
  C2L_CHECK(problems.empty(), "the nets have ", problems.size(), " problems:\n  ", Join(problems, "\n  "));
}

Net LowerNet(Net net, const TensorMap& weights) {
  Context context;
  context.names.Reserve(net);
  for (const auto& [name, tensor] : weights) context.facts.Add({"GivenTensorFill", {}, {name}, {{"values", tensor}}});
  Report(LowerOps(net, context));
  Prepend(std::move(context.constants), net);
  return net;
}

}  // namespace

NetPair LowerCaffe2(NetPair nets, std::vector<Error>* problems) {
  auto& [init, predict] = nets;
  if (!HasCaffe2Ops(init) && !HasCaffe2Ops(predict)) return nets;
  if (predict.input_info.empty()) predict.input_info = caffe2::FindInputs(nets);
  if (predict.outputs.empty() && !predict.ops.empty() && !predict.ops.back().outputs.empty()) {
    predict.outputs = {predict.ops.back().outputs[0]};
  }

  Context context;
  context.names.Reserve(init);
  context.names.Reserve(predict);
  std::vector<Error> found = LowerOps(init, context);
  DistrustDummies(predict, context.facts);
  for (const ValueInfo& input : predict.input_info) context.facts.Declare(input);
  DeclareRanks(WrittenNames(init), context.facts, init);
  // A feed stands for the last value of its name, unless the net also reads that name as it begins.
  NameSet read;
  for (const std::string& name : FreeNames(predict)) read.Insert(name);
  std::vector<std::string> computed = WrittenNames(predict);
  std::erase_if(computed, [&](const std::string& name) { return read.Contains(name); });
  const size_t for_init = context.constants.size();
  std::ranges::move(LowerOps(predict, context), std::back_inserter(found));
  DeclareRanks(std::move(computed), context.facts, init);
  for (const Op& constant : std::span(context.constants).subspan(for_init))
    predict.inputs.push_back(constant.outputs[0]);
  Prepend(std::move(context.constants), init);

  if (problems == nullptr) Report(found);
  if (problems != nullptr) std::ranges::move(found, std::back_inserter(*problems));
  return nets;
}

void RegisterCaffe2Lowering(Registry& registry) { registry.SetCaffe2Lowering(LowerNet); }

}  // namespace caffe2_lite
