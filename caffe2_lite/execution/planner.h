#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/execution/placement.h"
#include "caffe2_lite/execution/plan.h"
#include "caffe2_lite/execution/schedule.h"

namespace caffe2_lite {

// What is known of a value that exists before the Plan runs.
struct LiveValue {
  TensorInfo info;
  const Blob* blob = nullptr;  // Null when planning from shapes alone.
  Device* device = nullptr;
  bool is_fixed = false;  // The Plan may take the blob as known: whoever runs it sees that it stays the same.
};

using LiveValues = FunctionRef<LiveValue(const Value&)>;

// Prepares nodes from position `start` on. It stops before a dynamic operator, and before one whose shape rule needs
// the elements of a tensor that only running can give. Small results that follow from shapes are computed here.
//
// Nodes that ask for `device` run there if it has a kernel for them, and the Plan stops before one that asks for
// another. Without a device all run on the host.
Plan MakePlan(Runtime& runtime, const Schedule& schedule, int start, Device* device, LiveValues live);

// The first Plan on the host, without the nodes at some positions. Their outputs exist before it runs.
Plan MakePlanWithout(Runtime& runtime, const Schedule& schedule, const std::vector<bool>& is_left_out, LiveValues live);

// How many Plans the process has made.
int64_t PlansMade();

// Whether the node's outputs are computed while planning, so that it is no step.
bool IsKnownWhilePlanning(const Schedule::Entry& entry, const Prepared& prepared, std::span<const Operand> operands);

// Throws what making the first Plan would, without asking for the address of any weight.
void CheckShapes(Runtime& runtime, const Schedule& schedule, LiveValues live);

// Where the first Plan would put each node, as far as these shapes fit the net. It uploads nothing.
std::vector<Placement> PlaceNodes(Runtime& runtime, const Schedule& schedule, LiveValues live);

}  // namespace caffe2_lite
