#include "onnx_import/split_nets.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/operator/randomness.h"

namespace caffe2_lite {

NetPair SplitNets(Net model) {
  std::vector<Op> ops = std::exchange(model.ops, {});
  NetPair nets = {.init = {.name = "init"}, .predict = std::move(model)};
  nets.predict.name = "predict";

  // In a model that quantises its activations, the rewrites want the weights as bytes and not as floats.
  const bool keeps_bytes = std::ranges::count(ops, "QuantizeLinear", &Op::type) > 0;
  NameSet weights = {""};
  const auto is_weight = [&](const std::string& name) { return weights.Contains(name); };
  for (Op& op : ops) {
    const bool is_constant = std::ranges::all_of(op.inputs, is_weight) &&
                             std::ranges::all_of(CapturedNames(op), is_weight) && !IsRandom(op.type, op.args) &&
                             !(keeps_bytes && op.type == "DequantizeLinear");
    for (size_t i = 0; is_constant && i < op.outputs.size(); ++i) weights.Insert(op.outputs[i]);
    (is_constant ? nets.init : nets.predict).ops.push_back(std::move(op));
  }

  NameSet declared;
  for (const std::string& name : nets.predict.inputs) declared.Insert(name);
  for (std::string& name : FreeNames(nets.predict)) {
    if (!declared.Contains(name)) nets.predict.inputs.push_back(std::move(name));
  }
  std::ranges::copy_if(nets.predict.inputs, std::back_inserter(nets.init.outputs), is_weight);
  return nets;
}

}  // namespace caffe2_lite
