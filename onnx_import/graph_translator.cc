#include "onnx_import/graph_translator.h"

#include <algorithm>
#include <array>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/operator/registry.h"
#include "onnx_import/node_translator.h"
#include "onnx_import/rules.h"
#include "onnx_import/sort_nodes.h"

namespace caffe2_lite {
namespace {

// The operators whose result has the element type of their second input.
constexpr std::array<std::string_view, 6> kTypedByWeight = {"Add",           "BatchMatMul", "Conv",
                                                            "ConvTranspose", "FC",          "FCTransposed"};

KnownBlob KnownFrom(const Tensor& value) {
  KnownBlob known{value.dtype(), std::vector<Dimension>()};
  for (const int64_t size : value.shape()) known.shape->push_back({size});
  return known;
}

std::string DescribeWithOpset(const OnnxNode& node) {
  return StrCat(Describe(node), " (domain ", node.domain.empty() ? "ai.onnx" : node.domain, ", ",
                node.opset ? StrCat("opset ", *node.opset) : "no opset", ")");
}

}  // namespace

std::optional<int64_t> KnownBlob::SizeAlong(size_t axis, size_t rank) const {
  return shape && shape->size() == rank ? (*shape)[axis].size : std::nullopt;
}

Net GraphTranslator::Translate(const OnnxGraph& graph, UniqueNames& names, std::vector<std::string>& problems) {
  return GraphTranslator(names, problems, nullptr).Run(graph);
}

Net GraphTranslator::TranslateSubgraph(const OnnxGraph& graph) {
  return GraphTranslator(names_, problems_, this).Run(graph);
}

const KnownBlob* GraphTranslator::Find(const std::string& name) const {
  if (const KnownBlob* known = blobs_.Find(name)) return known;
  return outer_ == nullptr ? nullptr : outer_->Find(name);
}

void GraphTranslator::Append(Op op) {
  Registry::Global().Validate(op);
  if (!op.outputs[0].empty()) blobs_[op.outputs[0]] = KnownResult(op);
  net_.ops.push_back(std::move(op));
}

KnownBlob GraphTranslator::KnownResult(const Op& op) const {
  if (op.domain != kNativeDomain) return {};
  if (op.type == "GivenTensorFill") return KnownFrom(op.args.GetTensor("values"));
  const auto input = [&](size_t index) {
    const KnownBlob* known = Find(op.inputs[index]);
    return known != nullptr ? *known : KnownBlob{};
  };
  // PyTorch shares equal weights through Identity nodes.
  if (op.type == "Copy") return input(0);
  // With a layer's type known, the bounds of an old Clip after it are constants, and so the two can be fused.
  if (op.type == "SpatialBN") return {input(0).dtype};
  return std::ranges::count(kTypedByWeight, op.type) > 0 ? KnownBlob{input(1).dtype} : KnownBlob{};
}

Net GraphTranslator::Run(const OnnxGraph& graph) {
  const std::vector<const OnnxNode*> nodes = SortNodes(graph);
  net_.name = graph.name;
  for (const auto& [name, tensor] : graph.initializers) Append({"GivenTensorFill", {}, {name}, {{"values", tensor}}});
  for (const ValueInfo& input : graph.inputs) AddInput(input);
  for (const OnnxNode* node : nodes) AddNode(*node);
  for (const ValueInfo& output : graph.outputs) {
    if (Find(output.name) == nullptr) {
      problems_.push_back(StrCat("nothing writes ", Quoted(output.name), ", an output of graph ", Quoted(graph.name)));
    }
    net_.outputs.push_back(output.name);
  }
  net_.output_info = graph.outputs;
  return std::move(net_);
}

void GraphTranslator::AddInput(ValueInfo input) {
  input.has_default = blobs_.Find(input.name) != nullptr;
  if (outer_ != nullptr) {
    // IR version 3 lists a subgraph's initializers among its inputs, but they are not parameters.
    if (!blobs_.Add(input.name).second) return;
    net_.inputs.push_back(input.name);
    net_.input_info.push_back(std::move(input));
    return;
  }
  KnownBlob& known = blobs_[input.name];
  if (input.kind == Blob::Kind::kTensor && (input.shape || !input.has_default)) known = {input.dtype, input.shape};
  net_.inputs.push_back(input.name);
  net_.input_info.push_back(std::move(input));
}

void GraphTranslator::AddNode(const OnnxNode& node) {
  NodeTranslator translator(node, *this);
  const size_t first = net_.ops.size();
  try {
    translator.Translate(FindRule(node));
  } catch (const Error& error) {
    problems_.push_back(StrCat(DescribeWithOpset(node), ": ", error.what()));
    net_.ops.resize(first);
    net_.ops.push_back(translator.AsWritten());
  }
  for (const std::string& name : node.outputs) {
    if (!name.empty()) blobs_.Add(name);
  }
}

}  // namespace caffe2_lite
