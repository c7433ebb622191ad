// Sequences and optionals. A sequence never changes: an edit makes a new one that shares the elements.
#include <algorithm>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/persistent_sequence.h"
#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/operands.h"
#include "operators/common/parts.h"
#include "operators/common/small_float.h"

namespace caffe2_lite {
namespace {

using Inputs = std::span<const Blob* const>;

// An operator without arguments whose one output is a function of its inputs.
class Function : public DynamicOperator {
 public:
  explicit Function(Blob (*function)(Inputs)) : function_(function) {}

  void Run(Inputs inputs, std::span<Blob> outputs, Caller& /*caller*/) const override {
    outputs[0] = function_(inputs);
  }

 private:
  Blob (*function_)(Inputs);
};

std::vector<int64_t> IntsOf(std::string_view name, const Tensor& tensor) {
  C2L_CHECK(IndexTypes::kSet.Contains(tensor.dtype()), name, " is ", tensor.dtype(), " but must be ",
            IndexTypes::kSet.ToString());
  return ToInt64s(tensor);
}

// A position in [-size, last], counted from the front. If it was left out it is `last`.
int64_t PositionIn(const PersistentSequence& sequence, const Blob* position, int64_t last) {
  C2L_CHECK(last >= 0, "the sequence is empty");
  if (position == nullptr) return last;
  CheckScalar("position", position->tensor().shape());
  const int64_t given = IntsOf("position", position->tensor())[0];
  const int64_t size = sequence.size();
  C2L_CHECK(-size <= given && given <= last, "position is ", given, " but must be in [", -size, ", ", last, "]");
  return given < 0 ? given + size : given;
}

void CheckAlike(const Blob& element, const Blob& first) {
  C2L_CHECK(
      element.kind() == first.kind() && (!first.is_tensor() || element.tensor().dtype() == first.tensor().dtype()),
      "a sequence that holds ", Describe(first), " cannot hold ", Describe(element));
}

Blob Construct(Inputs inputs) {
  Blob::Sequence sequence;
  sequence.reserve(inputs.size());
  for (const Blob* input : inputs) {
    C2L_CHECK(input != nullptr, "element ", sequence.size(), " was left out");
    CheckAlike(*input, *inputs[0]);
    sequence.push_back(*input);
  }
  return Blob(std::move(sequence));
}

Blob At(Inputs inputs) {
  const PersistentSequence& sequence = PersistentSequence::Of(*inputs[0]);
  return sequence[PositionIn(sequence, inputs[1], sequence.size() - 1)];
}

Blob Insert(Inputs inputs) {
  const PersistentSequence& sequence = PersistentSequence::Of(*inputs[0]);
  if (sequence.size() > 0) CheckAlike(*inputs[1], sequence[0]);
  return sequence.With(PositionIn(sequence, inputs[2], sequence.size()), *inputs[1]);
}

Blob Erase(Inputs inputs) {
  const PersistentSequence& sequence = PersistentSequence::Of(*inputs[0]);
  return sequence.Without(PositionIn(sequence, inputs[1], sequence.size() - 1));
}

Blob Length(Inputs inputs) { return Tensor::FromValues<int64_t>({}, {PersistentSequence::Of(*inputs[0]).size()}); }

// An empty sequence has no type. `dtype` only keeps what ONNX's SequenceEmpty declares, for export.
class SequenceConstruct final : public Function {
 public:
  explicit SequenceConstruct(const Args& args) : Function(Construct) {
    if (args.Has("dtype")) DTypeFromNumber(args.Int("dtype"));
  }
};

// A scalar split is the length of every part but the last. Without one the parts have length 1, and keepdims applies.
class SplitToSequence final : public DynamicOperator {
 public:
  explicit SplitToSequence(const Args& args) : axis_(args.Int("axis", 0)), keep_axis_(args.Bool("keepdims", true)) {}

  void Run(Inputs inputs, std::span<Blob> outputs, Caller& caller) const override {
    const Tensor& x = inputs[0]->tensor();
    const int axis = NormalizeAxis(axis_, x.rank());
    const bool drops_axis = !keep_axis_ && inputs[1] == nullptr;
    Blob::Sequence parts;
    int64_t position = 0;
    for (const int64_t length : Lengths(inputs[1], x.shape()[axis])) {
      CheckInterrupt();
      Shape shape = x.shape();
      shape[axis] = length;
      const StridedCopy copy(x.dtype(), shape, PartOf(x.shape(), axis, position));
      if (drops_axis) shape.erase(shape.begin() + axis);
      Tensor part = Tensor::Uninitialized(x.dtype(), std::move(shape));
      copy(x.raw_data(), part.mutable_raw_data(), caller.threads());
      parts.emplace_back(std::move(part));
      position += length;
    }
    outputs[0] = Blob(std::move(parts));
  }

 private:
  static Shape Lengths(const Blob* split, int64_t total) {
    Shape lengths = split != nullptr ? IntsOf("split", split->tensor()) : Shape{1};
    if (split != nullptr && split->tensor().rank() > 0) {
      C2L_CHECK(split->tensor().rank() == 1, "split has shape ", split->tensor().shape(), " but must be 0-D or 1-D");
      CheckSplit(lengths, total);
      return lengths;
    }
    const int64_t length = lengths[0];
    C2L_CHECK(length > 0, "split is ", length, " but must be positive");
    const int64_t count = CeilDiv(total, length);
    C2L_CHECK(std::cmp_less(count, MemoryLimit() / kBytesPerPart), "there is no memory for ", count, " parts");
    lengths.assign(count, length);
    if (total % length != 0) lengths.back() = total % length;
    return lengths;
  }

  // Even an empty part takes this much, and an empty tensor may have any number of them.
  static constexpr size_t kBytesPerPart = 256;

  int64_t axis_;
  bool keep_axis_;
};

class ConcatFromSequence final : public DynamicOperator {
 public:
  explicit ConcatFromSequence(const Args& args) : axis_(args.Int("axis")), stacks_(args.Bool("new_axis", false)) {}

  void Run(Inputs inputs, std::span<Blob> outputs, Caller& caller) const override {
    const Blob::Sequence& sequence = inputs[0]->sequence();
    C2L_CHECK(!sequence.empty(), "the sequence is empty");
    const Tensor& first = sequence[0].tensor();
    const int axis = NormalizeAxis(axis_, first.rank() + (stacks_ ? 1 : 0));
    Tensor y = Tensor::Uninitialized(first.dtype(), JoinedShape(sequence, axis));
    int64_t position = 0;
    for (const Blob& element : sequence) {
      CheckInterrupt();
      const Shape part = ShapeAsPart(element.tensor(), axis);
      const StridedCopy copy(y.dtype(), part, View{StridesOf(part)}, PartOf(y.shape(), axis, position));
      copy(element.tensor().raw_data(), y.mutable_raw_data(), caller.threads());
      position += part[axis];
    }
    outputs[0] = std::move(y);
  }

 private:
  Shape ShapeAsPart(const Tensor& element, int axis) const {
    Shape shape = element.shape();
    if (stacks_) shape.insert(shape.begin() + std::min(axis, element.rank()), 1);
    return shape;
  }

  Shape JoinedShape(const Blob::Sequence& sequence, int axis) const {
    Shape shape = ShapeAsPart(sequence[0].tensor(), axis);
    for (size_t i = 1; i < sequence.size(); ++i) {
      CheckAlike(sequence[i], sequence[0]);
      CheckInterrupt();
      JoinPart(StrCat("element ", i), ShapeAsPart(sequence[i].tensor(), axis), axis, shape);
    }
    return shape;
  }

  int64_t axis_;
  bool stacks_;
};

// An optional is the blob itself, or an empty one.

Blob MakeOptional(Inputs inputs) { return inputs[0] != nullptr ? *inputs[0] : Blob(); }

Blob HasElement(Inputs inputs) { return Tensor::FromValues<bool>({}, {inputs[0] != nullptr && !inputs[0]->empty()}); }

Blob GetElement(Inputs inputs) {
  C2L_CHECK(!inputs[0]->empty(), "the optional is empty");
  return *inputs[0];
}

DType TypeOfElements(const Node& node, size_t /*output*/) { return node.input(0).held_dtype; }

void HoldsFirstInput(SizeContext& ctx) { ctx.SetHeldType(ctx.Input(0).dtype); }
void HoldsTheSame(SizeContext& ctx) { ctx.SetHeldType(ctx.Input(0).held_dtype); }
// An empty sequence takes a tensor of any type.
void HoldsBoth(SizeContext& ctx) {
  if (ctx.Input(0).held_dtype == ctx.Input(1).dtype) HoldsTheSame(ctx);
}

// The types that an optional may hold only since opset 28.
constexpr TypeSet kNarrowTypes = kFloat8Types | TypeSet{DType::kBFloat16,   DType::kFloat8E8M0, DType::kFloat6E2M3,
                                                        DType::kFloat6E3M2, DType::kFloat4E2M1, DType::kInt4,
                                                        DType::kUInt4,      DType::kInt2,       DType::kUInt2};

}  // namespace

void RegisterSequence(Registry& registry) {
  registry.Add<ConcatFromSequence>("ConcatFromSequence").Inputs({"sequence"}).Types(TypeOfElements).Sizes(NoSizes);
  registry.Add<Function>("Optional", MakeOptional)
      .Inputs({"X?"})
      .Sizes(NoSizes)
      .NeedsOpset(28, WithInputOf(kNarrowTypes));
  registry.Add<Function>("OptionalGetElement", GetElement).Sizes(NoSizes).NeedsOpset(28, WithInputOf(kNarrowTypes));
  registry.Add<Function>("OptionalHasElement", HasElement)
      .Inputs({"X?"})
      .Types(Gives(DType::kBool))
      .Sizes(OfShape({}))
      .NeedsOpset(28, WithInputOf(kNarrowTypes));
  registry.Add<Function>("SequenceAt", At).Inputs({"sequence", "position"}).Types(TypeOfElements).Sizes(NoSizes);
  registry.Add<SequenceConstruct>("SequenceConstruct").Inputs({"X?..."}).Sizes(HoldsFirstInput);
  registry.Add<Function>("SequenceErase", Erase).Inputs({"sequence", "position?"}).Sizes(HoldsTheSame);
  registry.Add<Function>("SequenceInsert", Insert).Inputs({"sequence", "X", "position?"}).Sizes(HoldsBoth);
  registry.Add<Function>("SequenceLength", Length).Inputs({"sequence"}).Types(Gives(DType::kInt64)).Sizes(OfShape({}));
  registry.Add<SplitToSequence>("SplitToSequence").Inputs({"X", "split?"}).Sizes(HoldsFirstInput);
}

}  // namespace caffe2_lite
