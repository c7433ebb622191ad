#include "caffe2_lite/execution/evaluate.h"

#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/execution/check_facts.h"
#include "caffe2_lite/execution/prepare_hook.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/operator/identity.h"

namespace caffe2_lite {
namespace {

std::vector<Blob> RunDynamic(const Node& node, std::span<const Blob* const> inputs, Caller& caller) {
  std::vector<Blob> outputs(node.outputs.size());
  try {
    static_cast<const DynamicOperator&>(*node.op).Run(inputs, outputs, caller);
    for (const Blob& output : outputs) {
      if (output.is_tensor()) CheckRank(output.tensor().shape());
    }
  } catch (const Error& error) {
    FailAt(node, error, inputs);
  }
  if (ChecksFacts()) CheckFacts(node, inputs, outputs);
  return outputs;
}

}  // namespace

void FailAt(const Node& node, const Error& error, std::span<const std::string> inputs) {
  std::vector<std::string> listed;
  for (int i = 0; i < std::ssize(node.inputs) - std::ssize(node.captures); ++i) {
    if (node.inputs[i] == nullptr) continue;
    const std::string& name = node.input(i).name;
    listed.push_back(StrCat(node.schema->InputName(i), " = ", name.empty() ? "" : Quoted(name) + " ", inputs[i]));
  }
  Fail(node.origin.location, ": ", error, listed.empty() ? "" : "\n  ", Join(listed, ", "));
}

void FailAt(const Node& node, const Error& error, std::span<const Operand> inputs) {
  std::vector<std::string> described;
  for (const Operand& input : inputs) {
    described.push_back(input.info != nullptr ? StrCat(input.info->dtype, input.info->shape) : "");
  }
  FailAt(node, error, described);
}

void FailAt(const Node& node, const Error& error, std::span<const Blob* const> inputs) {
  std::vector<std::string> described;
  for (const Blob* input : inputs) described.push_back(input != nullptr ? Describe(*input) : "");
  FailAt(node, error, described);
}

Prepared PrepareNode(Runtime& runtime, const Node& node, const std::vector<Operand>& inputs) {
  try {
    const auto prepare = [&](Precision precision) {
      PrepareContext ctx(runtime, *node.schema, inputs, {node.outputs.begin(), node.outputs.end()}, precision);
      return ctx.Finish(static_cast<const Operator&>(*node.op).Prepare(ctx));
    };
    PrepareHook* const hook = PrepareHook::Current();
    Prepared prepared = hook != nullptr ? hook->Prepare(node, prepare) : prepare(node.precision);
    if (ChecksFacts()) CheckFacts(runtime, node, inputs, prepared);
    return prepared;
  } catch (const Error& error) {
    FailAt(node, error, inputs);
  }
}

std::vector<Blob> RunPrepared(const Node& node, const Prepared& prepared, std::span<const Operand> inputs,
                              Caller& caller) {
  std::vector<Blob> outputs(node.outputs.size());
  if (prepared.value || prepared.aliases_input) {
    outputs[0] = prepared.value ? *prepared.value : inputs[0].value->Reshaped(prepared.outputs[0].shape);
    return outputs;
  }
  try {
    std::vector<const void*> in(inputs.size());
    std::vector<void*> out(outputs.size());
    for (size_t i = 0; i < in.size(); ++i) {
      if (inputs[i].info != nullptr && !prepared.Absorbs(i)) in[i] = inputs[i].value->raw_data();
    }
    for (size_t i = 0; i < out.size(); ++i) {
      if (node.outputs[i] == nullptr) continue;
      Tensor tensor = Tensor::Uninitialized(prepared.outputs[i].dtype, prepared.outputs[i].shape);
      out[i] = tensor.mutable_raw_data();
      outputs[i] = std::move(tensor);
    }
    if (prepared.kernel) {
      prepared.kernel({in.data(), out.data(), caller.arena().Get(prepared.scratch_bytes), caller.threads(), nullptr});
    }
  } catch (const Error& error) {
    FailAt(node, error, inputs);
  }
  return outputs;
}

std::vector<Blob> Evaluate(Runtime& runtime, const Node& node, std::span<const Blob* const> inputs, Caller& caller) {
  CheckInterrupt();
  if (node.schema->is_dynamic()) return RunDynamic(node, inputs, caller);
  if (IsIdentity(*node.op)) return {*inputs[0]};
  std::vector<TensorInfo> infos(inputs.size());
  std::vector<Operand> operands(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    if (!inputs[i]->is_tensor()) FailAt(node, Error("every input must be a tensor"), inputs);
    infos[i] = InfoOf(inputs[i]->tensor());
    operands[i] = {&infos[i], &inputs[i]->tensor(), node.inputs[i]->constant.has_value()};
  }
  const Prepared prepared = PrepareNode(runtime, node, operands);
  // A weight that is folded into another has no reason to stay in memory.
  std::vector<Tensor> transients(prepared.kernel ? inputs.size() : 0);
  for (size_t i = 0; i < transients.size(); ++i) {
    if (inputs[i] != nullptr && !prepared.Absorbs(i))
      operands[i].value = &(transients[i] = Transient(inputs[i]->tensor()));
  }
  return RunPrepared(node, prepared, operands, caller);
}

}  // namespace caffe2_lite
