#include "caffe2_lite/graph/graph.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

bool IsUsed(const Value* value) { return value != nullptr && (value->fetched || !value->uses.empty()); }

bool HasUsedOutput(Node& node) {
  for (size_t tried = 0; tried < node.outputs.size(); ++tried) {
    if (IsUsed(node.outputs[node.used_output])) return true;
    node.used_output = (node.used_output + 1) % node.outputs.size();
  }
  return false;
}

std::vector<bool> Present(const std::vector<Value*>& values) { return {values.begin(), values.end()}; }

}  // namespace

bool Value::MayBeHalf() const { return dtype == DType::kUndefined ? follows_halves : kHalfTypes.Contains(dtype); }

Node* Value::ProducedBy(std::string_view type) const {
  return producer != nullptr && producer->type() == type && producer->outputs[0] == this ? producer : nullptr;
}

bool Value::IsPrivateTo(const Node& node) const {
  return !fetched && (producer == nullptr || producer->device == node.device) &&
         std::ranges::all_of(uses, [&](const Use& use) { return use.node == &node; });
}

bool Node::MayReadHalves() const {
  return std::ranges::any_of(inputs, [](const Value* input) { return input != nullptr && input->MayBeHalf(); });
}

void Node::CreateOperator() {
  inputs.resize(schema->CheckInputs(Present(inputs)));
  outputs.resize(schema->CheckOutputs(Present(outputs)));
  op = schema->Create(args);
}

Value& Graph::AddValue(std::string name) {
  Value& value = values_.emplace_back();
  value.id = static_cast<int>(values_.size()) - 1;
  value.name = std::move(name);
  return value;
}

Value& Graph::AddFeed(std::string name) {
  Value& value = AddValue(std::move(name));
  value.fed = true;
  feeds_.push_back(&value);
  return value;
}

void Graph::AddFetch(Value& value) {
  value.fetched = true;
  fetch_positions_.emplace(&value, fetches_.size());
  fetches_.push_back(&value);
}

Value& Graph::AddConstant(Blob value, std::string name) {
  Value& constant = AddValue(std::move(name));
  if (value.is_tensor()) static_cast<Fact&>(constant) = Fact::Of(value.tensor().dtype(), value.tensor().shape());
  constant.constant = std::move(value);
  return constant;
}

Node& Graph::Link(std::list<Node>::const_iterator before, Node node, const std::vector<Value*>& captured) {
  try {
    node.CreateOperator();
  } catch (const Error& error) {
    Fail(node.origin.location, ": ", error);
  }
  node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());

  const auto position = nodes_.insert(before, std::move(node));
  Node& linked = *position;
  linked.position = position;
  linked.input_uses.resize(linked.inputs.size());
  for (size_t i = 0; i < linked.inputs.size(); ++i) {
    if (Value* input = linked.inputs[i]) linked.input_uses[i] = input->uses.insert(input->uses.end(), {&linked, i});
  }
  for (Value* output : linked.outputs) {
    if (output != nullptr) output->producer = &linked;
  }
  return linked;
}

Value& Graph::Insert(const Node& before, NodeSpec spec) {
  Node node;
  // A custom operator is known only by its node.
  const bool is_like_origin = spec.origin != nullptr && spec.origin->type() == spec.type;
  node.schema = is_like_origin ? spec.origin->schema : Registry::Global().Find(spec.type);
  C2L_CHECK(node.schema != nullptr, "a rewrite asks for the unknown operator ", spec.type);
  node.args = std::move(spec.args);
  node.inputs = std::move(spec.inputs);
  while (node.outputs.size() < spec.outputs) node.outputs.push_back(&AddValue({}));
  const Node& origin = spec.origin != nullptr ? *spec.origin : before;
  node.origin = origin.origin;
  node.device = origin.device;
  node.precision = origin.precision;
  edits_.inserted.push_back(node.schema);
  Node& inserted = Link(before.position, std::move(node), {});
  InferFacts(inserted);
  return inserted.output();
}

Value& Graph::Interpose(Value& value, NodeSpec spec) {
  Node& producer = *value.producer;
  Value& before = AddValue(value.name);
  before.rank = value.rank;
  before.producer = &producer;
  *std::ranges::find(producer.outputs, &value) = &before;
  Node node;
  node.schema = Registry::Global().Find(spec.type);
  node.args = std::move(spec.args);
  node.inputs = std::move(spec.inputs);
  node.inputs.insert(node.inputs.begin(), &before);
  node.outputs = {&value};
  node.origin = producer.origin;
  node.device = producer.device;
  node.precision = producer.precision;
  edits_.inserted.push_back(node.schema);
  Link(std::next(producer.position), std::move(node), {});
  return before;
}

void Graph::SetInput(Node& node, int input, Value& value) {
  Value& old = *std::exchange(node.inputs[input], &value);
  value.uses.splice(value.uses.end(), old.uses, node.input_uses[input]);
  EraseIfUnused(old);
}

void Graph::Replace(Value& old, Value& replacement) {
  for (const Use& use : old.uses) use.node->inputs[use.input] = &replacement;
  replacement.uses.splice(replacement.uses.end(), old.uses);
  replacement.fetched |= std::exchange(old.fetched, false);
  while (auto fetch = fetch_positions_.extract(&old)) {
    fetches_[fetch.mapped()] = &replacement;
    fetch_positions_.emplace(&replacement, fetch.mapped());
  }
  if (replacement.name.empty()) replacement.name = old.name;
  if (!replacement.rank) replacement.rank = old.rank;
  if (replacement.dtype == DType::kUndefined) replacement.dtype = old.dtype;
  EraseIfUnused(old);
}

Value& Graph::Replace(Node& node, NodeSpec spec) {
  const size_t count = std::min(spec.outputs, node.outputs.size());
  const Node& replacement = *Insert(node, std::move(spec)).producer;
  for (size_t i = 0; i < count; ++i) {
    Value* const old = node.outputs[i];
    if (old == nullptr) continue;
    if (old->dtype != DType::kUndefined) replacement.outputs[i]->dtype = old->dtype;
    Replace(*old, *replacement.outputs[i]);
  }
  return replacement.output();
}

void Graph::EraseIfUnused(Value& value) {
  if (IsUsed(&value)) return;
  std::vector<Value*> pending = {&value};
  while (!pending.empty()) {
    Value& candidate = *pending.back();
    pending.pop_back();
    if (IsUsed(&candidate)) continue;
    candidate.constant.reset();
    Node* node = candidate.producer;
    if (node == nullptr || node->erased || HasUsedOutput(*node)) continue;
    node->erased = true;
    edits_.erased.push_back(node->schema);
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      Value* const input = node->inputs[i];
      if (input == nullptr) continue;
      input->uses.erase(node->input_uses[i]);
      pending.push_back(input);
    }
  }
}

void Graph::Sweep() {
  for (Value& value : values_) {
    if (value.producer != nullptr || value.constant) EraseIfUnused(value);
  }
  for (auto node = nodes_.begin(); node != nodes_.end();) {
    if (!node->erased) {
      ++node;
      continue;
    }
    for (Value* output : node->outputs) {
      if (output != nullptr) output->producer = nullptr;
    }
    node = nodes_.erase(node);
  }
}

}  // namespace caffe2_lite
