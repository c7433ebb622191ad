#include "operators/rewrites/view_chain.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "operators/rewrites/match.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

// These bound the work for each reader, which keeps a pass linear.
constexpr int kMaxChainLength = 24;
constexpr int kMaxShapeNodes = 24;

// Whether a value follows from constants and shapes alone, and so is known while preparing.
bool FollowsFromShapes(const Value& value) {
  std::vector<const Value*> pending = {&value};
  for (int visited = 0; !pending.empty() && visited < kMaxShapeNodes; ++visited) {
    const Value* next = pending.back();
    pending.pop_back();
    if (next == nullptr || next->constant) continue;
    const Node* node = next->producer;
    if (node == nullptr || node->schema->is_dynamic() || node->schema->is_random()) return false;
    if (node->schema->reads_only_shapes()) continue;
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return pending.empty();
}

bool HasOneElement(const Value& value) { return value.tensor() != nullptr && value.tensor()->size() == 1; }

bool MayBeScalar(const Value& value) {
  if (value.constant) return HasOneElement(value) && value.dtype == DType::kFloat32;
  return value.rank && *value.rank <= 1 && FollowsFromShapes(value);
}

}  // namespace

bool IsReshape(const Node& node) { return node.schema->reshapes(node); }

bool HasOneReaderOfElements(const Value& value) {
  const auto reads_elements = [](const Use& use) { return !use.node->schema->reads_only_shapes(); };
  return !value.fetched && std::ranges::count_if(value.uses, reads_elements) == 1;
}

ViewChain::ViewChain(Value& last, bool scalings) : last_(&last) {
  Value* value = &last;
  for (int length = 0; length < kMaxChainLength && value->producer != nullptr; ++length) {
    if (IsReshape(*value->producer)) {
      value = value->producer->inputs[0];
    } else if (const std::optional<Step> step = StepTo(*value, scalings)) {
      steps_.push_back(*step);
      value = step->input;
    } else {
      break;
    }
  }
  root_ = value;
}

bool ViewChain::transposes() const { return std::ranges::count(steps_, ViewKind::kTranspose, &Step::kind) > 0; }

std::optional<ViewChain::Step> ViewChain::StepTo(Value& output, bool scalings) {
  const Node& node = *output.producer;
  const std::string& type = node.type();
  const auto step = [&](ViewKind kind, int input = 0) { return Step{kind, node.inputs[input], &output}; };
  if (type == "Transpose" && !PermOf(node).empty()) return step(ViewKind::kTranspose);
  if (type == "Slice") return step(ViewKind::kSlice);
  if (type == "Split") return step(ViewKind::kSplit);
  if (type == "Expand") return step(ViewKind::kExpand);
  if (type == "Gather" && HasOneElement(node.input(1)) && node.input(1).rank <= 1) return step(ViewKind::kGather);
  if (!scalings) return {};
  if (type == "Div" && MayBeScalar(node.input(1))) return step(ViewKind::kDiv);
  if (type == "Mul" && MayBeScalar(node.input(1))) return step(ViewKind::kMul);
  if (type == "Mul" && MayBeScalar(node.input(0))) return step(ViewKind::kMul, 1);
  return {};
}

NodeSpec ViewChain::LayoutSpec(const Step& step) {
  const Node& node = *step.output->producer;
  NodeSpec spec = {"ViewLayout", node.inputs, {{"view", static_cast<int64_t>(step.kind)}}, &node};
  if (step.input != node.inputs[0]) std::swap(spec.inputs[0], spec.inputs[1]);
  if (step.kind == ViewKind::kTranspose) spec.args.Set("perm", PermOf(node));
  if (step.kind == ViewKind::kGather) spec.args.Set("axis", ArgsOf<GatherArgs>(node).axis);
  if (step.kind == ViewKind::kSplit) {
    spec.args.Set("axis", ArgsOf<SplitArgs>(node).axis);
    spec.args.Set("part", std::ranges::find(node.outputs, step.output) - node.outputs.begin());
    spec.args.Set("parts", std::ssize(node.outputs));
  }
  return spec;
}

Value& ViewChain::InsertLayouts(Graph& graph, const Node& reader, std::optional<int> strided_axes,
                                Value* root_layout) const {
  Value* layout = root_layout;
  const auto insert = [&](NodeSpec spec, Value* result) {
    spec.inputs.resize(kViewInputs);
    spec.inputs.insert(spec.inputs.end(), {layout, result});
    layout = &graph.Insert(reader, std::move(spec));
  };
  for (const Step& step : std::views::reverse(steps_)) insert(LayoutSpec(step), step.output);
  NodeSpec end = {"ViewLayout", {last_}, {{"view", static_cast<int64_t>(ViewKind::kEnd)}}};
  if (strided_axes) end.args.Set("strided_axes", int64_t{*strided_axes});
  if (root_layout != nullptr) end.args.Set("must_hold", int64_t{1});
  insert(std::move(end), last_);
  return *layout;
}

Value& ViewChain::LayoutFrom(Value& root_layout, Graph& graph, const Node& reader, int strided_axes) const {
  return InsertLayouts(graph, reader, strided_axes, &root_layout);
}

ViewChain::Operand ViewChain::Read(Graph& graph, const Node& reader, std::optional<int> strided_axes) const {
  Value& layout = InsertLayouts(graph, reader, strided_axes);
  Value& memory = graph.Insert(reader, {"ViewSource", {&source(), last_, &layout}});
  memory.name = source().name;
  return {&memory, &layout};
}

Value& ViewChain::Collapse(Graph& graph, const Node& reader) const {
  Value& layout = InsertLayouts(graph, reader, 0);
  return graph.Insert(reader, {"ViewSource", {&source(), last_, &layout}, {{"dense", int64_t{1}}}});
}

}  // namespace caffe2_lite
