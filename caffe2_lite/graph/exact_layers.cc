#include "caffe2_lite/graph/exact_layers.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

// Null for a custom operator.
const Schema* NativeSchema(const Op& op) {
  return op.domain == kNativeDomain ? Registry::Global().Find(op.type) : nullptr;
}

void AddNames(const Op& op, bool of_subnets, std::vector<std::string>& names) {
  if (!op.name.empty()) names.push_back(op.name);
  for (const std::string& output : op.outputs) {
    if (!output.empty()) names.push_back(output);
  }
  if (!of_subnets) return;
  for (const Net* subnet : SubnetsOf(op)) {
    for (const Op& inner : subnet->ops) AddNames(inner, of_subnets, names);
  }
}

// A recurrence may run as one kernel with its step net, so it answers to the names in there too. Other subnets are
// matched when they are compiled.
std::vector<std::string> NamesOf(const Op& op) {
  std::vector<std::string> names;
  AddNames(op, /*of_subnets=*/IsProduct(op), names);
  return names;
}

// Whether it counts as the end of the layer that computes its input. A recurrence ends the FC of all its steps.
bool FinishesLayer(const Op& op) {
  const Schema* const schema = NativeSchema(op);
  if (!SubnetsOf(op).empty()) return IsProduct(op);
  return schema != nullptr && !IsProduct(op) &&
         (schema->is_elementwise() || schema->moves_data() || schema->casts() || !schema->channels_last_type().empty());
}

// An activation may be spelt out, as x * Sigmoid(x) is. Marks the element-wise operators that go on from a marked one,
// for as long as all that they read comes from one other operator.
void MarkRestOfActivations(const Net& net, std::vector<bool>& marked) {
  struct Descent {
    size_t source;
    bool is_marked;
  };
  NameMap<std::optional<Descent>> descents;  // Weights and feeds have none.
  for (size_t i = 0; i < net.ops.size(); ++i) {
    const Schema* const schema = NativeSchema(net.ops[i]);
    std::vector<Descent> read;
    for (const std::string& input : net.ops[i].inputs) {
      if (const std::optional<Descent> descent = descents[input]) read.push_back(*descent);
    }
    const bool goes_on = schema != nullptr && schema->is_elementwise() && !read.empty() &&
                         std::ranges::count(read, read[0].source, &Descent::source) == std::ssize(read);
    if (goes_on && std::ranges::any_of(read, &Descent::is_marked)) marked[i] = true;
    for (const std::string& output : net.ops[i].outputs) {
      if (!output.empty()) descents[output] = goes_on ? Descent{read[0].source, marked[i]} : Descent{i, false};
    }
  }
}

// Who reads the elements of a blob. Each outweighs those before it.
enum class Readers : uint8_t { kNone, kFinishKeptLayer, kOthers };

}  // namespace

bool IsProduct(const Op& op) {
  const Schema* const schema = NativeSchema(op);
  return schema != nullptr && schema->cost_rule() != nullptr;
}

std::vector<std::string> LayerNames(const Net& net) {
  std::vector<std::string> names;
  for (const Op& op : net.ops) AddNames(op, /*of_subnets=*/true, names);
  return names;
}

std::vector<bool> KeptExact(const Net& net, std::span<const std::string> patterns) {
  std::vector<bool> kept(net.ops.size());
  if (patterns.empty()) return kept;
  std::vector<std::string> names;
  for (const Op& op : net.ops) AddNames(op, /*of_subnets=*/IsProduct(op), names);
  NameSet matched;
  for (const std::string& name : MatchingNames(patterns, names)) matched.Insert(name);
  const auto is_matched = [&](const std::string& name) { return matched.Contains(name); };
  for (size_t i = 0; i < net.ops.size(); ++i) kept[i] = std::ranges::any_of(NamesOf(net.ops[i]), is_matched);
  MarkRestOfActivations(net, kept);

  NameMap<Readers> readers;
  // The operators into which one node of a model is translated share its name. Those that come before its first product
  // prepare its inputs, and finish no other layer.
  NameSet later_products;
  for (size_t i = net.ops.size(); i-- > 0;) {
    const Op& op = net.ops[i];
    for (const std::string& output : op.outputs) {
      if (std::exchange(readers[output], Readers::kNone) == Readers::kFinishKeptLayer) kept[i] = true;
    }
    if (const Schema* schema = NativeSchema(op); schema != nullptr && schema->reads_only_shapes()) continue;
    const bool passes_on = kept[i] && FinishesLayer(op) && (IsProduct(op) || !later_products.Contains(op.name));
    for (const std::string& input : ReadNames(op))
      readers[input] = std::max(readers[input], passes_on ? Readers::kFinishKeptLayer : Readers::kOthers);
    if (IsProduct(op) && !op.name.empty()) later_products.Insert(op.name);
  }
  return kept;
}

void InheritExactness(Node& fused, std::initializer_list<const Node*> members) {
  for (const Node* member : members) {
    if (member->precision == Precision::kExact) fused.precision = Precision::kExact;
  }
}

}  // namespace caffe2_lite
