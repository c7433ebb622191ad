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
  FactAnalysis facts(FactAnalysis::Reach::kShapes);  // Of the weights.
  const auto is_weight = [&](const std::string& name) { return weights.Contains(name); };
  const auto is_half = [&](const std::string& name) { return kHalfTypes.Contains(facts.TypeOf(name)); };
  for (Op& op : ops) {
    // A weight is stored in its own type, so arithmetic on halves is left to be folded in float32.
    const Schema* const schema = op.domain == kNativeDomain ? Registry::Global().Find(op.type) : nullptr;
    const bool computes_on_halves =
        schema != nullptr && schema->widens_halves() && std::ranges::any_of(op.inputs, is_half);
    const bool stays_compressed = keeps_bytes && schema != nullptr && schema->decompresses();
    const bool is_constant = std::ranges::all_of(op.inputs, is_weight) &&
                             std::ranges::all_of(CapturedNames(op), is_weight) && !IsRandom(op.type, op.args) &&
                             !stays_compressed && !computes_on_halves;
    if (is_constant) {
      facts.Add(op);
      for (const std::string& name : op.outputs) weights.Insert(name);
    }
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
