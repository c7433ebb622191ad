// Block-quantised weights keep their bytes. A layer becomes ONNX Runtime's MatMulNBits, which alone keeps its speed,
// and any other use spells the unpacking out.
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "onnx_export/rules.h"
#include "operators/quantized/dequantize_blocks.h"

namespace caffe2_lite::onnx_export {
namespace {

using enum BlockQuantizationArgs::Input;

std::string Reshaped(Exporter& op, const std::string& x, const Shape& shape) {
  return op.Compute("Reshape", {x, op.Ints(shape, "shape")}, {{"allowzero", 1}});
}

std::string FirstColumns(Exporter& op, const std::string& matrix, int64_t count) {
  return op.Compute("Slice", {matrix, op.Ints({0}), op.Ints({count}), op.Ints({-1})});
}

// The first `count` codes of each of `rows` rows of bytes.
std::string Codes(Exporter& op, const std::string& bytes, int64_t rows, int64_t count,
                  const std::vector<uint8_t>& shifts) {
  const auto bits = static_cast<int64_t>(8 / shifts.size());
  const std::string apart = op.Compute("Reshape", {bytes, op.Ints({rows, -1, 1}, "shape")});
  const std::string shifted =
      op.Compute("BitShift", {apart, op.Constant(Tensor::FromValues<uint8_t>({std::ssize(shifts)}, shifts))},
                 {{"direction", "RIGHT"}});
  const std::string mask = op.Constant(Tensor::FromValues<uint8_t>({}, {static_cast<uint8_t>((1 << bits) - 1)}));
  const std::string codes = op.Compute("BitwiseAnd", {shifted, mask});
  return FirstColumns(op, op.Compute("Reshape", {codes, op.Ints({rows, -1}, "shape")}), count);
}

// For each of `count` positions, its block.
std::string BlockOfEach(Exporter& op, int64_t count, int64_t block_size) {
  return op.Compute("Div", {op.Compute("Range", {op.Int(0), op.Int(count), op.Int(1)}), op.Int(block_size)});
}

void FinishLike(Exporter& op, const std::string& floats, const Shape& shape) {
  op.Finish("CastLike", {Reshaped(op, floats, shape), op.Input(kScales)});
}

}  // namespace

void ExportDequantizeBlocks(Exporter& op) {
  const BlockQuantizationArgs args(op.attributes());
  const Shape* const bytes = op.facts().ShapeOf(op.Input(kBytes));
  C2L_CHECK(bytes != nullptr && !bytes->empty(), ErrorCode::kUnsupported, "the shape of B must be fixed");
  Shape shape = *bytes;
  const int64_t cols = shape.back() = args.ColumnsFor(bytes->back());
  const int64_t rows = NumElements(ShapeView(shape).first(shape.size() - 1));
  const int64_t blocks = CeilDiv(cols, args.block_size);
  std::vector<uint8_t> shifts;
  for (int64_t shift = 0; shift < 8; shift += args.bits) shifts.push_back(shift);

  const std::string block_of =
      op.OptionalInput(kBlocks).empty() ? BlockOfEach(op, cols, args.block_size) : op.Input(kBlocks);
  const auto for_each_column = [&](const std::string& table) {
    return op.Compute("Gather", {op.CastTo(Reshaped(op, table, {rows, blocks}), DType::kFloat32), block_of},
                      {{"axis", 1}});
  };
  std::string zero_points = op.OptionalInput(kZeroPoints);
  if (!zero_points.empty() && op.facts().TypeOf(zero_points) == DType::kUInt8)
    zero_points = Codes(op, zero_points, rows, blocks, shifts);
  zero_points = zero_points.empty()
                    ? op.Constant(Tensor::FromValues<float>({}, {static_cast<float>(1 << (args.bits - 1))}))
                    : for_each_column(zero_points);
  const std::string codes = op.CastTo(Codes(op, op.Input(kBytes), rows, cols, shifts), DType::kFloat32);
  FinishLike(op, op.Compute("Mul", {op.Compute("Sub", {codes, zero_points}), for_each_column(op.Input(kScales))}),
             shape);
}

void ExportDequantizeBnb4(Exporter& op) {
  const Bnb4Args args(op.attributes());
  const int64_t size = CheckedMul(args.rows, args.columns);
  const std::string codes = op.CastTo(Codes(op, op.Input(kBytes), 1, size, {4, 0}), DType::kInt32);
  const std::string codebook =
      op.Constant(Tensor::FromValues<float>({16}, {args.codebook().begin(), args.codebook().end()}));
  const std::string scales = op.Compute("Reshape", {op.CastTo(op.Input(kScales), DType::kFloat32), op.Ints({-1})});
  const std::string floats =
      op.Compute("Mul", {op.Compute("Gather", {codebook, codes}),
                         op.Compute("Gather", {scales, BlockOfEach(op, size, args.block_size)})});
  FinishLike(op, floats, {args.rows, args.columns});
}

bool ExportBlockQuantizedFC(Exporter& op, const FcArgs& args) {
  const Op* const dequantize = op.ProducerOf(op.Input(1), "DequantizeBlocks");
  const Shape* const bytes = dequantize != nullptr ? op.facts().ShapeOf(dequantize->inputs[kBytes]) : nullptr;
  if (bytes == nullptr || bytes->size() != 2 || args.transposed) return false;
  const BlockQuantizationArgs form(dequantize->args);
  const int64_t inputs = form.ColumnsFor(bytes->back());
  const Shape blocked = {bytes->front(), CeilDiv(inputs, form.block_size), form.block_size / 8 * form.bits};
  if (form.block_size < 16 || !std::has_single_bit<uint64_t>(form.block_size) ||
      blocked[1] * blocked[2] != bytes->back())
    return false;
  std::vector<std::string> operands = dequantize->inputs;
  operands.resize(kBlocks + 1);
  operands[kBytes] = Reshaped(op, operands[kBytes], blocked);
  operands.insert(operands.begin(), op.Input(0));
  operands.push_back(op.OptionalInput(2));
  op.EmitMicrosoft("MatMulNBits", std::move(operands), op.Outputs(),
                   {{"K", inputs},
                    {"N", blocked[0]},
                    {"bits", form.bits},
                    {"block_size", form.block_size},
                    {"accuracy_level", args.int8_block == form.block_size ? 4 : 0}});
  return true;
}

}  // namespace caffe2_lite::onnx_export
