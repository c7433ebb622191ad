// Products, normalisations and the layers between them.
#include <cmath>
#include <utility>

#include "caffe2_lite/translation/idioms.h"
#include "operators/caffe2/rules.h"

namespace caffe2_lite::caffe2 {
namespace {

void CheckIsTest(const Lowering& op) {
  C2L_CHECK(op.attributes().Bool("is_test", false), ErrorCode::kUnsupported,
            "without is_test=1 it is the operator for training, which is not supported");
}

// An input as a matrix, whose rows span the axes from that of the argument on.
std::string AsMatrix(Lowering& op, size_t input, std::string_view argument) {
  const int64_t axis = op.attributes().Int(argument, 1);
  const std::string blob = op.Input(input);
  return axis == 1 && op.facts().RankOf(blob) == 2 ? blob : op.Compute("Flatten", {blob}, {{"axis", axis}});
}

Args Transpositions(const Lowering& op) {
  Args args;
  for (const char* name : {"trans_a", "trans_b"}) {
    if (op.attributes().Bool(name, false)) args.Set(name, 1);
  }
  return args;
}

std::string AsList(Lowering& op, size_t input) {
  const std::string blob = op.Input(input);
  return op.facts().RankOf(blob) == 1 ? blob : op.Compute("Reshape", {blob, op.Ints({-1}, "flat")});
}

// An input that has one element for each channel of `x`, or just one.
std::string PerChannel(Lowering& op, size_t input, const std::string& x) {
  return op.IsChannelsLast() ? AsList(op, input) : Aligned(op, AsList(op, input), x, 1);
}

// What LRN raises to the power of -beta.
std::string LrnBase(Lowering& op, int64_t size, float alpha, float bias) {
  const std::string axis = op.Ints({1}, "axis");
  const std::string squares = op.Compute("ExpandDims", {op.Compute("Mul", {op.Input(0), op.Input(0)}), axis});
  Shape kernel = {1, 1, 1};
  Shape pads(6);
  const size_t channels = op.IsChannelsLast() ? 2 : 0;
  kernel[channels] = size;
  pads[channels] = pads[3 + channels] = size / 2;
  const std::string means =
      op.Compute("AveragePool", {squares}, {{"kernel_shape", kernel}, {"pads", pads}, {"count_include_pad", 1}});
  return op.Compute("Affine", {op.Compute("Squeeze", {means, axis})}, {{"alpha", alpha}, {"beta", bias}});
}

}  // namespace

void LowerAffineChannel(Lowering& op) {
  op.Ignore({"is_learnable"});
  const std::string x = op.Input(0);
  op.Finish("Add", {op.Compute("Mul", {x, PerChannel(op, 1, x)}), PerChannel(op, 2, x)});
}

void LowerBatchMatMul(Lowering& op) {
  op.Ignore({"broadcast"});  // It only permits what is otherwise an error.
  const std::vector<std::string> operands = {op.Input(0), op.Input(1)};
  if (op.facts().RankOf(operands[0]) > 1 || op.facts().RankOf(operands[1]) > 1)
    return op.Finish("BatchMatMul", operands, Transpositions(op));
  // The product of two vectors is a list of one, and this leaves any other as it is.
  op.Finish("Expand", {op.Compute("BatchMatMul", operands, Transpositions(op)), op.Ints({1}, "one")});
}

void LowerDropout(Lowering& op) {
  CheckIsTest(op);
  op.Ignore({"ratio", "seed"});
  op.Finish("Copy", {op.Input(0)});
  op.EmitEmpty(op.Output(1));
}

void LowerElementwiseLinear(Lowering& op) {
  const std::string shape = op.Compute("Shape", {op.Input(0)}, {{"start", op.attributes().Int("axis", 1)}});
  const std::string scaled = op.Compute("Mul", {op.Input(0), op.Compute("Reshape", {op.Input(1), shape})});
  op.Finish("Add", {scaled, op.Compute("Reshape", {op.Input(2), shape})});
}

void LowerFullyConnected(Lowering& op) {
  op.Finish(op.type(), {op.Input(0), AsMatrix(op, 1, "axis_w"), op.Input(2)},
            {{"axis", op.attributes().Int("axis", 1)}});
}

// The other outputs are the mean and the inverse deviation, as [N, C].
void LowerInstanceNorm(Lowering& op) {
  const float epsilon = op.attributes().Float("epsilon", 1e-5F);
  if (!op.Output(1).empty()) {
    const std::string x = op.IsChannelsLast() ? ToChannelsFirst(op, op.Input(0)) : op.Input(0);
    const std::string mean = op.Compute("GlobalAveragePool", {x});
    const std::string centred = op.Compute("Sub", {x, mean});
    const std::string variance =
        op.Compute("Flatten", {op.Compute("GlobalAveragePool", {op.Compute("Mul", {centred, centred})})});
    op.Emit("Flatten", {mean}, {op.Output(1)});
    op.Emit("Reciprocal", {op.Compute("Sqrt", {op.Compute("Affine", {variance}, {{"beta", epsilon}})})},
            {op.Output(2)});
  }
  FinishInOrder(op, "InstanceNormalization", {op.Input(0), op.Input(1), op.Input(2)}, {{"epsilon", epsilon}});
}

// The other outputs are the mean and the deviation, with one axis of size 1 in place of those that are normalised.
void LowerLayerNorm(Lowering& op) {
  const Args& args = op.attributes();
  const int64_t axis = args.Int("axis", 1);
  const std::string x = op.Input(0);
  const std::string width = op.Compute("ReduceProd", {op.Compute("Shape", {x}, {{"start", axis}})});
  const std::string rows = op.Compute("Concat", {op.Compute("Shape", {x}, {{"end", axis}}), width}, {{"axis", 0}});
  std::vector<std::string> inputs = {op.Compute("Reshape", {x, rows}, {{"allowzero", 1}})};
  if (args.Bool("elementwise_affine", false)) {
    inputs.insert(inputs.end(), {AsList(op, 1), AsList(op, 2)});
  } else {
    inputs.push_back(op.Compute("Expand", {op.ScalarLike(1, x), width}));
  }
  const std::string shape = op.Compute("Shape", {x});
  const std::vector<std::string> results = {op.NewName("rows"), op.NewName("mean"), op.NewName("inverse_deviation")};
  op.Emit("LayerNormalization", std::move(inputs), results, {{"epsilon", args.Float("epsilon", 1e-5F)}});
  op.Finish("Reshape", {results[0], shape}, {{"allowzero", 1}});
  op.Emit("Copy", {results[1]}, {op.Output(1)});
  op.Emit("Reciprocal", {results[2]}, {op.Output(2)});
}

void LowerLrn(Lowering& op) {
  const Args& args = op.attributes();
  const int64_t size = args.Int("size");
  const float alpha = args.Float("alpha", 0);
  const float beta = args.Float("beta", 0);
  const float bias = args.Float("bias", 1);
  C2L_CHECK(size > 0 && size % 2 == 1, "size is ", size, " but must be odd");
  const bool is_negative = alpha < 0 || beta < 0;  // ONNX Runtime's LRN refuses those.
  const std::string base = is_negative || !op.Output(1).empty() ? LrnBase(op, size, alpha, bias) : "";
  op.Emit("Copy", {base}, {op.Output(1)});
  if (is_negative) return op.Finish("Mul", {op.Input(0), op.Compute("Pow", {base, op.ScalarLike(-beta, base)})});
  if (alpha == 0 || beta == 0) return op.Finish("Scale", {op.Input(0)}, {{"scale", std::pow(bias, -beta)}});
  FinishInOrder(op, "LRN", {op.Input(0)}, {{"size", size}, {"alpha", alpha}, {"beta", beta}, {"bias", bias}}, 4);
}

void LowerMatMul(Lowering& op) {
  op.Finish("BatchMatMul", {AsMatrix(op, 0, "axis_a"), AsMatrix(op, 1, "axis_b")}, Transpositions(op));
}

void LowerPRelu(Lowering& op) { op.Finish("PRelu", {op.Input(0), PerChannel(op, 1, op.Input(0))}); }

void LowerSoftmax(Lowering& op) {
  const int64_t axis = op.attributes().Int("axis", 1);
  const bool is_last = axis == -1 || op.facts().RankOf(op.Input(0)).value_or(0) - 1 == axis;
  if (is_last) return op.Finish("Softmax", {op.Input(0)}, {{"axis", -1}});
  EmitFlattened(op, "Softmax", {op.Input(0)}, {{"axis", -1}}, axis);
}

void LowerSpatialBN(Lowering& op) {
  CheckIsTest(op);
  op.Ignore({"momentum", "num_batches"});
  C2L_CHECK(op.attributes().Bool("spatial", true), "spatial=0 is ONNX's, and Caffe2 did not honour it");
  FinishInOrder(op, "SpatialBN", {op.Input(0), AsList(op, 1), AsList(op, 2), AsList(op, 3), AsList(op, 4)},
                {{"epsilon", op.attributes().Float("epsilon", 1e-5F)}});
}

}  // namespace caffe2_lite::caffe2
