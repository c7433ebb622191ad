#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/execution/schedule.h"
#include "caffe2_lite/graph/build_graph.h"
#include "caffe2_lite/graph/state.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {

class OpenPlan;

// A Program on the host that updates some of its feeds in place, with one Plan for all lengths of those that grow. It
// serves only the calls that allow this, so whoever has one also has the ordinary Program. Thread-safe. The Runtime
// must outlive it.
class StatefulProgram {
 public:
  // `keep_in_place` edits the optimised Graph, and returns the states that it then updates.
  StatefulProgram(Runtime& runtime, const GraphRequest& request, FunctionRef<std::vector<State>(Graph&)> keep_in_place);

  // Like Program::Run. It returns nothing, and has changed nothing, if the call is one for the ordinary Program. That
  // includes any whose shapes are wrong.
  //
  // A growing state's feed stays as it is. Any other state's is overwritten, under the caller's UndoLog, so it must be
  // the only owner of its memory.
  std::optional<std::vector<Blob>> Run(std::span<const Blob* const> feeds, Caller& caller) const;

  const std::vector<State>& states() const { return states_; }

 private:
  struct BoundPlan;

  BoundPlan Bind(std::span<const Blob* const> feeds, Caller& caller) const;
  void Remember(const std::shared_ptr<const OpenPlan>& plan, const std::shared_ptr<const OpenPlan>& replaced) const;

  Graph graph_;
  std::vector<State> states_;
  Schedule schedule_;

  mutable Runtime planning_;  // As a Program's.
  mutable Mutex mutex_;
  mutable std::vector<std::shared_ptr<const OpenPlan>> plans_;  // The most recently used first.
};

}  // namespace caffe2_lite
