// Reading an operator's arguments from outside it.
//
// Arguments that a device, a rewrite or the export needs are a struct in the family's header, whose constructor has
// their names and defaults. The operator derives from OperatorWith, and the others ask its node for that struct.
#pragma once

#include <optional>
#include <string_view>
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/operator/widen.h"

namespace caffe2_lite {

template <class A>
class OperatorWith : public Operator {
 public:
  template <class... Extra>
  explicit OperatorWith(const Args& args, Extra... extra) : args_(args, extra...) {}

  const A& args() const { return args_; }

 protected:
  A args_;
};

// The node's operator, which must be a T.
template <class T>
const T& OperatorOf(const Node& node) {
  return static_cast<const T&>(*WithoutWidening(node.op.get()));
}

// Null unless the operator has arguments of this kind. So it also tells what kind of operator that is.
template <class A>
const A* FindArgs(const OperatorBase& op) {
  const auto* const with = dynamic_cast<const OperatorWith<A>*>(WithoutWidening(&op));
  return with != nullptr ? &with->args() : nullptr;
}
template <class A>
const A* FindArgs(const Node& node) {
  return FindArgs<A>(*node.op);
}

// For a node that is known to have them.
template <class A>
const A& ArgsOf(const Node& node) {
  const A* const args = FindArgs<A>(node);
  C2L_CHECK(args != nullptr, node.type(), " was taken for another kind of operator");
  return *args;
}

inline NodeTest WithArgument(std::string_view name) {
  return [=](const Node& node) { return node.args.Has(name); };
}

inline NodeTest WithInputOf(TypeSet dtypes, int input = 0) {
  return [=](const Node& node) { return node.inputs[input] != nullptr && dtypes.Contains(node.input(input).dtype); };
}

// For an operator whose arguments have one `axis`.
template <class A>
std::optional<NamedAxes> AlongAxis(const Node& node) {
  return NamedAxes{ArgsOf<A>(node).axis, "axis"};
}

// The axes that an input lists, if it is a constant list of some.
inline std::optional<NamedAxes> AxesInInput(const Node& node, int input) {
  const Tensor* const list = node.inputs[input] != nullptr ? node.input(input).tensor() : nullptr;
  if (list == nullptr || list->dtype() != DType::kInt64 || list->rank() != 1 || list->size() == 0) return {};
  return NamedAxes{ToInt64s(*list), input};
}

}  // namespace caffe2_lite
