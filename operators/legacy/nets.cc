// Lowering whole nets, and telling their inputs from their weights.
#include <algorithm>
#include <iterator>
#include <utility>

#include "caffe2_lite/net/legacy.h"
#include "operators/legacy/lowering.h"

namespace caffe2_lite {
namespace {

using legacy::Context;

bool IsLayer(const Op& op) {
  constexpr std::string_view kOthers[] = {"AffineChannel", "InstanceNorm", "PRelu", "SpatialBN"};
  return op.type.starts_with("Conv") || op.type.starts_with("FC") || std::ranges::count(kOthers, op.type) > 0;
}

// One zero, as Caffe2's exporters wrote it so that the blob would exist.
bool IsDummy(const Op& fill) try {
  if (!IsLegacy(fill) || !fill.inputs.empty()) return false;
  if (fill.type == "ConstantFill") return fill.args.Ints("shape") == Shape{1} && !fill.args.Has("value");
  return fill.type == "GivenTensorFill" && fill.args.Ints("shape") == Shape{1, 1} &&
         fill.args.Floats("values") == std::vector<float>{0};
} catch (const Error&) {
  return false;  // Its rule reports that.
}

// The external inputs that the init net does not fill, and those that it fills with a dummy and that are no layer's
// parameter. If there are none, the first is the input, since that is where Caffe2 bound a list of one.
std::vector<ValueInfo> FindInputs(const NetPair& nets) {
  NameMap<bool> is_dummy;
  for (const Op& op : nets.init.ops) {
    for (const std::string& name : op.outputs) is_dummy[name] = IsDummy(op);
  }
  NameSet data;
  for (const Op& op : nets.predict.ops) {
    for (size_t i = 0; i < op.inputs.size() && (i == 0 || !IsLayer(op)); ++i) data.Insert(op.inputs[i]);
  }
  NameSet names;
  for (const std::string& name : nets.predict.inputs) names.Insert(name);
  for (const std::string& name : FreeNames(nets.predict)) names.Insert(name);
  std::vector<ValueInfo> inputs;
  for (std::string& name : names.ToList()) {
    const bool* const filled = is_dummy.Find(name);
    if (filled == nullptr || (*filled && data.Contains(name))) inputs.push_back({std::move(name)});
  }
  if (inputs.empty() && names.size() > 0) inputs.push_back({names.ToList()[0]});
  return inputs;
}

// Any blob of one element might be a dummy, and then what is fed has another rank.
void DistrustDummies(const Net& net, Facts& facts) {
  for (const std::string& name : FreeNames(net)) {
    const Shape* const shape = facts.ShapeOf(name);
    if (shape != nullptr && NumElements(*shape) <= 1) facts.Declare({name});
  }
}

void Prepend(std::vector<Op> ops, Net& net) {
  net.ops.insert(net.ops.begin(), std::make_move_iterator(ops.begin()), std::make_move_iterator(ops.end()));
}

void Report(const std::vector<std::string>& problems) {
  C2L_CHECK(problems.size() != 1, problems[0]);
  C2L_CHECK(problems.empty(), "the nets have ", problems.size(), " problems:\n  ", Join(problems, "\n  "));
}

}  // namespace

NetPair LowerLegacy(NetPair nets, std::vector<std::string>* problems) {
  auto& [init, predict] = nets;
  if (!HasLegacyOps(init) && !HasLegacyOps(predict)) return nets;
  if (predict.input_info.empty()) predict.input_info = FindInputs(nets);
  if (predict.outputs.empty() && !predict.ops.empty() && !predict.ops.back().outputs.empty()) {
    predict.outputs = {predict.ops.back().outputs[0]};
  }

  Context context;
  context.names.Reserve(init);
  context.names.Reserve(predict);
  std::vector<std::string> found = LowerOps(init, context);
  DistrustDummies(predict, context.facts);
  for (const ValueInfo& input : predict.input_info) context.facts.Declare(input);
  const size_t for_init = context.constants.size();
  std::ranges::move(LowerOps(predict, context), std::back_inserter(found));
  for (const Op& constant : std::span(context.constants).subspan(for_init))
    predict.inputs.push_back(constant.outputs[0]);
  Prepend(std::move(context.constants), init);

  if (problems == nullptr) Report(found);
  if (problems != nullptr) std::ranges::move(found, std::back_inserter(*problems));
  return nets;
}

Net LowerLegacy(Net net, const TensorMap& weights) {
  Context context;
  context.names.Reserve(net);
  for (const auto& [name, tensor] : weights) context.facts.Add({"GivenTensorFill", {}, {name}, {{"values", tensor}}});
  Report(LowerOps(net, context));
  Prepend(std::move(context.constants), net);
  return net;
}

}  // namespace caffe2_lite
