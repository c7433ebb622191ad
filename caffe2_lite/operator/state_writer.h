#pragma once

#include <exception>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// Updates input 0 with input 1. Output 0 is always in the memory of input 0, even though that is an input of the Plan.
// Its kernel may write the new positions of a growing tensor, and whatever else it has first saved to the UndoLog. Only
// a StatefulProgram has such operators.
class StateWriter : public Operator {};

// What such a kernel throws if the elements of its inputs ask for more than an append. The ordinary Program then serves
// the call.
class NotInPlace : public std::exception {};

inline bool WritesState(const OperatorBase& op) { return dynamic_cast<const StateWriter*>(&op) != nullptr; }

}  // namespace caffe2_lite
