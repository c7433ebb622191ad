#include "caffe2_lite/graph/size_rule.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {
namespace {

constexpr TypeSet kListTypes = IndexTypes::kSet | TypeSet{DType::kBool};

Dims ElementsOf(const Tensor& list) {
  if (list.dtype() != DType::kBool) return DimsOf(ToInt64s(list));
  return {list.values<bool>().begin(), list.values<bool>().end()};
}

bool CanHold(DType dtype, int64_t number) {
  return dtype == DType::kInt64 ||
         (dtype == DType::kInt32 ? std::in_range<int32_t>(number) : number == 0 || number == 1);
}

// It changes when an operand is replaced, or more is known of one. A collision would only leave a fact unknown.
uint64_t DigestOfOperands(const Node& node) {
  uint64_t digest = 1;
  const auto mix = [&](int64_t number) { digest = (digest ^ static_cast<uint64_t>(number)) * 0x9E3779B97F4A7C15U; };
  for (const auto* operands : {&node.inputs, &node.outputs}) {
    for (const Value* value : *operands) {
      mix(value != nullptr ? value->id : -1);
      if (value == nullptr) continue;
      mix(static_cast<int64_t>(value->dtype));
      mix(static_cast<int64_t>(value->held_dtype));
      mix(value->rank.value_or(-1));
      mix(std::ranges::count_if(value->dims, &Dim::is_known));
      mix(std::ranges::count_if(value->elements, &Dim::is_known));
    }
  }
  return digest;
}

}  // namespace

const Fact& SizeContext::Input(int index) const {
  static const Fact* const nothing = new Fact;
  return HasInput(index) ? node_.input(index) : *nothing;
}

std::optional<Dims> SizeContext::ShapeWith(int input, int64_t axis, const Dim& size) const {
  std::optional<Dims> shape = ShapeOf(input);
  if (shape) (*shape)[NormalizeAxis(axis, *Input(input).rank)] = size;
  return shape;
}

std::optional<Dims> SizeContext::ShapeThen(int input, const Dim& size) const {
  std::optional<Dims> shape = ShapeOf(input);
  if (shape) shape->push_back(size);
  return shape;
}

std::optional<Dims> SizeContext::Elements(int input) const {
  const Fact& list = Input(input);
  const std::optional<int64_t> count = list.count().size();
  if (!count || count > kMaxInferredLength) return {};
  const Tensor* const constant = node_.input(input).tensor();
  if (constant != nullptr && kListTypes.Contains(constant->dtype())) return ElementsOf(*constant);
  return std::ssize(list.elements) == count ? list.elements : Dims(*count);
}

Dim SizeContext::Scalar(int input) const { return Input(input).count().Is(1) ? Elements(input)->front() : Dim(); }

std::optional<Shape> SizeContext::Ints(int input) const {
  if (!HasInput(input)) return Shape();
  const std::optional<Dims> elements = Elements(input);
  return elements ? SizesIn(*elements) : std::nullopt;
}

void SizeContext::SetShape(int output, std::optional<Dims> shape) {
  if (shape && output < num_outputs()) outputs_[output].SetShape(std::move(*shape));
}

void SizeContext::SetShapes(const std::optional<Dims>& shape) {
  for (int i = 0; i < num_outputs(); ++i) SetShape(i, shape);
}

void SizeContext::SetRank(int output, std::optional<int64_t> rank) {
  if (rank >= 0 && rank <= kMaxInferredLength) SetShape(output, Dims(*rank));
}

void SizeContext::SetElements(std::optional<Dims> elements) {
  Fact& list = outputs_[0];
  if (!elements || list.rank > 1 || !kListTypes.Contains(list.dtype) || std::ssize(*elements) > kMaxInferredLength ||
      !list.count().Is(std::ssize(*elements))) {
    return;
  }
  for (Dim& element : *elements) {
    if (element.size() ? !CanHold(list.dtype, *element.size()) : list.dtype == DType::kBool) element = {};
  }
  if (std::ranges::any_of(*elements, &Dim::is_known)) list.elements = std::move(*elements);
}

void SizeContext::Set(int output, Fact fact) {
  if (output >= num_outputs()) return;
  if (fact.dtype == DType::kUndefined) fact.dtype = outputs_[output].dtype;
  outputs_[output] = std::move(fact);
}

std::vector<Fact> SizeContext::Trace(const Net& subnet, std::vector<Fact> parameters) const {
  return trace_ != nullptr ? (*trace_)(subnet, std::move(parameters)) : std::vector<Fact>(subnet.outputs.size());
}

std::vector<Fact> InferResults(const Node& node, const TraceFacts* trace) {
  std::vector<Fact> outputs(node.outputs.size());
  try {
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].dtype = ResultType(node, i);
    SizeContext ctx(node, outputs, trace);
    if (node.schema->size_rule()) {
      node.schema->size_rule()(ctx);
    } else if (node.schema->is_elementwise()) {
      Broadcasts(ctx);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): preparing the node reports it, if it is ever run.
  }
  return outputs;
}

void InferFacts(Node& node) {
  if (node.inferred_at == DigestOfOperands(node)) return;
  std::vector<Fact> results = InferResults(node);
  for (size_t i = 0; i < results.size(); ++i) {
    Value* const output = node.outputs[i];
    if (output == nullptr) continue;
    if (output->dtype == DType::kUndefined) output->dtype = results[i].dtype;
    output->held_dtype = results[i].held_dtype;
    if (!results[i].rank || output->rank.value_or(*results[i].rank) != results[i].rank) continue;
    output->SetShape(std::move(results[i].dims));
    output->rank = results[i].rank;
    output->elements = std::move(results[i].elements);
  }
  node.inferred_at = DigestOfOperands(node);
}

SizeRule ShapedLike(int input) {
  return [=](SizeContext& ctx) { ctx.SetShapes(ctx.ShapeOf(input)); };
}

SizeRule RankedLike(int input) {
  return [=](SizeContext& ctx) {
    for (int i = 0; i < ctx.num_outputs(); ++i) ctx.SetRank(i, ctx.Input(input).rank);
  };
}

SizeRule OfShape(Dims shape) {
  return [shape = std::move(shape)](SizeContext& ctx) { ctx.SetShapes(shape); };
}

void Broadcasts(SizeContext& ctx) {
  Dims shape;
  for (int i = 0; i < ctx.num_inputs(); ++i) {
    if (!ctx.HasInput(i)) continue;
    if (!ctx.Input(i).rank) return;
    shape = BroadcastDims(std::move(shape), *ctx.ShapeOf(i));
  }
  ctx.SetShape(0, std::move(shape));
}

void NoSizes(SizeContext& /*ctx*/) {}

}  // namespace caffe2_lite
