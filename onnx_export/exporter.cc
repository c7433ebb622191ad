#include "onnx_export/exporter.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/net/dependencies.h"
#include "caffe2_lite/operator/custom.h"
#include "caffe2_lite/operator/registry.h"
#include "onnx_export/rules.h"

namespace caffe2_lite::onnx_export {

Exporter::Exporter(const Op& op, Context& context, std::vector<Op>& out)
    : Translator(op.type, op.inputs, op.outputs, context.names), op_(op), context_(context), out_(out) {
  SetAttributes(op.args);
}

void Exporter::Run() {
  // A plug-in's operator in ONNX's domain must mean the same in the opset that is written.
  const CustomDefinition* const supplied = FindCustomOperator(op_.domain, op_.type, op_.version);
  const bool is_supplied = supplied != nullptr && supplied == FindCustomOperator(op_.domain, op_.type, 0);
  C2L_CHECK(!op_.domain.empty() && (op_.domain != "ai.onnx" || is_supplied), ErrorCode::kUnsupported,
            "it is not supported, so its meaning is not known");
  if (op_.domain == kNativeDomain) {
    Registry::Global().Validate(op_);
    FindRule(type())(*this);
    CheckNothingIsIgnored("argument");
    if (!out_.empty() && std::ranges::count(Outputs(), out_.back().outputs[0]) > 0) out_.back().name = op_.name;
    return;
  }
  Op custom = op_;
  for (const auto& [name, value] : op_.args) {
    if (const auto* subnet = std::get_if<std::shared_ptr<const Net>>(&value)) custom.args.Set(name, Subgraph(**subnet));
  }
  out_.push_back(std::move(custom));
}

const Op* Exporter::ProducerOf(const std::string& blob, std::string_view type) const {
  const Op* const op = context_.producers.Find(blob);
  return op != nullptr && op->type == type && op->domain == kNativeDomain ? op : nullptr;
}

std::string Exporter::Delegate(const std::string& type, std::vector<std::string> inputs, Args args) {
  const Op op = {type, std::move(inputs), {NewName(type)}, std::move(args)};
  Exporter(op, context_, out_).Run();
  return op.outputs[0];
}

void Exporter::EmitMicrosoft(std::string type, std::vector<std::string> inputs, std::vector<std::string> outputs,
                             Args args) {
  Emit(std::move(type), std::move(inputs), std::move(outputs), std::move(args));
  out_.back().domain = "com.microsoft";
}

// Each result must come from a node of the subgraph's own.
std::shared_ptr<const Net> Exporter::Subgraph(const Net& subnet) {
  Net graph = ExportOps(subnet, context_);
  NameSet computed;
  for (const Op& op : graph.ops) {
    for (const std::string& name : op.type == "GivenTensorFill" ? std::vector<std::string>() : op.outputs)
      computed.Insert(name);
  }
  graph.output_info.clear();
  for (NameSet seen; std::string & name : graph.outputs) {
    const auto declared = std::ranges::find(subnet.output_info, name, &ValueInfo::name);
    ValueInfo& info = graph.output_info.emplace_back(declared != subnet.output_info.end() ? *declared : ValueInfo());
    if (!computed.Contains(name) || !seen.Insert(name)) {
      name = graph.ops
                 .emplace_back(Op{
                     .type = "Identity", .inputs = {name}, .outputs = {context_.names.New(name)}, .domain = "ai.onnx"})
                 .outputs[0];
    }
    info.name = name;
  }
  return std::make_shared<const Net>(std::move(graph));
}

std::vector<std::string> Exporter::AllOutputs(size_t count) {
  std::vector<std::string> outputs = Outputs();
  outputs.resize(std::max(count, outputs.size()));
  for (std::string& name : outputs) {
    if (name.empty()) name = NewName("unused");
  }
  return outputs;
}

void Exporter::Append(Op op) {
  if (op.type != "GivenTensorFill") op.domain = DomainOf(op.type);
  out_.push_back(std::move(op));
}

Net ExportOps(const Net& net, Context& context) {
  Net all;
  for (const Op& op : net.ops) {
    try {
      Exporter(op, context, all.ops).Run();
    } catch (const Error& error) {
      context.problems.push_back(MakeError(op.type, op.name.empty() ? "" : " " + Quoted(op.name), ", which writes ",
                                           Quoted(Join(op.outputs, ", ")), ": ", error));
    }
    for (const std::string& name : op.outputs) {
      if (!name.empty()) context.producers[name] = op;
    }
  }
  // An input keeps its default even if nothing reads it.
  std::vector<std::string> wanted = net.outputs;
  for (const ValueInfo& input : net.input_info) wanted.push_back(input.name);
  Net graph = {net.name, {}, net.inputs, net.outputs, net.input_info, net.output_info};
  for (const size_t position : OpsNeededFor(all, {}, wanted)) graph.ops.push_back(std::move(all.ops[position]));
  return graph;
}

}  // namespace caffe2_lite::onnx_export
