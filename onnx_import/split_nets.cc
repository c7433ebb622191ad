#include "onnx_import/split_nets.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/execution/fact_analysis.h"
#include "caffe2_lite/operator/randomness.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {

NetPair SplitNets(Net model) {
  std::vector<Op> ops = std::exchange(model.ops, {});
  NetPair nets = {.init = {.name = "init"}, .predict = std::move(model)};
  nets.predict.name = "predict";

  // In a model that quantises its activations, the rewrites want the weights as bytes and not as floats.
  const bool keeps_bytes = std::ranges::count(ops, "QuantizeLinear", &Op::type) > 0;
  NameSet weights = {""};
  const auto is_weight = [&](const std::string& name) { return weights.Contains(name); };
  // Few models compute on their weights, so these are analysed only when one does.
  FactAnalysis facts(FactAnalysis::Reach::kShapes);
  size_t analysed = 0;
  const auto is_half = [&](const std::string& weight) {
    while (analysed < nets.init.ops.size()) facts.Add(nets.init.ops[analysed++]);
    return kHalfTypes.Contains(facts.TypeOf(weight));
  };
  const auto is_constant = [&](const Op& op) {
    if (!std::ranges::all_of(op.inputs, is_weight) || !std::ranges::all_of(CapturedNames(op), is_weight) ||
        IsRandom(op.type, op.args)) {
      return false;
    }
    const Schema* const schema = op.domain == kNativeDomain ? Registry::Global().Find(op.type) : nullptr;
    if (schema == nullptr) return true;
    if (keeps_bytes && schema->decompresses()) return false;
    // A weight is stored in its own type, so arithmetic on halves is left to be folded in float32.
    return !schema->widens_halves() || std::ranges::none_of(op.inputs, is_half);
  };
  for (Op& op : ops) {
    const bool gives_weights = is_constant(op);
    for (size_t i = 0; gives_weights && i < op.outputs.size(); ++i) weights.Insert(op.outputs[i]);
    (gives_weights ? nets.init : nets.predict).ops.push_back(std::move(op));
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
