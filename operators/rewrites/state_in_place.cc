#include "operators/rewrites/state_in_place.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "operators/cpu/tuned/attention.h"
#include "operators/cpu/tuned/kv_cache.h"
#include "operators/nn/attention.h"
#include "operators/nn/group_query.h"
#include "operators/rewrites/match.h"
#include "operators/rewrites/view_chain.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

// Layers, then keys and values, with room to spare. It bounds the recursion.
constexpr int kMaxStackDepth = 8;

// `present` is `part`, a view of the past, with positions appended.
struct Append {
  Value* present;
  Value* part;
  int64_t axis;  // From the end.
};

// What a ViewSource stands for, or else the value itself.
Value& DenseValue(Value& source, const Value* layout) { return layout != nullptr ? source.producer->input(1) : source; }

// 0 for an Attention's present_key, and 1 for its present_value.
int WhichPresent(const Value& present) { return present.producer->outputs[AttentionArgs::kPresentKey] != &present; }

// What a value is a view of, before any widening.
const Value& RootOf(Value& value) {
  Value& root = ViewChain(value, /*scalings=*/false).root();
  return root.ProducedBy("WidenHalves") != nullptr ? ViewChain(root.producer->input(0), /*scalings=*/false).root()
                                                   : root;
}

std::optional<Append> AsAppend(Value& present, const Value& past) {
  const Node& node = *present.producer;
  Value* part = nullptr;
  int64_t axis = -2;
  const bool reads_views = node.type() == "AppendViews";  // Its third input is the layout of its first.
  if (node.type() == "Attention") {
    const int which = WhichPresent(present);
    if (node.outputs[AttentionArgs::kPresentKey + which] == &present)
      part = node.inputs[AttentionArgs::kPastKey + which];
  } else if (const auto* concat = FindArgs<ConcatArgs>(node);
             concat != nullptr && (reads_views || node.inputs.size() == 2)) {
    part = &DenseValue(node.input(0), reads_views ? node.inputs[2] : nullptr);
    axis = concat->axis;
    if (axis >= 0) axis -= present.rank.value_or(part->rank.value_or(0));
  }
  if (part == nullptr || axis >= 0 || &RootOf(*part) != &past) return {};
  return Append{&present, part, axis};
}

// And before the rounding of halves.
Value& BeforeReshapes(Value& value) {
  Value* before = &value;
  while (before->producer != nullptr &&
         (IsReshape(*before->producer) || before->ProducedBy("NarrowHalves") != nullptr)) {
    before = before->producer->inputs[0];
  }
  return *before;
}

// Whether `value` is one append, or a stack of several. It lists them.
bool FindAppends(Value& value, const Value& past, int depth, std::unordered_set<const Value*>& seen,
                 std::vector<Append>& appends) {
  Value& whole = BeforeReshapes(value);
  if (whole.producer == nullptr || depth > kMaxStackDepth || !seen.insert(&whole).second) return false;
  if (const std::optional<Append> append = AsAppend(whole, past)) {
    appends.push_back(*append);
    return append->axis == appends.front().axis;
  }
  return whole.ProducedBy("Concat") != nullptr && std::ranges::all_of(whole.producer->inputs, [&](Value* part) {
           return FindAppends(*part, past, depth + 1, seen, appends);
         });
}

// Empty unless `result` is `past` with positions appended.
std::vector<Append> AppendsOf(Value& result, const Value& past) {
  std::unordered_set<const Value*> seen;
  std::vector<Append> appends;
  if (!FindAppends(result, past, 0, seen, appends)) appends.clear();
  return appends;
}

bool IsScatteredInto(const Value& result, const Value& past) {
  const Node* scatter = result.ProducedBy("TensorScatter");
  return scatter != nullptr && scatter->inputs[0] == &past && past.dtype != DType::kUndefined &&
         past.dtype != DType::kString && HasOneReaderOfElements(past);
}

// The input of a value's producer, if that is of this type. Otherwise the value itself.
const Value* Before(std::string_view type, const Value* value) {
  return value != nullptr && value->ProducedBy(type) != nullptr ? value->producer->inputs[0] : value;
}

// A GroupQueryAttention whose keys and values are both carried, and read by no other node.
struct CarriedGroupQuery {
  Node* node;
  std::array<Carry, 2> carries;
};

std::vector<CarriedGroupQuery> FindGroupQueries(const Graph& graph, std::span<const Carry> carries) {
  std::unordered_map<const Value*, Carry> by_present;
  for (const Carry& carry : carries) {
    const Value* const result = graph.fetches()[carry.fetch];
    const Value* const present = Before("NarrowHalves", result);
    if (result->uses.empty() && (present == result || present->IsPrivateTo(*result->producer)))
      by_present.emplace(present, carry);
  }
  std::vector<CarriedGroupQuery> found;
  for (const Node& node : graph.nodes()) {
    const auto* const args = node.erased ? nullptr : FindArgs<GroupQueryArgs>(node);
    if (args == nullptr || args->slides || args->is_quantized() || node.outputs[GroupQueryArgs::kScores]) continue;
    const auto carry_of = [&](int which) -> std::optional<Carry> {
      const auto carried = by_present.find(node.outputs[GroupQueryArgs::kPresentKey + which]);
      const Value* const past = Before("WidenHalves", node.inputs[GroupQueryArgs::kPastKey + which]);
      if (carried == by_present.end() || graph.feeds()[carried->second.feed] != past) return {};
      return carried->second;
    };
    const std::optional<Carry> keys = carry_of(0);
    const std::optional<Carry> values = carry_of(1);
    if (keys && values) found.push_back({node.output().producer, {*keys, *values}});
  }
  return found;
}

void AppendInPlace(Graph& graph, const CarriedGroupQuery& carried, std::vector<State>& states) {
  constexpr int kAxis = -2;
  Node& node = *carried.node;
  Value* const query = node.inputs[GroupQueryArgs::kQuery];
  NodeSpec attend = {"CachedGroupQuery", node.inputs, node.args};
  for (const int which : {0, 1}) {
    Value* const past = graph.feeds()[carried.carries[which].feed];
    Value& buffer = graph.Insert(node, {"CacheBuffer", {past, query}, {{"axis", int64_t{kAxis}}}});
    NodeSpec append = {"AppendGroupQuery", node.inputs, node.args};
    append.inputs.insert(append.inputs.begin(), &buffer);
    append.args.Set("values", int64_t{which});
    attend.inputs.push_back(&graph.Insert(node, std::move(append)));
    states.push_back({past, &graph.Insert(node, {"GrownCache", {past, query, attend.inputs.back()}}), &buffer, kAxis});
  }
  graph.Replace(node, std::move(attend));
  for (const int which : {0, 1})
    graph.Replace(*graph.fetches()[carried.carries[which].fetch], *states.end()[which - 2].result);
}

class CacheRewriter {
 public:
  explicit CacheRewriter(Graph& graph) : graph_(graph) {}

  // Adds the appends of one state, if it has any.
  void Add(Value& past, size_t fetch) {
    const std::vector<Append> found = AppendsOf(*graph_.fetches()[fetch], past);
    if (found.empty()) return;
    std::unordered_set<const Node*> concats;
    for (const Append& append : found) concats.insert(MakeConcat(append).producer);
    Cache& cache = caches_.emplace_back(Cache{&past, fetch, found[0].axis});
    const Args axis = {{"axis", cache.axis}};
    Value* past_layout = nullptr;
    for (Node& concat : graph_.nodes()) {
      if (!concats.contains(&concat)) continue;
      Value* const fresh = concat.inputs[1];
      if (cache.first == nullptr) {
        cache.first = fresh;
        cache.buffer = &graph_.Insert(concat, {"CacheBuffer", {&past, fresh}, axis});
        past_layout = &graph_.Insert(concat, {"PastLayout", {&past, cache.buffer}});
      }
      Value& part = concat.input(0);
      Value& part_layout = LayoutOfPart(part, *past_layout, concat);
      Value& layout = graph_.Insert(concat, {"AppendedLayout", {&part, fresh, &part_layout, &past, cache.first}, axis});
      Value& written = graph_.Insert(concat, {"AppendToCache", {cache.buffer, fresh, &layout}, axis});
      cache.written.push_back(&written);
      places_[&concat.output()] = {&written, &layout};
    }
  }

  void Finish(std::vector<State>& states) {
    for (Node& node : graph_.nodes()) {
      if (node.erased) continue;
      if (node.type() == "FusedAttention") ReadIntoFusedAttention(node);
      if (FindArgs<AttentionArgs>(node) != nullptr) ReadIntoAttention(node);
    }
    std::vector<Value*> layouts;
    layouts.reserve(caches_.size());
    for (const Cache& cache : caches_) layouts.push_back(&LayoutOf(*graph_.fetches()[cache.fetch]));
    for (size_t i = 0; const Cache& cache : caches_) {
      Value& result = *graph_.fetches()[cache.fetch];
      NodeSpec commit = {"CommitCache", {layouts[i++], cache.past, cache.first}, {{"axis", cache.axis}}};
      commit.inputs.insert(commit.inputs.end(), cache.written.begin(), cache.written.end());
      graph_.Interpose(result, std::move(commit));
      states.push_back({cache.past, &result, cache.buffer, static_cast<int>(cache.axis)});
    }
  }

 private:
  using Place = ViewChain::Operand;

  struct Cache {
    Value* past;
    size_t fetch;
    int64_t axis;
    Value* first = nullptr;  // What the earliest append adds.
    Value* buffer = nullptr;
    std::vector<Value*> written = {};  // The buffer after each append.
  };

  // Spells the append as a Concat of the part and the new positions, and returns its output.
  Value& MakeConcat(const Append& append) {
    Node& node = *append.present->producer;
    if (node.type() == "Concat") return *append.present;
    const bool is_attention = node.type() == "Attention";
    const int which = is_attention ? WhichPresent(*append.present) : 0;
    Value* fresh = node.inputs[is_attention ? AttentionArgs::kKey + which : 1];
    if (is_attention && fresh->rank == 3) {
      const Shape heads = {0, 0, ArgsOf<AttentionArgs>(node).kv_heads, -1};
      Value& split = graph_.Insert(node, {"Reshape", {fresh, &AddInts(graph_, heads)}});
      fresh = &InsertTranspose(graph_, node, split, {0, 2, 1, 3});
    }
    Value& present = graph_.Insert(node, {"Concat", {append.part, fresh}, {{"axis", append.axis}}});
    graph_.Replace(*append.present, present);
    if (is_attention) presents_[&node][which] = &present;
    return present;
  }

  // Follows the way of RootOf.
  Value& LayoutOfPart(Value& part, Value& past_layout, const Node& reader) {
    const ViewChain chain(part, /*scalings=*/false);
    const Node* const widening = chain.root().ProducedBy("WidenHalves");
    Value& root_layout = widening != nullptr ? LayoutOfPart(widening->input(0), past_layout, reader) : past_layout;
    return chain.LayoutFrom(root_layout, graph_, reader, 0);
  }

  // Of an append or a stack of them.
  Value& LayoutOf(Value& value) {
    const Value& whole = BeforeReshapes(value);
    if (const auto found = places_.find(&whole); found != places_.end()) return *found->second.layout;
    const Node& stack = *whole.producer;
    NodeSpec spec = {"StackedLayout", {}, stack.args};
    for (Value* part : stack.inputs) spec.inputs.insert(spec.inputs.end(), {part, &LayoutOf(*part)});
    return graph_.Insert(stack, std::move(spec));
  }

  // Where the reader finds a view of a present, if that is what `dense` is.
  std::optional<Place> PlaceOf(Value& dense, bool scalings, int strided_axes, const Node& reader) {
    const ViewChain chain(dense, scalings);
    const auto found = places_.find(&chain.root());
    if (found == places_.end()) return {};
    return Place{found->second.source, &chain.LayoutFrom(*found->second.layout, graph_, reader, strided_axes)};
  }

  void ReadIntoFusedAttention(Node& node) {
    NodeSpec spec = {node.type(), node.inputs, node.args};
    for (const int i : {1, 2}) {
      Value*& layout = spec.inputs[FusedAttentionArgs::kFirstLayout + i];
      // Only K has factors among its views.
      const std::optional<Place> place =
          PlaceOf(DenseValue(node.input(i), layout), /*scalings=*/i == 1, /*strided_axes=*/2, node);
      if (!place) continue;
      spec.inputs[i] = place->source;
      layout = place->layout;
    }
    if (spec.inputs != node.inputs) graph_.Replace(node, std::move(spec));
  }

  void ReadIntoAttention(Node& node) {
    const auto is_used = [](const Value* output) { return output && (output->fetched || !output->uses.empty()); };
    if (!is_used(node.outputs[0]) || std::ranges::count_if(node.outputs, is_used) > 1) return;
    NodeSpec spec = {"CachedAttention", node.inputs, node.args};
    spec.inputs.resize(kCachedAttentionInputs);
    for (const int which : {0, 1}) {
      Value* const all = node.inputs[AttentionArgs::kPastKey] != nullptr ? presents_[&node][which]
                                                                         : node.inputs[AttentionArgs::kKey + which];
      // The last axis may hold repeated heads, which have strides only once the attention has split it.
      const std::optional<Place> place =
          all != nullptr ? PlaceOf(*all, /*scalings=*/false, /*strided_axes=*/0, node) : std::nullopt;
      if (!place) return;
      spec.inputs[kKeyBuffer + which] = place->source;
      spec.inputs[kKeyLayout + which] = place->layout;
    }
    graph_.Replace(node, std::move(spec));
  }

  Graph& graph_;
  std::vector<Cache> caches_;
  std::unordered_map<const Value*, Place> places_;                   // By the output of an append.
  std::unordered_map<const Node*, std::array<Value*, 2>> presents_;  // By the Attention that had them as outputs.
};

}  // namespace

std::vector<Carry> CarriesToKeepInPlace(const Graph& graph, std::vector<Carry> carries) {
  if (std::ranges::any_of(graph.nodes(), [](const Node& node) { return node.device || node.schema->is_dynamic(); }))
    return {};
  std::unordered_set<size_t> of_group_queries;
  for (const CarriedGroupQuery& found : FindGroupQueries(graph, carries))
    of_group_queries.insert({found.carries[0].fetch, found.carries[1].fetch});
  std::erase_if(carries, [&](const Carry& carry) {
    if (of_group_queries.contains(carry.fetch)) return false;
    Value& result = *graph.fetches()[carry.fetch];
    const Value& past = *graph.feeds()[carry.feed];
    return !IsScatteredInto(result, past) && AppendsOf(result, past).empty();
  });
  return carries;
}

std::vector<State> KeepStateInPlace(Graph& graph, std::span<const Carry> carries) {
  std::vector<State> states;
  for (const CarriedGroupQuery& found : FindGroupQueries(graph, carries)) AppendInPlace(graph, found, states);
  CacheRewriter caches(graph);
  for (const Carry& carry : carries) {
    Value& past = *graph.feeds()[carry.feed];
    if (const Value& result = *graph.fetches()[carry.fetch]; IsScatteredInto(result, past)) {
      Node& scatter = *result.producer;
      states.push_back({&past, &graph.Replace(scatter, {"ScatterIntoState", scatter.inputs, scatter.args})});
    } else {
      caches.Add(past, carry.fetch);
    }
  }
  caches.Finish(states);
  return states;
}

}  // namespace caffe2_lite
