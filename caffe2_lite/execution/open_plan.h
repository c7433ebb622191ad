// A Plan that serves every length of a growing state.
//
// A few nodes of a decoder depend on the length: positions, masks, the shape arithmetic around the cache, and
// attention. Those are left open, and are bound to each call's length before the Plan runs. Everything else keeps its
// kernel and its place in the arena.
//
// Comparing two calls shows which nodes to leave open, but that is only a guess. What makes it right is that each call
// checks every value at the edge of the open nodes: a closed node that has the same operands has the same kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "caffe2_lite/execution/preparation.h"
#include "caffe2_lite/graph/state.h"

namespace caffe2_lite {

// Immutable once built. What it is made from must outlive it, but for the feeds and `earlier`.
class OpenPlan {
 public:
  struct Source {
    Runtime& runtime;
    const Graph& graph;
    const Schedule& schedule;
    std::span<const State> states;
  };

  // The feeds must be tensors. It leaves open the states' lengths, and whatever differs from the calls of `earlier`.
  // Throws if they do not fit the net, or if one Plan cannot run it without a dense copy of a growing state.
  OpenPlan(const Source& source, std::span<const Blob* const> feeds, const OpenPlan* earlier, Caller& caller);

  // Whether these feeds differ from its own only by axes that are all longer, or all shorter, by one amount.
  bool IsAtAnotherLength(std::span<const Blob* const> feeds) const;

  // Prepares the open nodes for a call, computes what the Plan needs of them, and makes room in the growing states.
  // Null if the Plan does not hold for these feeds. No state changes.
  std::unique_ptr<Preparation> Bind(std::span<const Blob* const> feeds, Caller& caller) const;
  // Returns the fetches.
  std::vector<Blob> Run(Preparation& bound, Caller& caller) const;

 private:
  // How a value may differ from call to call.
  enum class Change : uint8_t { kNone, kElements, kShape };
  enum class Role : uint8_t {
    kClosed,
    kOpenStep,  // A step of the Plan, whose kernel is bound to the length. Its outputs keep their shapes and addresses.
    kBefore,    // It runs before the Plan, which takes its outputs as inputs.
    kShapeOnly,
  };

  void AddFeeds(std::span<const Blob* const> feeds, Preparation& preparation) const;
  void FindChanges(const OpenPlan* earlier);
  Role RoleOf(int position) const;
  void FindNeeded();
  void MakeClosedPlan();
  void FindUnchecked();
  bool ValueHolds(int value, const Preparation& bound) const;
  bool NodeHolds(int position, const Preparation& bound) const;

  Source source_;
  std::vector<bool> is_read_while_preparing_;  // By value id, as are the next three.
  std::vector<Change> changes_;
  std::vector<bool> is_needed_;  // For its elements.
  std::vector<bool> is_unchecked_;
  Preparation preparation_;  // Of the call that it was made for.
  std::vector<Role> roles_;  // By position.
  std::vector<int> open_;    // The positions that are not closed.
  Plan plan_;

  struct OpenStep {
    size_t step;
    int position;
  };
  std::vector<OpenStep> open_steps_;
};

}  // namespace caffe2_lite
