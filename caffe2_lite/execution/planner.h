#pragma once

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/execution/plan.h"
#include "caffe2_lite/execution/schedule.h"

namespace caffe2_lite {

// What is known of a value that exists before the Plan runs.
struct LiveValue {
  TensorInfo info;
  const Blob* blob = nullptr;  // Null when planning from shapes alone.
};

// Prepares nodes from position `start` on. It stops before a dynamic operator, and before one whose shape rule needs
// the elements of a tensor that only running can give. Small results that follow from shapes are computed here.
Plan MakePlan(Runtime& runtime, const Schedule& schedule, int start, FunctionRef<LiveValue(const Value&)> live);

// Throws what making the first Plan would, without asking for the address of any weight.
void CheckShapes(Runtime& runtime, const Schedule& schedule, FunctionRef<LiveValue(const Value&)> live);

}  // namespace caffe2_lite
