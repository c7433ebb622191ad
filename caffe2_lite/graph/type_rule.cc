#include "caffe2_lite/graph/type_rule.h"

#include <utility>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

DType ResultType(const Node& node, size_t output) {
  const Schema& schema = *node.schema;
  if (schema.type_rule()) return schema.type_rule()(node, output);
  return schema.moves_data() || std::cmp_less(output, schema.narrowed_outputs()) ? node.input(0).dtype
                                                                                 : DType::kUndefined;
}

TypeRule Gives(DType dtype) {
  return [=](const Node& /*node*/, size_t /*output*/) { return dtype; };
}

TypeRule LikeInput(int input) {
  return [=](const Node& node, size_t /*output*/) { return node.input(input).dtype; };
}

DType LikeAnyInput(const Node& node, size_t /*output*/) {
  for (const Value* input : node.inputs) {
    if (input != nullptr && input->dtype != DType::kUndefined) return input->dtype;
  }
  return DType::kUndefined;
}

TypeRule NamedBy(std::string argument) {
  return [argument = std::move(argument)](const Node& node, size_t /*output*/) {
    return static_cast<DType>(node.args.Int(argument));
  };
}

TypeRule DeclaredBy(std::string subnet, size_t first) {
  return [subnet = std::move(subnet), first](const Node& node, size_t output) {
    const Net& net = *node.args.GetNet(subnet);
    return DeclaredHalfType(net.output_info, net.outputs, first + output);
  };
}

}  // namespace caffe2_lite
