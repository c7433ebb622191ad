// Arithmetic, comparisons and reductions.
#include "operators/legacy/rules.h"

namespace caffe2_lite::legacy {
namespace {

// Without an axis, or with -1, Caffe2's old rule for broadcasting is a special case of NumPy's.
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
  return axis == -1 ? op.Input(1) : Aligned(op, op.Input(1), op.Input(0), axis);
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
  C2L_CHECK(to != DType::kString, "a Cast to strings is not supported");
  op.Finish("Cast", {op.Input(0)}, {{"to", static_cast<int64_t>(to)}});
}

void LowerClip(Lowering& op) {
  const std::string x = op.Input(0);
  const auto bound = [&](std::string_view name) {
    return op.attributes().Has(name) ? op.ScalarLike(op.attributes().Float(name), x, name) : "";
  };
  op.Finish("Clip", {x, bound("min"), bound("max")});
}

void LowerPow(Lowering& op) {
  const std::string x = op.Input(0);
  const bool is_argument = op.OptionalInput(1).empty();
  op.Finish("Pow",
            {x, is_argument ? op.ScalarLike(op.attributes().Float("exponent"), x, "exponent") : SecondOperand(op)});
}

void LowerReduction(Lowering& op) {
  const Shape axes = op.attributes().Ints("axes");
  op.Finish(op.type(), {op.Input(0), axes.empty() ? "" : op.Ints(axes, "axes")},
            {{"keepdims", op.attributes().Int("keepdims", 1)}});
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

}  // namespace caffe2_lite::legacy
