// The test of the operators' type and size rules. With C2L_CHECK_FACTS in the environment, as in the project's tests,
// every operator that is prepared or run is held against its rules.
#pragma once

#include <span>

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

bool ChecksFacts();

// These show the node's rules its inputs, in full and with more and more of them hidden, and throw what is no Error if
// the rules ever contradict the outputs. Also if, shown all, they cannot tell the type and the rank that Prepare gave.
void CheckFacts(Runtime& runtime, const Node& node, std::span<const Operand> inputs, const Prepared& prepared);
void CheckFacts(const Node& node, std::span<const Blob* const> inputs, std::span<const Blob> outputs);

}  // namespace caffe2_lite
