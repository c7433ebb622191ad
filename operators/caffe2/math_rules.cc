// Arithmetic, comparisons and reductions.
#include <limits>

#include "operators/caffe2/rules.h"

namespace caffe2_lite::caffe2 {
namespace {

// `b` without the axes that it has more than `a`, which only a single element may have.
std::string WithinRank(Lowering& op, const std::string& b, const std::string& a) {
  const std::optional<int> a_rank = op.facts().RankOf(a);
  const std::optional<int> b_rank = op.facts().RankOf(b);
  const Shape* const known = op.facts().ShapeOf(b);
  if ((b_rank && *b_rank <= a_rank.value_or(0)) || (known != nullptr && NumElements(*known) != 1)) return b;
  std::string shape;
  if (a_rank) {
    shape = *a_rank == 0 ? op.Ints({}, "scalar") : op.Compute("Shape", {b}, {{"start", -*a_rank}});
  } else {
    const std::string end = op.RankOf(b);
    const std::string start = op.Compute("Max", {op.Compute("Sub", {end, op.RankOf(a)}), op.Int(0)});
    shape = op.Compute("Slice", {op.Compute("Shape", {b}), start, end});
  }
  return op.Compute("Reshape", {b, shape}, {{"allowzero", 1}});
}

// With broadcast=1 the result has the shape of the first operand. Without an axis, or with -1, the last axes line up.
std::string SecondOperand(Lowering& op) {
  const Args& args = op.attributes();
  int64_t axis = args.Int("axis", -1);
  if (const std::string letter = args.String("axis_str", ""); !letter.empty()) {
    const size_t position = args.String("order", "NCHW").find(letter);
    C2L_CHECK(axis == -1 && letter.size() == 1 && position != std::string::npos, "axis_str is ", Quoted(letter),
              " but must be one letter of the order, in place of axis");
    axis = static_cast<int64_t>(position);
  }
  const bool broadcasts = args.Bool("broadcast", false);
  C2L_CHECK(broadcasts || axis == -1, "an axis needs broadcast=1");
  if (!broadcasts) return op.Input(1);
  return axis == -1 ? WithinRank(op, op.Input(1), op.Input(0)) : Aligned(op, op.Input(1), op.Input(0), axis);
}

}  // namespace

void LowerArgMax(Lowering& op) {
  const Args& args = op.attributes();
  op.Finish(op.type(), {op.Input(0)}, {{"axis", args.Int("axis", -1)}, {"keepdims", args.Int("keepdims", 1)}});
}

// Caffe2's ONNX backend borrowed these from PyTorch.
void LowerATen(Lowering& op) {
  op.Ignore({"overload_name"});
  if (op.attributes().Choice("operator", {"where", "nonzero"}) == 0) {
    return op.Finish("Where", {op.CastTo(op.Input(0), DType::kBool), op.Input(1), op.Input(2)});
  }
  op.Finish("Transpose", {op.Compute("NonZero", {op.Input(0)})}, {{"perm", Shape{1, 0}}});
}

void LowerBinary(Lowering& op) {
  const std::vector<std::string> operands = {op.Input(0), SecondOperand(op)};
  if (op.type() == "NE") return op.Finish("Not", {op.Compute("EQ", operands)});
  op.Finish(op.type(), operands);
}

void LowerCast(Lowering& op) {
  op.Ignore({"from_type"});  // For the gradient.
  const DType to = TypeArgument(op.attributes(), "to");
  C2L_CHECK(to != DType::kString, ErrorCode::kUnsupported, "a Cast to strings is not supported");
  op.Finish("Cast", {op.Input(0)}, {{"to", static_cast<int64_t>(to)}});
}

void LowerClip(Lowering& op) {
  const std::string x = op.Input(0);
  const auto bound = [&](std::string_view name, float fallback) {
    return op.ScalarLike(op.attributes().Float(name, fallback), x, name);
  };
  constexpr float kLargest = std::numeric_limits<float>::max();
  op.Finish("Clip", {x, bound("min", -kLargest), bound("max", kLargest)});
}

void LowerPow(Lowering& op) {
  const std::string x = op.Input(0);
  const bool is_argument = op.OptionalInput(1).empty();
  op.Finish("Pow",
            {x, is_argument ? op.ScalarLike(op.attributes().Float("exponent"), x, "exponent") : SecondOperand(op)});
}

// The mean of nothing is 0.
void LowerReduction(Lowering& op) {
  const std::string x = op.Input(0);
  const Shape axes = op.attributes().Ints("axes");
  const std::vector<std::string> inputs = {x, axes.empty() ? "" : op.Ints(axes, "axes")};
  const Args args = {{"keepdims", op.attributes().Int("keepdims", 1)}};
  if (op.type() != "ReduceMean") return op.Finish(op.type(), inputs, args);
  op.Finish("Where", {HasElements(op, x), op.Compute(op.type(), inputs, args), op.ScalarLike(0, x)});
}

void LowerSelu(Lowering& op) {
  Args args;
  if (op.attributes().Has("alpha")) args.Set("alpha", op.attributes().Float("alpha"));
  if (op.attributes().Has("scale")) args.Set("gamma", op.attributes().Float("scale"));
  op.Finish("Selu", {op.Input(0)}, args);
}

void LowerTopK(Lowering& op) {
  const std::string given = op.OptionalInput(1);
  const std::string k = given.empty() ? op.Ints({op.attributes().Int("k")}, "k") : op.CastTo(given, DType::kInt64);
  op.Emit("TopK", {op.Input(0), k}, {op.Output(0), op.Output(1)}, {{"axis", op.attributes().Int("axis", -1)}});
}

// Conditional picks whole rows.
void LowerWhere(Lowering& op) {
  const bool by_rows = op.type() == "Conditional" || op.attributes().Bool("broadcast_on_rows", false);
  op.Finish("Where", {by_rows ? Aligned(op, op.Input(0), op.Input(1), 0) : op.Input(0), op.Input(1), op.Input(2)});
}

}  // namespace caffe2_lite::caffe2
