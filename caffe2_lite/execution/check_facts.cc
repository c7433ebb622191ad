#include "caffe2_lite/execution/check_facts.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <stdexcept>
#include <string>
#include <vector>

#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/graph/size_rule.h"

namespace caffe2_lite {
namespace {

enum class Shown : uint8_t { kAll, kShapes, kSymbolicBatch, kSymbolicShapes, kSymbols, kRanks, kNothing };

bool IsList(const Operand& operand) {
  return operand.value != nullptr && IndexTypes::kSet.Contains(operand.info->dtype) &&
         operand.info->size() <= kMaxInferredLength;
}

class Trial {
 public:
  explicit Trial(Shown shown) : shown_(shown) {}

  void Show(const Operand& operand, Value& value) {
    value = {};
    if (operand.info == nullptr || shown_ == Shown::kNothing) return;
    value.dtype = operand.info->dtype;
    value.rank = operand.info->rank();
    if (shown_ == Shown::kRanks) return;
    value.dims = DimsOf(operand.info->shape);
    const bool is_list = IsList(operand) && value.rank <= 1;
    const int hidden = is_list || shown_ < Shown::kSymbolicBatch ? 0
                       : shown_ == Shown::kSymbolicBatch         ? 1
                                                                 : *value.rank;
    for (int axis = 0; axis < std::min(hidden, *value.rank); ++axis) value.dims[axis] = Hide(operand.info->shape[axis]);
    if (is_list && shown_ == Shown::kSymbols) {
      for (const int64_t element : ToInt64s(*operand.value)) value.elements.push_back(Hide(element));
    } else if (operand.value != nullptr && shown_ != Shown::kShapes && (hidden == 0 || value.rank <= 1)) {
      value.dims = DimsOf(operand.info->shape);
      value.constant = *operand.value;
    }
  }

  // What is wrong, if anything.
  std::string Fault(const Fact& fact, const Operand& output, bool must_tell) const {
    if (output.info == nullptr) return fact.dtype != DType::kUndefined || fact.rank ? "it is no tensor" : "";
    const auto& [dtype, shape] = *output.info;
    const auto agrees = [&](const Dim& dim, int64_t size) { return !dim.is_known() || dim.Evaluate(sizes_) == size; };
    if (must_tell && shown_ == Shown::kAll && (fact.dtype == DType::kUndefined || !fact.rank)) {
      if (std::ssize(shape) <= kMaxInferredLength) return "its type or rank is not told";
    }
    if (fact.dtype != DType::kUndefined && fact.dtype != dtype) return StrCat("its type is told as ", fact.dtype);
    if (fact.rank && !std::ranges::equal(*fact.shape(), shape, agrees)) return "another shape is told";
    const bool has_elements = !fact.elements.empty() && IsList(output);
    return has_elements && !std::ranges::equal(fact.elements, ToInt64s(*output.value), agrees)
               ? "other elements are told"
               : "";
  }

 private:
  // Equal sizes get one symbol, which lets the most cancel.
  Dim Hide(int64_t size) {
    if (size <= 0) return size;
    const auto symbol = static_cast<Dim::Symbol>(std::ranges::find(sizes_, size) - sizes_.begin());
    if (symbol == sizes_.size()) sizes_.push_back(size);
    return Dim::Of(symbol);
  }

  Shown shown_;
  Shape sizes_ = {0};  // By symbol.
};

// An operand that is no tensor has no `info`.
void Check(const Node& node, std::span<const Operand> inputs, std::span<const Operand> outputs) {
  std::deque<Value> values(node.num_own_inputs());
  Node twin;
  twin.schema = node.schema;
  twin.args = node.args;
  twin.outputs = node.outputs;
  for (int i = 0; i < std::ssize(values); ++i) twin.inputs.push_back(node.inputs[i] != nullptr ? &values[i] : nullptr);
  twin.CreateOperator();

  // An internal operator gets its facts from the one that it replaces.
  const bool must_tell = !node.schema->is_dynamic() && !node.schema->is_internal();
  for (int shown = 0; shown <= static_cast<int>(Shown::kNothing); ++shown) {
    Trial trial(static_cast<Shown>(shown));
    for (size_t i = 0; i < values.size(); ++i) trial.Show(inputs[i], values[i]);
    const std::vector<Fact> facts = InferResults(twin);
    for (size_t i = 0; i < facts.size(); ++i) {
      const std::string fault = node.outputs[i] != nullptr ? trial.Fault(facts[i], outputs[i], must_tell) : "";
      if (fault.empty()) continue;
      const TensorInfo info = outputs[i].info != nullptr ? *outputs[i].info : TensorInfo();
      throw std::runtime_error(StrCat("the rules of ", node.type(), " fail trial ", shown, " at ", node.origin.location,
                                      ": output ", i, " is ", info.dtype, info.shape, " but ", fault));
    }
  }
}

Operand OperandOf(const Blob* blob, std::deque<TensorInfo>& infos) {
  if (blob == nullptr || !blob->is_tensor()) return {};
  return {&infos.emplace_back(InfoOf(blob->tensor())), &blob->tensor()};
}

// The results of shape arithmetic, and otherwise empty blobs.
std::vector<Blob> ListsFrom(Runtime& runtime, const Node& node, std::span<const Operand> inputs,
                            const Prepared& prepared) try {
  const auto is_list = [](const Operand& input) { return input.info == nullptr || IsList(input); };
  const bool computes_lists = std::ranges::all_of(inputs, is_list) && !node.schema->is_random() &&
                              prepared.outputs[0].size() <= kMaxInferredLength && prepared.outputs.size() == 1;
  if (!computes_lists && !prepared.value) return std::vector<Blob>(node.outputs.size());
  Caller caller(runtime);
  return RunPrepared(node, prepared, inputs, caller);
} catch (const Error&) {
  return std::vector<Blob>(node.outputs.size());
}

}  // namespace

bool ChecksFacts() {
  static const bool checks = std::getenv("C2L_CHECK_FACTS") != nullptr;
  return checks;
}

void CheckFacts(Runtime& runtime, const Node& node, std::span<const Operand> inputs, const Prepared& prepared) {
  if (node.schema->is_custom()) return;
  const std::vector<Blob> lists = ListsFrom(runtime, node, inputs, prepared);
  std::vector<Operand> outputs(lists.size());
  for (size_t i = 0; i < lists.size(); ++i) {
    outputs[i] = {&prepared.outputs[i], lists[i].is_tensor() ? &lists[i].tensor() : nullptr};
  }
  Check(node, inputs, outputs);
}

void CheckFacts(const Node& node, std::span<const Blob* const> inputs, std::span<const Blob> outputs) {
  if (node.schema->is_custom()) return;
  std::deque<TensorInfo> infos;
  std::vector<Operand> given;
  std::vector<Operand> results;
  for (const Blob* input : inputs) given.push_back(OperandOf(input, infos));
  for (const Blob& output : outputs) results.push_back(OperandOf(&output, infos));
  Check(node, given, results);
}

}  // namespace caffe2_lite
