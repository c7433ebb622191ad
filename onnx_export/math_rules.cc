// Arithmetic that ONNX spells with several operators.
#include <algorithm>
#include <numeric>
#include <utility>

#include "caffe2_lite/base/types.h"
#include "onnx_export/rules.h"
#include "operators/nn/activation.h"
#include "operators/nn/matmul.h"
#include "operators/nn/normalization.h"

namespace caffe2_lite::onnx_export {
namespace {

std::string Scaled(Exporter& op, const std::string& x, float factor) {
  return factor == 1 ? x : op.Compute("Mul", {x, op.ScalarLike(factor, x)});
}

Activation ActivationIn(Exporter& op) { return *ActivationOf(op.type(), op.attributes()); }

// With its last two axes swapped.
std::string Transposed(Exporter& op, const std::string& x) {
  const std::optional<int> rank = op.facts().RankOf(x);
  if (!rank) return op.Compute("Einsum", {x}, {{"equation", "...ij->...ji"}});
  if (*rank < 2) return x;
  Shape perm(*rank);
  std::iota(perm.begin(), perm.end(), 0);
  std::swap(perm.end()[-1], perm.end()[-2]);
  return op.Compute("Transpose", {x}, {{"perm", perm}});
}

}  // namespace

void ExportAffine(Exporter& op) {
  const std::string x = op.Input(0);
  const float factor = ActivationIn(op).alpha;
  const float term = ActivationIn(op).beta;
  if (term == 0) return op.Finish("Mul", {x, op.ScalarLike(factor, x)});
  op.Finish("Add", {Scaled(op, x, factor), op.ScalarLike(term, x)});
}

void ExportBatchMatMul(Exporter& op) {
  const MatMulArgs args(op.attributes());
  const auto operand = [&](size_t index, bool transposed) {
    return transposed ? Transposed(op, op.Input(index)) : op.Input(index);
  };
  op.Finish("MatMul", {operand(0, args.trans_a), operand(1, args.trans_b)});
}

void ExportChannelMoments(Exporter& op) {
  const std::string x = op.Compute(
      "Reshape", {op.Compute("Unsqueeze", {op.Input(0), op.Ints({-1}, "axis")}), op.Ints({0, 0, -1}, "shape")});
  const std::string axes = op.Ints({0, 2}, "axes");
  const std::string mean = op.Compute("ReduceMean", {x, axes});
  const std::string centred = op.Compute("Sub", {x, mean});
  op.Finish("Squeeze", {mean, axes});
  op.Emit("ReduceMean", {op.Compute("Mul", {centred, centred}), axes}, {op.Output(1)}, {{"keepdims", 0}});
}

void ExportFullyConnected(Exporter& op) {
  const std::string x = op.Input(0);
  const std::string w = op.Input(1);
  const std::string bias = op.OptionalInput(2);
  const FcArgs args(op.attributes(), op.type() == "FCTransposed");
  const int64_t axis = args.axis;
  const bool transposed = args.transposed;
  const std::optional<int> rank = op.facts().RankOf(x);
  const Args gemm = {{"transB", transposed ? 0 : 1}};
  const bool is_last_axis = axis == -1 || axis + 1 == rank;
  if (is_last_axis && ExportBlockQuantizedFC(op, args)) return;
  if (is_last_axis && rank == 2) return op.Finish("Gemm", {x, w, bias}, gemm);
  if (is_last_axis) {
    const std::vector<std::string> operands = {x, transposed ? w : op.Compute("Transpose", {w})};
    return bias.empty() ? op.Finish("MatMul", operands) : op.Finish("Add", {op.Compute("MatMul", operands), bias});
  }
  const std::vector<std::string> operands = {op.Compute("Flatten", {x}, {{"axis", axis}}), w, bias};
  if (axis == 1) return op.Finish("Gemm", operands, gemm);
  const std::string y = op.Compute("Gemm", operands, gemm);
  const std::string shape = op.Compute(
      "Concat", {op.Compute("Shape", {x}, {{"end", axis}}), op.Compute("Shape", {y}, {{"start", 1}})}, {{"axis", 0}});
  op.Finish("Reshape", {y, shape}, {{"allowzero", 1}});
}

// The native operator also takes a scale and a bias for each group.
void ExportGroupNormalization(Exporter& op) {
  const Args args = op.TakeAttributes();
  std::vector<std::string> inputs = op.Inputs();
  const Shape* const shape = op.facts().ShapeOf(inputs[1]);
  if (shape == nullptr || *shape == Shape{GroupNormArgs(args, /*per_channel=*/false).groups}) {
    const std::string channels = op.Compute("Shape", {inputs[0]}, {{"start", 1}, {"end", 2}});
    const std::string repeats = op.Compute("Div", {channels, op.Compute("Shape", {inputs[1]})});
    for (std::string& list : std::span(inputs).subspan(1)) {
      const std::string column = op.Compute("Unsqueeze", {list, op.Ints({1}, "axis")});
      list = op.Compute("Reshape", {op.Compute("Expand", {column, repeats}), channels});
    }
  }
  op.Finish(op.type(), std::move(inputs), args);
}

void ExportScaledTanh(Exporter& op) {
  const std::string x = op.Input(0);
  const std::string tanh = op.Compute("Tanh", {Scaled(op, x, ActivationIn(op).beta)});
  op.Finish("Mul", {tanh, op.ScalarLike(ActivationIn(op).alpha, x)});
}

// The bag of an index is the number of bags that end at it or before. With their axes reversed, rows broadcast against
// weights and bags at any rank.
void ExportSparseLengthsSum(Exporter& op) {
  const auto filled = [&](const std::string& shape, int64_t value) {
    return op.Compute("Expand", {op.Int(value), shape});
  };
  const std::string lengths = op.CastTo(op.Input(2), DType::kInt64);
  const std::string count = op.Compute("Shape", {op.Input(1)});
  const std::string bags = op.Compute("Shape", {lengths});
  const std::string ends = op.Compute(
      "ScatterElements",
      {filled(op.Compute("Add", {count, op.Int(1)}), 0), op.Compute("CumSum", {lengths, op.Int(0)}), filled(bags, 1)},
      {{"reduction", "add"}});
  const std::string bag = op.Compute("Slice", {op.Compute("CumSum", {ends, op.Int(0)}), op.Ints({0}, "start"), count});

  std::string rows = op.Compute("Transpose", {op.Compute("Gather", {op.Input(0), op.Input(1)})});
  if (!op.OptionalInput(3).empty()) rows = op.Compute("Mul", {rows, op.Input(3)});
  const std::string shape = op.Compute("Concat", {op.Compute("Shape", {rows}, {{"end", -1}}), bags}, {{"axis", 0}});
  const std::string zeros = op.Compute("Expand", {op.ScalarLike(0, op.Input(0)), shape});
  const std::string targets = op.Compute("Expand", {bag, op.Compute("Shape", {rows})});
  op.Finish("Transpose", {op.Compute("ScatterElements", {zeros, targets, rows}, {{"axis", -1}, {"reduction", "add"}})});
}

// ONNX's takes no integers.
void ExportSum(Exporter& op) {
  const std::vector<std::string>& terms = op.Inputs();
  const auto is_real = [&](const std::string& term) {
    return (FloatTypes::kSet | kHalfTypes).Contains(op.facts().TypeOf(term));
  };
  if (std::ranges::any_of(terms, is_real)) return op.Finish("Sum", terms);
  if (terms.size() == 1) return op.Finish("Identity", terms);
  std::string sum = terms[0];
  for (size_t i = 1; i + 1 < terms.size(); ++i) sum = op.Compute("Add", {sum, terms[i]});
  op.Finish("Add", {sum, terms.back()});
}

// ONNX's own would need opset 24.
void ExportSwish(Exporter& op) {
  op.Finish("Mul", {op.Input(0), op.Compute("Sigmoid", {Scaled(op, op.Input(0), ActivationIn(op).alpha)})});
}

void ExportWidenHalves(Exporter& op) {
  const DType dtype = op.facts().TypeOf(op.Input(0));
  C2L_CHECK(dtype != DType::kUndefined, "the element type of its input is not known");
  op.Finish("Cast", {op.Input(0)},
            {{"to", static_cast<int64_t>(kHalfTypes.Contains(dtype) ? DType::kFloat32 : dtype)}});
}

}  // namespace caffe2_lite::onnx_export
