#include "operators/rewrites/list_length.h"

#include <algorithm>
#include <limits>

#include "operators/rewrites/view_chain.h"
#include "operators/tensor/slice.h"

namespace caffe2_lite {
namespace {

// More than the exporters spend on one shape. It keeps a pass linear.
constexpr int kMaxNodes = 64;

std::optional<int64_t> OneInt(const Value* value) {
  const Tensor* tensor = value != nullptr ? value->tensor() : nullptr;
  if (tensor == nullptr || tensor->dtype() != DType::kInt64 || tensor->size() != 1) return {};
  return *tensor->data<int64_t>();
}

class Counter {
 public:
  std::optional<int64_t> Count(const Value& list) {
    if (list.tensor() != nullptr) return list.tensor()->size();
    if (list.rank == 0) return 1;
    if (list.producer == nullptr || ++visited_ > kMaxNodes) return {};
    const Node& node = *list.producer;
    if (node.type() == "Shape") return OfShape(node);
    if (node.type() == "Slice") return OfSlice(node);
    if (node.type() == "Gather") return node.input(0).rank == 1 ? Count(node.input(1)) : std::nullopt;
    if (node.type() == "ConstantOfShape") return OfFill(node);
    if (IsReshape(node)) return Count(node.input(0));
    const bool joins = node.type() == "Concat";
    if (!joins && !(node.schema->is_elementwise() && list.rank == 1)) return {};
    int64_t total = joins ? 0 : 1;
    for (const Value* input : node.inputs) {
      const std::optional<int64_t> count = input != nullptr ? Count(*input) : std::nullopt;
      if (!count) return {};
      total = joins ? total + *count : total == 1 ? *count : total;
    }
    return total;
  }

 private:
  static std::optional<int64_t> OfShape(const Node& shape) {
    const std::optional<int> rank = shape.input(0).rank;
    if (!rank) return {};
    return SliceAxis(*rank, shape.args.Int("start", 0), shape.args.Int("end", *rank), 1).count;
  }

  std::optional<int64_t> OfFill(const Node& fill) {
    const Node* shape = fill.input(0).ProducedBy("Shape");
    return shape != nullptr && shape->args.empty() ? Count(shape->input(0)) : std::nullopt;
  }

  std::optional<int64_t> OfSlice(const Node& slice) {
    const std::optional<int64_t> length = slice.input(0).rank == 1 ? Count(slice.input(0)) : std::nullopt;
    const std::optional<int64_t> start = OneInt(slice.inputs[1]);
    const std::optional<int64_t> end = OneInt(slice.inputs[2]);
    if (!length || !start || !end || (slice.inputs[4] != nullptr && OneInt(slice.inputs[4]) != 1)) return {};
    return SliceAxis(*length, *start, *end, 1).count;
  }

  int visited_ = 0;
};

}  // namespace

std::optional<int> ListLength(const Value* list) {
  // Sums of such ranks must not overflow, and a permutation of that many axes must be cheap to make.
  constexpr int64_t kMaxLength = std::numeric_limits<int16_t>::max();
  const std::optional<int64_t> length = list != nullptr ? Counter().Count(*list) : std::nullopt;
  return length && *length <= kMaxLength ? std::optional<int>(*length) : std::nullopt;
}

}  // namespace caffe2_lite
