#include "caffe2_lite/execution/optimize.h"

#include <glog/logging.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/graph/exact_layers.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/operator/randomness.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

// A node is remembered by an output, since nodes are freed and their addresses reused.
const Value* KeyOf(const Node& node) {
  return *std::ranges::find_if(node.outputs, [](const Value* output) { return output != nullptr; });
}

bool HaveSameBits(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }

// Tensors count as different, since comparing them could take long.
bool AreSame(const Args::Entry& a, const Args::Entry& b) {
  const auto equals_b = [&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return false;
    } else if constexpr (std::is_same_v<T, float>) {
      return std::holds_alternative<T>(b.second) && HaveSameBits(value, std::get<T>(b.second));
    } else if constexpr (std::is_same_v<T, std::vector<float>>) {
      return std::holds_alternative<T>(b.second) && std::ranges::equal(value, std::get<T>(b.second), HaveSameBits);
    } else {
      return std::holds_alternative<T>(b.second) && value == std::get<T>(b.second);
    }
  };
  return a.first == b.first && std::visit(equals_b, a.second);
}

// Spares a kernel the optional outputs that nothing reads.
void DropUnusedOutputs(Node& node) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Value*& output = node.outputs[i];
    if (output != nullptr && !output->fetched && output->uses.empty() && node.schema->IsOptionalOutput(i)) {
      std::exchange(output, nullptr)->producer = nullptr;
    }
  }
}

// The rewrites of one stage, or of none, by the operator that they start from.
class StageRewrites {
 public:
  explicit StageRewrites(std::optional<Stage> stage = {}) : stage_(stage) {}

  const std::vector<const Rewrite*>& From(const Schema& schema) {
    const auto [entry, is_new] = by_schema_.try_emplace(&schema);
    if (!is_new) return entry->second;
    for (const Rewrite& rewrite : Registry::Global().rewrites()) {
      if (rewrite.stage == stage_ && (rewrite.roots.empty() || std::ranges::count(rewrite.roots, schema.type()) > 0))
        entry->second.push_back(&rewrite);
    }
    return entry->second;
  }

 private:
  std::optional<Stage> stage_;
  std::unordered_map<const Schema*, std::vector<const Rewrite*>> by_schema_;
};

class Optimizer {
 public:
  explicit Optimizer(Graph& graph) : graph_(graph), caller_(graph.runtime()) {}

  std::vector<RewriteRecord> Run() {
    SettleMeaning();
    StageRewrites none;
    Pass(none);
    if (!graph_.runtime().optimize) return {};
    RunStage(Stage::kSimplify);
    holds_decompressors_ = false;
    if (has_held_) RunStage(Stage::kSimplify);
    RunStage(Stage::kLayout);
    RunStage(Stage::kFuse);
    RunStage(Stage::kChain);
    return std::move(records_);
  }

 private:
  void SettleMeaning() {
    StageRewrites rewrites(Stage::kMeaning);
    const size_t records = records_.size();
    for (Node& node : graph_.nodes()) {
      CheckInterrupt();
      while (!node.erased && Apply(rewrites, node)) {
      }
    }
    if (records_.size() > records) graph_.Sweep();
  }

  void RunStage(Stage stage) {
    StageRewrites rewrites(stage);
    while (Pass(rewrites)) {
    }
  }

  // Visits every node once, and the nodes that a rewrite adds right after it has added them. So one pass carries a
  // change down a chain of any length. Returns whether anything changed.
  bool Pass(StageRewrites& rewrites) {
    bool changed = false;
    const size_t values = graph_.values().size();
    std::list<Node>& nodes = graph_.nodes();
    for (auto it = nodes.begin(); it != nodes.end();) {
      CheckInterrupt();
      const auto previous = it == nodes.begin() ? nodes.end() : std::prev(it);
      if (!it->erased && (Fold(*it) || (graph_.runtime().optimize && Improve(rewrites, *it)))) {
        changed = true;
        it = previous == nodes.end() ? nodes.begin() : std::next(previous);
      } else {
        ++it;
      }
    }
    visited_ = {};
    if (changed || graph_.values().size() > values) graph_.Sweep();
    return changed;
  }

  bool Improve(StageRewrites& rewrites, Node& node) {
    DropUnusedOutputs(node);
    return Apply(rewrites, node) || MergeWithTwin(node);
  }

  // Replaces a node with an earlier one that computes the same.
  bool MergeWithTwin(Node& node) {
    constexpr char kMaxCandidates = 16;  // Keeps a pass linear.
    std::string key = node.type() + '(';
    key.append(reinterpret_cast<const char*>(node.inputs.data()), node.inputs.size() * sizeof(uintptr_t));
    key += '\0';
    const auto covers = [](const Value* mine, const Value* theirs) { return mine == nullptr || theirs != nullptr; };
    for (; key.back() < kMaxCandidates; ++key.back()) {
      const auto [twin, is_new] = visited_.Add(key, &node);
      if (is_new) break;
      if (twin == &node || twin->erased || twin->schema != node.schema || twin->device != node.device ||
          !std::ranges::equal(node.args, twin->args, AreSame) ||
          !std::ranges::equal(node.outputs, twin->outputs, covers) || IsRandom(node.type(), node.args)) {
        continue;
      }
      InheritExactness(*twin, {&node});
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != nullptr) graph_.Replace(*node.outputs[i], *twin->outputs[i]);
      }
      records_.push_back({"merge-identical", node.origin.name, {}, graph_.TakeEdits()});
      return true;
    }
    return false;
  }

  bool Fold(Node& node) {
    const auto is_constant = [](const Value* input) { return input == nullptr || input->constant; };
    if (!std::ranges::all_of(node.inputs, is_constant) || IsRandom(node.type(), node.args) ||
        unfoldable_.contains(KeyOf(node))) {
      return false;
    }
    if (holds_decompressors_ && node.schema->decompresses()) {
      has_held_ = true;
      return false;
    }
    std::vector<const Blob*> inputs;
    inputs.reserve(node.inputs.size());
    for (const Value* input : node.inputs)
      inputs.push_back(input != nullptr && input->constant ? &*input->constant : nullptr);
    std::vector<Blob> outputs;
    Device* const device = std::exchange(node.device, nullptr);  // Constants are on the host, and so are its subnets.
    const Precision precision = std::exchange(node.precision, Precision::kExact);
    try {
      SubnetCompiler::CompileFor(graph_.runtime(), node);
      outputs = Evaluate(graph_.runtime(), node, inputs, caller_);
    } catch (const Error&) {
      // The node may be in a branch that is never taken. If it does run, it fails again then.
      unfoldable_.insert(KeyOf(node));
      node.device = device;
      node.precision = precision;
      return false;
    }
    const auto can_move = [](const Blob* input) {
      return input != nullptr && input->is_tensor() && CanMove(input->tensor());
    };
    const bool reads_weights = std::ranges::any_of(inputs, can_move);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (reads_weights && outputs[i].is_tensor()) outputs[i] = DerivedWeight(outputs[i].tensor());
      if (node.outputs[i] != nullptr) graph_.Replace(*node.outputs[i], graph_.AddConstant(std::move(outputs[i])));
    }
    return true;
  }

  bool Apply(StageRewrites& rewrites, Node& node) {
    graph_.TakeEdits();
    for (const Rewrite* rewrite : rewrites.From(*node.schema)) {
      if (rewrite->target == (node.device != nullptr ? Target::kHost : Target::kDevice)) continue;
      const RewriteResult result = rewrite->apply(graph_, node);
      if (result.applied) {
        VLOG(1) << rewrite->name << " applied to " << node.origin.location;
        records_.push_back({rewrite->name, node.origin.name, {}, graph_.TakeEdits()});
        return true;
      }
      if (!result.reason.empty() && declined_.emplace(rewrite, KeyOf(node)).second) {
        VLOG(1) << rewrite->name << " declined " << node.origin.location << ": " << result.reason;
        records_.push_back({rewrite->name, node.origin.name, result.reason});
      }
    }
    return false;
  }

  Graph& graph_;
  Caller caller_;
  bool holds_decompressors_ = graph_.runtime().optimize;
  bool has_held_ = false;
  std::vector<RewriteRecord> records_;
  NameMap<Node*> visited_;  // In this pass, by type, inputs and place among those that have these in common.
  std::unordered_set<const Value*> unfoldable_;
  std::set<std::pair<const Rewrite*, const Value*>> declined_;
};

}  // namespace

std::vector<RewriteRecord> Optimize(Graph& graph) { return Optimizer(graph).Run(); }

}  // namespace caffe2_lite
