#include "caffe2_lite/execution/fact_analysis.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

// Enough for any list of sizes, axes or scales, and for what such a list is cut from.
constexpr int64_t kMaxElementsToCompute = 256;

bool IsSmall(const TensorInfo& info) { return info.size() <= kMaxElementsToCompute; }

std::optional<TensorInfo> FixedInfo(const Fact& fact) {
  if (fact.dtype == DType::kUndefined || !fact.count().size()) return {};
  std::optional<Shape> shape = SizesIn(fact.dims);
  return shape ? std::optional(TensorInfo{fact.dtype, std::move(*shape)}) : std::nullopt;
}

// A list whose elements are all numbers, though it comes from a shape that has symbols too.
std::optional<Blob> FixedList(const Fact& fact, const TensorInfo& info) {
  const std::optional<Shape> numbers = fact.elements.empty() ? std::nullopt : SizesIn(fact.elements);
  if (!numbers) return {};
  return IndexTypes::With<bool>::Dispatch(info.dtype, [&]<class T>() {
    return Tensor::FromValues(info.shape, std::vector<T>(numbers->begin(), numbers->end()));
  });
}

std::optional<double> CostOf(const Node& node, bool has_subnets, std::optional<double> subnets) try {
  const auto is_fixed = [](const Value* value) { return value == nullptr || FixedInfo(*value); };
  if (!node.schema->cost_rule()) return has_subnets || node.schema->is_custom() ? std::nullopt : std::optional(0.0);
  if (!subnets || !std::ranges::all_of(node.inputs, is_fixed) || !std::ranges::all_of(node.outputs, is_fixed))
    return {};
  return node.schema->cost_rule()({node, *subnets});
} catch (const Error&) {
  return {};
}

// What runs shape arithmetic.
struct Evaluator {
  Runtime runtime{{.threads = 1, .optimize = false}};
  Caller caller{runtime};
};

}  // namespace

struct FactAnalysis::Shared {
  Dim NewSymbol() { return Dim::Of(++last_symbol); }

  std::optional<Evaluator> evaluator;
  Observer observer;
  std::deque<Entry> entries;
  NameMap<Entry*> inner;  // The blobs of subnets.
  Dim::Symbol last_symbol = 0;
  NameMap<Dim> symbols;
  std::map<Dim::Symbol, std::string> symbol_names;
};

FactAnalysis::FactAnalysis(Reach reach) : shared_(std::make_shared<Shared>()) {
  if (reach == Reach::kValues) shared_->evaluator.emplace();
}

FactAnalysis::FactAnalysis(const FactAnalysis* outer) : shared_(outer->shared_), outer_(outer) {}

void FactAnalysis::Observe(Observer observer) { shared_->observer = std::move(observer); }

void FactAnalysis::Declare(const ValueInfo& info) {
  Fact fact;
  if (info.kind == Blob::Kind::kSequence && !info.is_optional && info.key_dtype == DType::kUndefined) {
    fact.held_dtype = info.dtype;
  }
  if (info.kind == Blob::Kind::kTensor && !info.is_optional) {
    fact.dtype = info.dtype;
    if (info.shape) fact.SetShape(Dims(info.shape->size()));
  }
  for (size_t axis = 0; axis < fact.dims.size(); ++axis) {
    const auto& [size, name] = (*info.shape)[axis];
    if (size >= 0) fact.dims[axis] = *size;
    if (size || name.empty()) continue;
    const auto [symbol, is_new] = shared_->symbols.Add(name, shared_->NewSymbol());
    if (is_new) shared_->symbol_names[*symbol.symbol()] = name;
    fact.dims[axis] = symbol;
  }
  Bind(info.name, std::move(fact));
}

void FactAnalysis::Declare(const std::string& name, const TensorInfo& info) {
  Bind(name, Fact::Of(info.dtype, info.shape));
}

std::optional<double> FactAnalysis::Add(const Op& op) try { return AddValid(op); } catch (const Error&) {
  for (const std::string& name : op.outputs) Forget(name);
  return {};
}

std::optional<double> FactAnalysis::AddValid(const Op& op) {
  Node node;
  node.schema = &Registry::Global().SchemaOf(op);
  node.args = op.args;
  const auto entry_of = [&](const std::string& name, Entry* known) {
    return name.empty() || known != nullptr ? known : &NewEntry(name);
  };
  std::vector<Entry*> inputs;
  std::vector<Entry*> outputs;
  inputs.reserve(op.inputs.size());
  outputs.reserve(op.outputs.size());
  for (const std::string& name : op.inputs)
    inputs.push_back(entry_of(name, name.empty() ? nullptr : FindInScope(name)));
  for (const std::string& name : op.outputs) outputs.push_back(entry_of(name, nullptr));
  for (Entry* input : inputs) node.inputs.push_back(input != nullptr ? &input->value : nullptr);
  for (Entry* output : outputs) node.outputs.push_back(output != nullptr ? &output->value : nullptr);
  node.CreateOperator();

  std::vector<const Net*> untraced = SubnetsOf(op);
  const bool has_subnets = !untraced.empty();
  std::optional<double> subnets_cost = 0;
  const auto trace_once = [&](const Net& subnet, std::vector<Fact> parameters) {
    std::erase(untraced, &subnet);
    return Trace(subnet, std::move(parameters), subnets_cost);
  };
  const TraceFacts trace = trace_once;
  std::vector<Fact> results = InferResults(node, shared_->evaluator ? &trace : nullptr);
  while (shared_->evaluator && !untraced.empty()) trace(*untraced.back(), {});
  if (shared_->evaluator && !has_subnets) Prepare(node, inputs, results);

  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr) Settle(*(scope_[op.outputs[i]] = outputs[i]), std::move(results[i]));
  }
  if (shared_->observer) shared_->observer(node);
  return shared_->evaluator ? CostOf(node, has_subnets, subnets_cost) : std::nullopt;
}

void FactAnalysis::AddNet(const Net& net) {
  NameMap<const ValueInfo*> inputs;
  for (const ValueInfo& input : net.input_info) Declare(*(inputs[input.name] = &input));
  for (const Op& op : net.ops) {
    Add(op);
    const ValueInfo* const* const input =
        op.inputs.empty() && op.outputs.size() == 1 ? inputs.Find(op.outputs[0]) : nullptr;
    if (input != nullptr) Declare(**input);
  }
}

// If it fails, the sizes that the rule gave mean nothing.
void FactAnalysis::Prepare(const Node& node, const std::vector<Entry*>& inputs, std::vector<Fact>& results) const try {
  if (node.schema->is_dynamic()) return;
  std::vector<Operand> operands(node.inputs.size());
  bool has_values = !node.schema->is_random();
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i] == nullptr) continue;
    const Tensor* const value = inputs[i]->value.tensor();
    if (!inputs[i]->info || (value == nullptr && node.schema->ReadsValueOf(i))) return;
    operands[i] = {&*inputs[i]->info, value};
    has_values &= value != nullptr && IsSmall(*inputs[i]->info);
  }
  auto& [runtime, caller] = *shared_->evaluator;
  SubnetCompiler::CompileFor(runtime, node);
  const Prepared prepared = PrepareNode(runtime, node, operands);
  std::vector<Blob> values(node.outputs.size());
  if (prepared.value || (has_values && std::ranges::all_of(prepared.outputs, IsSmall))) {
    values = RunPrepared(node, prepared, operands, caller);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i] == nullptr) continue;
    Dims elements = std::move(results[i].elements);
    results[i] = Fact::Of(prepared.outputs[i].dtype, prepared.outputs[i].shape);
    results[i].elements = std::move(elements);
    if (!values[i].empty()) node.outputs[i]->constant = std::move(values[i]);
  }
} catch (const Error&) {
  for (Fact& result : results) result = {result.dtype, result.rank};
}

std::vector<Fact> FactAnalysis::Trace(const Net& subnet, std::vector<Fact> parameters,
                                      std::optional<double>& cost) const {
  FactAnalysis inner(this);
  const auto show = [&](const std::string& name) { shared_->inner[name] = inner.FindInScope(name); };
  parameters.resize(subnet.inputs.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    parameters[i].elements.clear();
    inner.Bind(subnet.inputs[i], std::move(parameters[i]));
    show(subnet.inputs[i]);
  }
  for (const Op& op : subnet.ops) {
    const std::optional<double> more = inner.Add(op);
    cost = cost && more ? std::optional(*cost + *more) : std::nullopt;
    std::ranges::for_each(op.outputs, show);
  }
  std::vector<Fact> results;
  results.reserve(subnet.outputs.size());
  for (const std::string& name : subnet.outputs) results.push_back(inner.Has(name) ? inner.Of(name) : Fact());
  return results;
}

FactAnalysis::Entry& FactAnalysis::NewEntry(const std::string& name) const {
  Entry& entry = shared_->entries.emplace_back();
  entry.value.name = name;
  return entry;
}

FactAnalysis::Entry& FactAnalysis::Bind(const std::string& name, Fact fact) {
  Entry& entry = NewEntry(name);
  Settle(entry, std::move(fact));
  return *(scope_[name] = &entry);
}

// Each unknown size gets a symbol of its own, so that it can cancel later, as in a Reshape.
void FactAnalysis::Settle(Entry& entry, Fact fact) const {
  if (fact.rank) fact.dims = *fact.shape();
  for (Dim& dim : fact.dims) dim = dim.is_known() ? dim : shared_->NewSymbol();
  entry.info = FixedInfo(fact);
  if (shared_->evaluator && entry.info && !entry.value.constant) entry.value.constant = FixedList(fact, *entry.info);
  static_cast<Fact&>(entry.value) = std::move(fact);
}

FactAnalysis::Entry* FactAnalysis::FindInScope(std::string_view name) const {
  if (Entry* const* entry = scope_.Find(name)) return *entry;
  return outer_ != nullptr ? outer_->FindInScope(name) : nullptr;
}

const FactAnalysis::Entry* FactAnalysis::Find(std::string_view name) const {
  if (const Entry* entry = FindInScope(name)) return entry;
  Entry* const* const inner = shared_->inner.Find(name);
  return inner != nullptr ? *inner : nullptr;
}

const Fact& FactAnalysis::Of(std::string_view name) const {
  static const Fact* const nothing = new Fact;
  const Entry* const entry = Find(name);
  return entry != nullptr ? entry->value : *nothing;
}

const TensorInfo* FactAnalysis::InfoOf(std::string_view name) const {
  const Entry* const entry = Find(name);
  return entry != nullptr && entry->info ? &*entry->info : nullptr;
}

const Shape* FactAnalysis::ShapeOf(std::string_view name) const {
  const TensorInfo* const info = InfoOf(name);
  return info != nullptr ? &info->shape : nullptr;
}

const Tensor* FactAnalysis::ValueOf(std::string_view name) const {
  const Entry* const entry = Find(name);
  return entry != nullptr ? entry->value.tensor() : nullptr;
}

ValueInfo FactAnalysis::Declaration(const std::string& name) const {
  const Fact& fact = Of(name);
  ValueInfo info = {.name = name, .dtype = fact.dtype};
  if (fact.rank) info.shape.emplace();
  for (const Dim& dim : fact.dims) {
    const auto named = shared_->symbol_names.find(dim.symbol().value_or(0));
    info.shape->push_back({dim.size(), named != shared_->symbol_names.end() ? named->second : ""});
  }
  return info;
}

}  // namespace caffe2_lite
