#include "onnx_import/sort_nodes.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/name_table.h"

namespace caffe2_lite {
namespace {

using Names = std::vector<std::string_view>;

// The node's inputs, and the outer names that its subgraphs read.
Names ReadsOf(const OnnxNode& node, int depth) {
  Names reads(node.inputs.begin(), node.inputs.end());
  for (const OnnxGraph* graph : SubgraphsOf(node)) {
    CheckNesting(depth + 1);
    const Names defined = DefinedNames(*graph);
    std::unordered_set<std::string_view> seen(defined.begin(), defined.end());
    const auto read = [&](std::string_view name) {
      if (seen.insert(name).second) reads.push_back(name);
    };
    for (const OnnxNode& inner : graph->nodes) std::ranges::for_each(ReadsOf(inner, depth + 1), read);
    for (const ValueInfo& output : graph->outputs) read(output.name);
  }
  return reads;
}

// The node that writes each name; null for inputs and initializers.
using Sources = NameMap<const OnnxNode*>;

Sources FindSources(const OnnxGraph& graph) {
  Sources inputs;
  Sources sources;
  const auto declare = [](Sources& declared, const std::string& name, std::string_view role) {
    C2L_CHECK(!name.empty(), "an ", role, " has no name");
    C2L_CHECK(declared.Add(name).second, "there is a duplicate ", role, " ", Quoted(name));
  };
  for (const ValueInfo& input : graph.inputs) declare(inputs, input.name, "input");
  for (const auto& [name, _] : graph.initializers) declare(sources, name, "initializer");
  for (const ValueInfo& input : graph.inputs) sources.Add(input.name);
  for (const OnnxNode& node : graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      const auto [first, is_new] = sources.Add(name, &node);
      C2L_CHECK(is_new, Quoted(name),
                " has two sources: ", first != nullptr ? Describe(*first) : "an input or initializer", ", and ",
                Describe(node));
    }
  }
  return sources;
}

// A node on the path of the depth-first search, which is explicit because a chain may be a million nodes long.
struct Visit {
  const OnnxNode* node;
  Names reads;
  size_t next = 0;
};

[[noreturn]] void FailOnCycle(std::span<const Visit> path, const OnnxNode* first) {
  constexpr size_t kMostStepsShown = 8;
  std::vector<std::string> steps;
  for (auto visit = std::ranges::find(path, first, &Visit::node); visit != path.end(); ++visit) {
    if (steps.size() > kMostStepsShown) break;
    steps.push_back(steps.size() == kMostStepsShown
                        ? "..."
                        : StrCat(Describe(*visit->node), " reads ", Quoted(visit->reads[visit->next - 1])));
  }
  Fail("the graph has a cycle: ", Join(steps, " from "), " from ", Describe(*first));
}

}  // namespace

std::vector<const OnnxNode*> SortNodes(const OnnxGraph& graph) {
  enum class State : uint8_t { kUnseen, kOnPath, kPlaced };
  const Sources sources = FindSources(graph);
  std::vector<State> states(graph.nodes.size(), State::kUnseen);
  const auto state_of = [&](const OnnxNode* node) -> State& { return states[node - graph.nodes.data()]; };
  std::vector<Visit> path;
  const auto enter = [&](const OnnxNode* node) {
    if (node == nullptr || state_of(node) == State::kPlaced) return;
    if (state_of(node) == State::kOnPath) FailOnCycle(path, node);
    state_of(node) = State::kOnPath;
    path.push_back({node, ReadsOf(*node, 0)});
  };

  std::vector<const OnnxNode*> order;
  for (const OnnxNode& root : graph.nodes) {
    for (enter(&root); !path.empty();) {
      Visit& visit = path.back();
      if (visit.next < visit.reads.size()) {
        if (const auto* source = sources.Find(visit.reads[visit.next++])) enter(*source);
      } else {
        state_of(visit.node) = State::kPlaced;
        order.push_back(visit.node);
        path.pop_back();
      }
    }
  }
  return order;
}

}  // namespace caffe2_lite
