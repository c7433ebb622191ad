// The element types of an operator's results, as far as they can be told before shapes are known.
#pragma once

#include <cstddef>
#include <string>

#include "caffe2_lite/graph/node_args.h"

namespace caffe2_lite {

// By the schema's rule. Without one, an operator that moves data or widens halves gives the type of its first input.
DType ResultType(const Node& node, size_t output);

// The rule that is the member `DType Type(const Node&, size_t output) const` of the operator's class.
template <class T>
DType TypeRuleOf(const Node& node, size_t output) {
  return OperatorOf<T>(node).Type(node, output);
}

inline DType WidenedType(DType dtype) { return kHalfTypes.Contains(dtype) ? DType::kFloat32 : dtype; }

TypeRule Gives(DType dtype);
TypeRule LikeInput(int input);
// For an operator whose inputs all have the type of its result, so that any of them tells.
DType LikeAnyInput(const Node& node, size_t output);
// The type that an argument gives by its number.
TypeRule NamedBy(std::string argument);
// For an operator that gives the results of a subnet, from the one at `first` on. A declaration is trusted only to tell
// halves.
TypeRule DeclaredBy(std::string subnet, size_t first = 0);

}  // namespace caffe2_lite
