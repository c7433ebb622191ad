#pragma once

#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/execution/plan.h"

namespace caffe2_lite {

// A Graph's nodes by position, and how long each of its values is needed.
struct Schedule {
  explicit Schedule(const Graph& graph);

  int size() const { return static_cast<int>(nodes.size()); }

  std::vector<const Node*> nodes;
  std::vector<int> last_use;  // By value id: the position of its last reader, size() if fetched, -1 if unused.
};

// What is known of a value that exists before the Plan runs.
struct LiveValue {
  TensorInfo info;
  const Blob* blob = nullptr;  // Null when planning from shapes alone.
};

// Prepares nodes from position `start` on. It stops before a dynamic operator, and before one whose shape rule needs
// the elements of a tensor that only running can give. Small results that follow from shapes are computed here.
Plan MakePlan(Runtime& runtime, const Schedule& schedule, int start, FunctionRef<LiveValue(const Value&)> live);

}  // namespace caffe2_lite
