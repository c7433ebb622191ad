#include "caffe2_lite/execution/optimize.h"

#include <glog/logging.h>

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

class Optimizer {
 public:
  explicit Optimizer(Graph& graph) : graph_(graph), caller_(graph.runtime()) {}

  std::vector<RewriteRecord> Run() {
    Pass({});
    if (!graph_.runtime().optimize) return {};
    for (const Stage stage : {Stage::kSimplify, Stage::kLayout, Stage::kFuse}) {
      std::vector<const Rewrite*> rewrites;
      for (const Rewrite& rewrite : Registry::Global().rewrites()) {
        if (rewrite.stage == stage) rewrites.push_back(&rewrite);
      }
      while (Pass(rewrites)) {
      }
    }
    return std::move(records_);
  }

 private:
  // Visits every node once, and the nodes that a rewrite adds right after it has added them. So one pass carries a
  // change down a chain of any length. Returns whether anything changed.
  bool Pass(const std::vector<const Rewrite*>& rewrites) {
    bool changed = false;
    std::list<Node>& nodes = graph_.nodes();
    for (auto it = nodes.begin(); it != nodes.end();) {
      const auto previous = it == nodes.begin() ? nodes.end() : std::prev(it);
      if (!it->erased && (Fold(*it) || Apply(rewrites, *it))) {
        changed = true;
        it = previous == nodes.end() ? nodes.begin() : std::next(previous);
      } else {
        ++it;
      }
    }
    graph_.Sweep();
    return changed;
  }

  bool Fold(Node& node) {
    const auto is_constant = [](const Value* input) { return input == nullptr || input->constant; };
    if (!std::ranges::all_of(node.inputs, is_constant) || IsRandom(node) || unfoldable_.contains(node.outputs[0])) {
      return false;
    }
    std::vector<const Blob*> inputs;
    inputs.reserve(node.inputs.size());
    for (const Value* input : node.inputs)
      inputs.push_back(input != nullptr && input->constant ? &*input->constant : nullptr);
    std::vector<Blob> outputs;
    try {
      SubnetCompiler::CompileFor(graph_.runtime(), node);
      outputs = Evaluate(graph_.runtime(), node, inputs, caller_);
    } catch (const Error&) {
      // The node may be in a branch that is never taken. If it does run, it fails again then.
      unfoldable_.insert(node.outputs[0]);
      return false;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] != nullptr) graph_.Replace(*node.outputs[i], graph_.AddConstant(std::move(outputs[i])));
    }
    return true;
  }

  bool Apply(const std::vector<const Rewrite*>& rewrites, Node& node) {
    for (const Rewrite* rewrite : rewrites) {
      if (!rewrite->roots.empty() && std::ranges::count(rewrite->roots, node.type()) == 0) continue;
      const RewriteResult result = rewrite->apply(graph_, node);
      if (result.applied) {
        VLOG(1) << rewrite->name << " applied to " << node.origin.location;
        records_.push_back({rewrite->name, node.origin.name, {}});
        return true;
      }
      if (!result.reason.empty() && declined_.emplace(rewrite, node.outputs[0]).second) {
        VLOG(1) << rewrite->name << " declined " << node.origin.location << ": " << result.reason;
        records_.push_back({rewrite->name, node.origin.name, result.reason});
      }
    }
    return false;
  }

  Graph& graph_;
  Caller caller_;
  std::vector<RewriteRecord> records_;
  // Nodes are freed and their addresses reused, so a node is remembered by its first output.
  std::unordered_set<const Value*> unfoldable_;
  std::set<std::pair<const Rewrite*, const Value*>> declined_;
};

}  // namespace

std::vector<RewriteRecord> Optimize(Graph& graph) { return Optimizer(graph).Run(); }

}  // namespace caffe2_lite
