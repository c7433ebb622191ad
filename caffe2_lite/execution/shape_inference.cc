#include "caffe2_lite/execution/shape_inference.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/graph/build_graph.h"

namespace caffe2_lite {
namespace {

// Enough for any list of sizes, axes or scales, and for what such a list is cut from.
constexpr int64_t kMaxElementsToCompute = 256;

// Makes `graph` a single node, whose inputs are all fed.
const Node& BuildNode(const Op& op, Graph& graph) {
  Net net = {.name = "shapes", .ops = {op}, .outputs = op.outputs};
  net.ops[0].device.clear();
  GraphRequest request = {net, {}, op.outputs, [](const std::string&) -> const Blob* { return nullptr; }};
  std::erase(request.fetches, "");
  for (NameSet seen; const std::string& name : ReadNames(op)) {
    if (seen.Insert(name)) request.feeds.push_back({name});
  }
  BuildGraph(request, graph);
  return graph.nodes().front();
}

}  // namespace

ShapeInference::ShapeInference() : runtime_({.threads = 1, .optimize = false}), caller_(runtime_) {}

void ShapeInference::AddInput(const std::string& name, TensorInfo info) { blobs_[name] = Known{std::move(info)}; }

const TensorInfo* ShapeInference::Find(std::string_view name) const {
  const std::optional<Known>* known = blobs_.Find(name);
  return known != nullptr && known->has_value() ? &(*known)->info : nullptr;
}

const Tensor* ShapeInference::FindValue(std::string_view name) const {
  const std::optional<Known>* known = blobs_.Find(name);
  return known != nullptr && known->has_value() && (*known)->value ? &*(*known)->value : nullptr;
}

bool ShapeInference::Add(const Op& op) {
  std::vector<Known> results = ResultsOf(op);
  for (auto result = results.begin(); const std::string& name : op.outputs) {
    if (!name.empty()) blobs_[name] = results.empty() ? std::nullopt : std::optional(std::move(*result++));
  }
  return !results.empty();
}

std::vector<ShapeInference::Known> ShapeInference::ResultsOf(const Op& op) try {
  Graph graph(runtime_);
  const Node& node = BuildNode(op, graph);
  if (node.schema->is_dynamic()) return {};
  std::vector<Operand> operands(node.inputs.size());
  bool has_values = true;
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (node.inputs[i] == nullptr) continue;
    const std::optional<Known>& input = blobs_[node.input(i).name];
    if (!input || (!input->value && node.schema->ReadsValueOf(i))) return {};
    operands[i] = {&input->info, input->value ? &*input->value : nullptr};
    has_values &= input->value && input->info.size() <= kMaxElementsToCompute;
  }
  SubnetCompiler::CompileFor(runtime_, node);
  const Prepared prepared = PrepareNode(runtime_, node, operands);

  const auto is_small = [](const TensorInfo& info) { return info.size() <= kMaxElementsToCompute; };
  std::vector<Blob> values(node.outputs.size());
  if (prepared.value || (has_values && !node.schema->is_random() && std::ranges::all_of(prepared.outputs, is_small))) {
    values = RunPrepared(node, prepared, operands, caller_);
  }
  std::vector<Known> results;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == nullptr) continue;
    results.push_back({prepared.outputs[i], values[i].empty() ? std::nullopt : std::optional(values[i].tensor())});
  }
  return results;
} catch (const Error&) {
  return {};
}

}  // namespace caffe2_lite
