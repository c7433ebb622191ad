// Operators that make a tensor from their arguments.
#include <algorithm>
#include <cctype>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/net/list_argument.h"
#include "caffe2_lite/net/tensor_proto.h"
#include "operators/caffe2/rules.h"
#include "operators/common/converter.h"

namespace caffe2_lite::caffe2 {
namespace {

// The shape of a fill's result, as a list.
std::string FillShape(Lowering& op) {
  const Args& args = op.attributes();
  const std::string input = op.OptionalInput(0);
  const bool is_shape = args.Bool("input_as_shape", false);
  if (input.empty()) {
    C2L_CHECK(!is_shape && args.Ints("extra_shape").empty(), "input_as_shape and extra_shape need an input");
    return op.Ints(args.Ints("shape"), "shape");
  }
  C2L_CHECK(args.Ints("shape").empty(), "there is both an input and the argument \"shape\"");
  const std::string shape = is_shape ? op.CastTo(input, DType::kInt64) : op.Compute("Shape", {input});
  const Shape extra = args.Ints("extra_shape");
  return extra.empty() ? shape : op.Compute("Concat", {shape, op.Ints(extra, "extra_shape")}, {{"axis", 0}});
}

void FinishWithValues(Lowering& op, const Tensor& values) {
  if (!op.OptionalInput(0).empty())
    return op.Finish("Reshape", {op.Constant(values), FillShape(op)}, {{"allowzero", 1}});
  const Shape shape = op.attributes().Ints("shape");
  C2L_CHECK(NumElements(shape) == values.size(), "there are ", values.size(), " values but the shape is ", shape);
  op.Finish("GivenTensorFill", {}, {{"values", values.Reshaped(shape)}});
}

bool IsFloat(DType dtype) { return (FloatTypes::kSet | kHalfTypes).Contains(dtype); }

// Numbers are stored as floats or as int64.
Tensor Narrowed(const Tensor& stored, DType dtype) {
  Tensor narrow = Converted(stored, dtype);
  if (IsFloat(dtype) || dtype == DType::kBool) return narrow;
  const Tensor restored = Converted(narrow, DType::kInt64);
  const std::span<const int64_t> values = stored.values<int64_t>();
  const auto misfit = std::ranges::mismatch(values, restored.values<int64_t>()).in1;
  C2L_CHECK(misfit == values.end(), dtype, " cannot hold the value ", *misfit);
  return narrow;
}

void FinishRandom(Lowering& op, const std::string& type, Args args) {
  op.Finish(type, {op.Compute("ConstantOfShape", {FillShape(op)})}, std::move(args));
}

}  // namespace

DType TypeArgument(const Args& args, std::string_view name, std::optional<DType> fallback) {
  if (fallback && !args.Has(name)) return *fallback;
  TensorProto::DataType type = TensorProto::UNDEFINED;
  if (const auto* text = std::get_if<std::string>(args.Find(name))) {
    std::string upper = *text;
    std::ranges::transform(upper, upper.begin(), [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
    C2L_CHECK(TensorProto::DataType_Parse(upper, &type), "there is no element type ", Quoted(*text));
  } else {
    const int64_t number = args.Int(name);
    C2L_CHECK(number > 0 && number <= TensorProto::DOUBLE && TensorProto::DataType_IsValid(static_cast<int>(number)),
              "there is no element type ", number, " in Caffe2");
    type = static_cast<TensorProto::DataType>(number);
  }
  return FromProto(type);
}

void LowerGivenTensorFill(Lowering& op, DType dtype) {
  const Args& args = op.attributes();
  if (dtype == DType::kFloat32) dtype = TypeArgument(args, "dtype", dtype);
  if (dtype == DType::kString) return FinishWithValues(op, ListTensor(args.Strings("values")));
  FinishWithValues(
      op, Narrowed(IsFloat(dtype) ? ListTensor(args.Floats("values")) : ListTensor(args.Ints("values")), dtype));
}

void LowerByteStringFill(Lowering& op) {
  const std::vector<std::string> strings = op.attributes().Strings("values");
  C2L_CHECK(strings.size() == 1, "there are ", strings.size(), " strings in \"values\" but there must be one");
  FinishWithValues(op, ListTensor(std::vector<uint8_t>(strings[0].begin(), strings[0].end())));
}

void LowerConstantFill(Lowering& op) {
  const Args& args = op.attributes();
  const bool is_whole = std::get_if<int64_t>(args.Find("value")) != nullptr;
  const DType dtype = TypeArgument(args, "dtype", is_whole ? DType::kInt64 : DType::kFloat32);
  if (!op.OptionalInput(1).empty()) {  // It takes the place of the argument.
    const std::string scalar = op.Compute("Reshape", {op.CastTo(op.Input(1), dtype), op.Ints({}, "scalar")});
    return op.Finish("Expand", {scalar, FillShape(op)});
  }
  if (dtype == DType::kString) {
    return op.Finish("Expand",
                     {op.Constant(Tensor::FromValues<std::string>({}, {args.String("value", "")})), FillShape(op)});
  }
  const Tensor value =
      IsFloat(dtype) ? ListTensor<float>({args.Float("value", 0)}) : ListTensor<int64_t>({args.Int("value", 0)});
  op.Finish("ConstantOfShape", {FillShape(op)}, {{"value", Narrowed(value, dtype)}});
}

void LowerGaussianFill(Lowering& op) {
  FinishRandom(op, "RandomNormalLike",
               {{"mean", op.attributes().Float("mean", 0)}, {"scale", op.attributes().Float("std", 1)}});
}

void LowerUniformFill(Lowering& op) {
  FinishRandom(op, "RandomUniformLike",
               {{"low", op.attributes().Float("min", 0)}, {"high", op.attributes().Float("max", 1)}});
}

// Its inputs are those of Python's range.
void LowerRange(Lowering& op) {
  const auto scalar = [&](size_t index) { return op.Compute("Reshape", {op.Input(index), op.Ints({}, "scalar")}); };
  const std::string first = scalar(0);
  const bool has_start = !op.OptionalInput(1).empty();
  op.Finish("Range", {has_start ? first : op.ScalarLike(0, first, "start"), has_start ? scalar(1) : first,
                      op.OptionalInput(2).empty() ? op.ScalarLike(1, first, "step") : scalar(2)});
}

}  // namespace caffe2_lite::caffe2
