// Operators that take lengths. The cells here serve the step nets that usual_cells.cc does not know.
#include <array>

#include "operators/caffe2/rules.h"

namespace caffe2_lite::caffe2 {
namespace {

template <size_t kCount>
std::array<std::string, kCount> SplitGates(Lowering& op, const std::string& gates) {
  std::array<std::string, kCount> parts;
  for (std::string& part : parts) part = op.NewName("gate");
  op.Emit("Split", {gates}, {parts.begin(), parts.end()}, {{"axis", -1}});
  return parts;
}

// A length for each sample, as [N, 1].
std::string AsColumn(Lowering& op, const std::string& lengths) {
  return op.Compute("Reshape", {op.CastTo(lengths, DType::kInt64), op.Ints({-1, 1}, "column")});
}

// Writes a cell's new states. The previous ones are its first inputs, and after the gates come the lengths, unless
// sequence_lengths=0, and the timestep.
void FinishCell(Lowering& op, std::vector<std::string> states) {
  const bool drops = op.attributes().Bool("drop_states", false);
  const std::string after_gates = op.Input(states.size() + 1);
  if (op.attributes().Bool("sequence_lengths", true)) {
    const std::string timestep = op.CastTo(op.Input(states.size() + 2), DType::kInt64);
    const std::string is_active = op.Compute("LT", {timestep, AsColumn(op, after_gates)});
    for (size_t i = 0; i < states.size(); ++i) {
      states[i] = op.Compute("Where", {is_active, states[i], drops ? op.ScalarLike(0, states[i]) : op.Input(i)});
    }
  }
  for (size_t i = 0; i < states.size(); ++i) op.Emit("Copy", {states[i]}, {op.Output(i)});
}

// Of the SparseLengths operators, which give float32 for a table of float16 too.
std::string Table(Lowering& op) { return op.CastTo(op.Input(0), DType::kFloat32); }

}  // namespace

std::string WithinLengths(Lowering& op, const std::string& sequence, const std::string& lengths) {
  const std::string count = op.Compute("Gather", {op.Compute("Shape", {sequence}), op.Int(0)});
  const std::string steps = op.Compute("Range", {op.Int(0), count, op.Int(1)});
  return op.Compute("LT", {op.Compute("ExpandDims", {steps, op.Ints({1, 2}, "axes")}), AsColumn(op, lengths)});
}

// The reset gate has been applied already.
void LowerGruUnit(Lowering& op) {
  op.Ignore({"forget_bias"});
  const auto [reset, update, candidate] = SplitGates<3>(op, op.Input(1));
  const std::string z = op.Compute("Sigmoid", {update});
  const std::string fresh =
      op.Compute("Mul", {op.Compute("Affine", {z}, {{"alpha", -1.F}, {"beta", 1.F}}), op.Compute("Tanh", {candidate})});
  FinishCell(op, {op.Compute("Add", {op.Compute("Mul", {z, op.Input(0)}), fresh})});
}

void LowerLstmUnit(Lowering& op) {
  op.Input(0);  // The previous hidden state matters only beyond a length.
  const auto [input, forget, output, candidate] = SplitGates<4>(op, op.Input(2));
  const float bias = op.attributes().Float("forget_bias", 0);
  const auto gated = [&](const std::string& gate, const std::string& value) {
    return op.Compute("Mul", {op.Compute("Sigmoid", {gate}), value});
  };
  const std::string kept = gated(bias == 0 ? forget : op.Compute("Affine", {forget}, {{"beta", bias}}), op.Input(1));
  const std::string cell = op.Compute("Add", {kept, gated(input, op.Compute("Tanh", {candidate}))});
  FinishCell(op, {gated(output, op.Compute("Tanh", {cell})), cell});
}

void LowerReversePackedSegs(Lowering& op) {
  op.Finish("ReverseSequence", {op.Input(0), op.CastTo(op.Input(1), DType::kInt64)},
            {{"time_axis", 0}, {"batch_axis", 1}});
}

void LowerSequencePadding(Lowering& op) {
  const std::string x = op.Input(0);
  op.Finish("Where", {WithinLengths(op, x, op.Input(1)), x, op.ScalarLike(0, x)});
}

void LowerSparseLengthsMean(Lowering& op) {
  const std::string sums = op.Compute("SparseLengthsSum", {Table(op), op.Input(1), op.Input(2)});
  const std::string counts = op.Compute("Max", {op.Compute("CastLike", {op.Input(2), sums}), op.ScalarLike(1, sums)});
  op.Finish("Div", {sums, Aligned(op, counts, sums, 0)});
}

void LowerSparseLengthsSum(Lowering& op) { op.Finish("SparseLengthsSum", {Table(op), op.Input(1), op.Input(2)}); }

void LowerSparseLengthsWeightedSum(Lowering& op) {
  op.Ignore({"grad_on_weights"});
  op.Finish("SparseLengthsSum", {Table(op), op.Input(2), op.Input(3), op.Input(1)});
}

}  // namespace caffe2_lite::caffe2
