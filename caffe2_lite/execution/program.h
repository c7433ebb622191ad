#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/execution/optimize.h"
#include "caffe2_lite/execution/planner.h"
#include "caffe2_lite/graph/build_graph.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {

// A result in memory that someone else owns. The type is undefined if it is no tensor.
struct ResultView {
  DType dtype;
  ShapeView shape;
  const void* data;
};

// A net compiled for a set of fed names and a set of fetched names, and for any shapes. What is neither fed nor derived
// from a feed is folded; what is not fetched may be fused away. Any number of threads may run it, each with its own
// Caller. The Runtime must outlive it.
class Program {
 public:
  Program(Runtime& runtime, const GraphRequest& request);

  // Takes the feeds and returns the fetches in the order of the request. A result may share memory with a feed, and
  // may be on a device. `to_host` says that the results are wanted on the host, which is cheaper than moving them
  // later.
  std::vector<Blob> Run(std::span<const Blob* const> feeds, Caller& caller, bool to_host = false) const;

  // The same, but it only shows the results to `use`. If the Program is one Plan on the host, and the Caller has run it
  // before, this allocates nothing.
  void RunAndShow(std::span<const Blob* const> feeds, Caller& caller,
                  FunctionRef<void(std::span<const ResultView>)> use) const;

  // Drops the Plans, but not the packed weights.
  void ForgetPlans() const;

  // Prepares as much as these feed shapes allow. Run then finds the Plan ready.
  std::shared_ptr<const Plan> Prepare(std::span<const TensorInfo> feeds) const;

  // The same for the step of a kernel's own loop: its feeds are on `device`, and Run does not see the Plan.
  std::shared_ptr<const Plan> PrepareStep(std::span<const TensorInfo> feeds, Device* device) const;

  // For each node of the graph, where Prepare would put it.
  std::vector<Placement> Place(std::span<const TensorInfo> feeds) const;

  // Throws what Prepare would, but keeps no Plan.
  void CheckShapes(std::span<const TensorInfo> feeds) const;

  // Whether a Plan from Prepare is the whole Program.
  bool IsCoveredBy(const Plan& plan) const { return plan.end == schedule_.size(); }

  const Graph& graph() const { return graph_; }
  const std::vector<RewriteRecord>& rewrites() const { return rewrites_; }

 private:
  class Frame;

  std::shared_ptr<const Plan> PlanFor(int start, const Frame& frame) const;
  std::shared_ptr<const Plan> Remember(int start, Plan plan) const;

  Graph graph_;
  std::vector<RewriteRecord> rewrites_;
  Schedule schedule_;

  // Plans are made with this, so that evicting the last one that uses a packed weight does not drop the weight.
  mutable Runtime planning_;
  mutable Mutex mutex_;
  // By start position, the most recently used first.
  mutable std::unordered_map<int, std::vector<std::shared_ptr<const Plan>>> plans_;
};

}  // namespace caffe2_lite
