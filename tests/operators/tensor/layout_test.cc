// Operators that make, view, join, pad and convert tensors.
#include "tests/operators/literals.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor Strings(const Shape& shape, const std::vector<std::string>& values) { return Tensor::FromValues(shape, values); }

TEST(ShapeTest, ReadsDimensions) {
  const Tensor x = Iota({2, 3, 4});
  EXPECT_THAT(RunOp("Shape", {x}), TensorEq(List({2, 3, 4})));
  EXPECT_THAT(RunOp("Shape", {x}, {{"start", -9}, {"end", -1}}), TensorEq(List({2, 3})));
  EXPECT_THAT(RunOp("Shape", {x}, {{"start", 2}, {"end", 1}}), TensorEq(List({})));
  EXPECT_THAT(RunOp("Size", {x}), TensorEq(Int(24)));
}

TEST(ShapeTest, Reshape) {
  const Tensor x = Iota({2, 3, 4});
  EXPECT_THAT(RunOp("Reshape", {x, List({0, -1, 2})}), TensorEq(Iota({2, 6, 2})));
  EXPECT_THAT(RunOp("Reshape", {Iota({2, 0}), List({0, 7})}, {{"allowzero", 1}}), TensorEq(Iota({0, 7})));
  EXPECT_THAT(RunOp("Reshape", {Iota({0, 6}), List({-1, 3})}), TensorEq(Iota({0, 3})));
  EXPECT_THAT(Refusal("Reshape", {x, List({5, -1})}), HasSubstr("cannot reshape [2,3,4] to [5,-1]"));
  EXPECT_THAT(Refusal("Reshape", {x, List({-1, -1})}), HasSubstr("more than one -1"));
  EXPECT_THAT(Refusal("Reshape", {x, List({1, 1, 1, 0})}), HasSubstr("copies dimension 3"));
  EXPECT_THAT(Refusal("Reshape", {Iota({0, 2}), List({0, -1})}), HasSubstr("ambiguous"));
  EXPECT_THAT(Refusal("Reshape", {x, List({kMax64, 2})}), HasSubstr("overflows"));
}

TEST(ShapeTest, AddsAndRemovesAxes) {
  const Tensor x = Iota({1, 3, 1, 2});
  EXPECT_THAT(RunOp("Flatten", {x}, {{"axis", -1}}), TensorEq(Iota({3, 2})));
  EXPECT_THAT(RunOp("Flatten", {x}, {{"axis", 4}}), TensorEq(Iota({6, 1})));
  EXPECT_THAT(RunOp("Squeeze", {x}), TensorEq(Iota({3, 2})));
  EXPECT_THAT(RunOp("Squeeze", {x, List({-2})}), TensorEq(Iota({1, 3, 2})));
  EXPECT_THAT(RunOp("ExpandDims", {Iota({3, 2}), List({-2, 0})}), TensorEq(x));
  EXPECT_THAT(Refusal("Squeeze", {x, List({1})}), HasSubstr("axis 1 has size 3"));
  EXPECT_THAT(Refusal("ExpandDims", {x, List({0, 0})}), HasSubstr("twice"));
}

TEST(ShapeTest, NothingIsCopiedWhenNothingMoves) {
  const Tensor x = Iota({1, 6});
  for (const Tensor& y : {RunOp("Copy", {x}), RunOp("Transpose", {x}), RunOp("Cast", {x}, {{"to", 1}}),
                          RunOp("Slice", {x, List({0}), List({kMax64})}), RunOp("Expand", {x, List({1, 1, 1})}),
                          RunOp("GivenTensorFill", {}, {{"values", x}})}) {
    EXPECT_EQ(y.raw_data(), x.raw_data());
  }
}

TEST(ViewsTest, Transpose) {
  EXPECT_THAT(RunOp("Transpose", {Iota({2, 3})}), TensorEq(Floats({3, 2}, {0, 3, 1, 4, 2, 5})));
  EXPECT_THAT(RunOp("Transpose", {Strings({2, 1, 2}, {"a", "b", "c", "d"})}, {{"perm", Shape{2, 0, 1}}}),
              TensorEq(Strings({2, 2, 1}, {"a", "c", "b", "d"})));
  EXPECT_THAT(Refusal("Transpose", {Iota({2, 3})}, {{"perm", Shape{1, 1}}}), HasSubstr("perm [1,1]"));
  EXPECT_THAT(Refusal("Transpose", {Iota({2, 3})}, {{"perm", Shape{0}}}), HasSubstr("no permutation of 2 axes"));
}

TEST(ViewsTest, SliceClampsAnyBounds) {
  const auto slice = [](int64_t start, int64_t end, int64_t step) {
    return ToDoubles(RunOp("Slice", {Iota({5}), List({start}), List({end}), std::nullopt, List({step})}));
  };
  EXPECT_THAT(slice(1, -1, 1), ElementsAre(1, 2, 3));
  EXPECT_THAT(slice(kMin64, kMax64, 2), ElementsAre(0, 2, 4));
  EXPECT_THAT(slice(kMax64, kMin64, -1), ElementsAre(4, 3, 2, 1, 0));
  EXPECT_THAT(slice(3, 0, -2), ElementsAre(3, 1));
  EXPECT_THAT(slice(1, 5, kMax64), ElementsAre(1));
  EXPECT_THAT(slice(-1, kMin64, kMin64), ElementsAre(4));
  EXPECT_THAT(slice(4, 2, 1), ElementsAre());
  EXPECT_THAT(ErrorOf([&] { slice(0, 1, 0); }), HasSubstr("step must not be 0"));
}

TEST(ViewsTest, SliceOfSeveralAxes) {
  EXPECT_THAT(RunOp("Slice", {Iota({3, 4}), List({3, 1}), List({0, 9}), List({-1, 0}), List({-2, 1})}),
              TensorEq(Floats({2, 2}, {7, 5, 11, 9})));
  EXPECT_THAT(Refusal("Slice", {Iota({3, 4}), List({0, 0}), List({1})}), HasSubstr("must have one length"));
}

TEST(ViewsTest, ExpandAndTile) {
  EXPECT_THAT(RunOp("Expand", {Iota({2, 1}), List({2, 1, 2})}), TensorEq(Floats({2, 2, 2}, {0, 0, 1, 1, 0, 0, 1, 1})));
  EXPECT_THAT(RunOp("Tile", {Iota({2, 2}), List({1, 2})}), TensorEq(Floats({2, 4}, {0, 1, 0, 1, 2, 3, 2, 3})));
  EXPECT_THAT(RunOp("Tile", {Iota({2}), List({0})}), TensorEq(Iota({0})));
  EXPECT_THAT(Refusal("Expand", {Iota({1}), List({1 << 30, 1 << 30})}), HasSubstr("memory limit"));
  EXPECT_THAT(Refusal("Expand", {Iota({1}), List({-2})}), HasSubstr("negative"));
  EXPECT_THAT(Refusal("Tile", {Iota({2}), List({kMax64})}), HasSubstr("overflows"));
  EXPECT_THAT(Refusal("Tile", {Iota({2}), List({1, 1})}), HasSubstr("repeats is [1,1]"));
}

TEST(ConcatTest, JoinsPartsOfAnyLength) {
  EXPECT_THAT(RunOp("Concat", {Iota({2, 0}), Iota({2, 2}), Floats({2, 1}, {8, 9})}, {{"axis", -1}}),
              TensorEq(Floats({2, 3}, {0, 1, 8, 2, 3, 9})));
  EXPECT_THAT(RunOp("Concat", {Strings({1}, {"a"}), Strings({1}, {"b"})}, {{"axis", 0}}),
              TensorEq(Strings({2}, {"a", "b"})));
  EXPECT_THAT(Refusal("Concat", {Iota({2, 2}), Iota({3, 2})}, {{"axis", 1}}), HasSubstr("X1 has shape [3,2]"));
  EXPECT_THAT(Refusal("Concat", {Iota({2, 2}), Iota({2})}, {{"axis", 1}}), HasSubstr("X1 has shape [2]"));
  EXPECT_THAT(Refusal("Concat", {Iota({2})}), HasSubstr("\"axis\" is required"));
}

TEST(ConcatTest, Split) {
  EXPECT_THAT(
      RunOpOutputs(3, "Split", {Iota({2, 3}), List({1, 0, 2})}, {{"axis", 1}}),
      ElementsAre(TensorEq(Floats({2, 1}, {0, 3})), TensorEq(Iota({2, 0})), TensorEq(Floats({2, 2}, {1, 2, 4, 5}))));
  EXPECT_THAT(RunOpOutputs(2, "Split", {Iota({3})}, {{"num_outputs", 2}}),
              ElementsAre(TensorEq(Iota({2})), TensorEq(List<float>({2}))));
  EXPECT_THAT(Refusal("Split", {Iota({3})}, {}, 2), HasSubstr("does not split into 2 equal parts"));
  EXPECT_THAT(Refusal("Split", {Iota({3}), List({1, 1})}, {}, 2), HasSubstr("adds up to 2"));
  EXPECT_THAT(Refusal("Split", {Iota({3}), List({4, -1})}, {}, 2), HasSubstr("negative"));
  EXPECT_THAT(Refusal("Split", {Iota({3})}, {{"num_outputs", 3}}, 2), HasSubstr("num_outputs is 3"));
}

TEST(PadTest, ModesMatchNumPyEvenBeyondOnePeriod) {
  const auto pad = [](const char* mode, int64_t before, int64_t after) {
    return ToDoubles(RunOp("Pad", {List({1, 2, 3}), List({before, after})}, {{"mode", mode}}));
  };
  EXPECT_THAT(pad("constant", 2, 1), ElementsAre(0, 0, 1, 2, 3, 0));
  EXPECT_THAT(pad("edge", 2, 1), ElementsAre(1, 1, 1, 2, 3, 3));
  EXPECT_THAT(pad("reflect", 5, 1), ElementsAre(2, 1, 2, 3, 2, 1, 2, 3, 2));
  EXPECT_THAT(pad("wrap", 4, 1), ElementsAre(3, 1, 2, 3, 1, 2, 3, 1));
  EXPECT_THAT(pad("wrap", -1, 2), ElementsAre(2, 3, 2, 3));
  EXPECT_THAT(ErrorOf([&] { pad("constant", -2, -2); }), HasSubstr("crop more than the 3 elements"));
  EXPECT_THAT(ErrorOf([&] { pad("edge", -3, 1); }), HasSubstr("no element to pad with"));
  EXPECT_THAT(ErrorOf([&] { pad("edge", kMax64, 0); }), HasSubstr("overflows"));
}

TEST(PadTest, ValueAndAxes) {
  EXPECT_THAT(RunOp("Pad", {Iota({1, 2}), List({1, 0, 0, 1}), Float(7)}), TensorEq(Floats({2, 3}, {7, 7, 7, 0, 1, 7})));
  EXPECT_THAT(RunOp("Pad", {Iota({2, 2}), List({1, -1}), Float(7), List({-2})}),
              TensorEq(Floats({2, 2}, {7, 7, 0, 1})));
  EXPECT_THAT(RunOp("Pad", {Iota({9}), List({0, 1}), Float(9)}), TensorEq(Iota({10})));
  EXPECT_THAT(RunOp("Pad", {Iota({0}), List({1, 1}), Float(7)}), TensorEq(List<float>({7, 7})));
  EXPECT_THAT(RunOp("Pad", {Strings({1}, {"a"}), List({1, 0})}), TensorEq(Strings({2}, {"", "a"})));
  EXPECT_THAT(Refusal("Pad", {Iota({1, 2}), List({1, 1})}), HasSubstr("two numbers for each of 2 axes"));
}

TEST(PadTest, Trilu) {
  const Tensor x = Int64s({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(RunOp("Trilu", {x}), TensorEq(Int64s({2, 3}, {1, 2, 3, 0, 5, 6})));
  EXPECT_THAT(RunOp("Trilu", {x, Int(-1)}, {{"upper", 0}}), TensorEq(Int64s({2, 3}, {0, 0, 0, 4, 0, 0})));
  EXPECT_THAT(RunOp("Trilu", {x, Int(kMax64)}, {{"upper", 0}}), TensorEq(x));
  EXPECT_THAT(RunOp("Trilu", {Iota({2, 2, 2}), Int(1)}), TensorEq(Floats({2, 2, 2}, {0, 1, 0, 0, 0, 5, 0, 0})));
  EXPECT_THAT(Refusal("Trilu", {Iota({2})}), HasSubstr("at least rank 2"));
}

TEST(FillTest, ConstantOfShape) {
  EXPECT_THAT(RunOp("ConstantOfShape", {List({})}), TensorEq(Float(0)));
  EXPECT_THAT(RunOp("ConstantOfShape", {List({37})}, {{"value", List({7})}}), TensorEq(List(Shape(37, 7))));
  EXPECT_THAT(Refusal("ConstantOfShape", {List({1 << 30, 1 << 30})}), HasSubstr("memory limit"));
  EXPECT_THAT(Refusal("ConstantOfShape", {List({2})}, {{"value", Iota({2})}}), HasSubstr("must be a scalar"));
}

TEST(FillTest, Range) {
  EXPECT_THAT(RunOp("Range", {Int(10), Int(3), Int(-3)}), TensorEq(List({10, 7, 4})));
  EXPECT_THAT(RunOp("Range", {Int(3), Int(1), Int(1)}), TensorEq(List({})));
  EXPECT_THAT(RunOp("Range", {Int(kMin64), Int(kMax64), Int(kMax64)}), TensorEq(List({kMin64, -1, kMax64 - 1})));
  EXPECT_THAT(RunOp("Range", {Float(1), Float(2.1), Float(0.5)}), TensorEq(List<float>({1, 1.5, 2})));
  // NumPy and ONNX Runtime subtract in float64. In float32 this count is off by one.
  EXPECT_EQ(RunOp("Range", {Float(0.1), Float(0.4), Float(0.1)}).size(), 3);
  EXPECT_THAT(RunOp("Range", {Halves({1}), Halves({5}), Halves({2})}), TensorEq(Halves({1, 3})));
  EXPECT_THAT(Refusal("Range", {Int(0), Int(1), Int(0)}), HasSubstr("delta must not be 0"));
  EXPECT_THAT(Refusal("Range", {Int(kMin64), Int(kMax64), Int(1)}), HasSubstr("memory limit"));
  EXPECT_THAT(Refusal("Range", {Float(0), Float(kNaN), Float(1)}), HasSubstr("there is no range"));
}

Tensor Cast(const Tensor& x, DType to) { return RunOp("Cast", {x}, {{"to", static_cast<int64_t>(to)}}); }

TEST(CastTest, SmallNumbersSurviveEveryPairOfTypes) {
  using enum DType;
  const auto types = {kInt8,   kInt16,  kInt32,   kInt64,    kUInt8,   kUInt16,
                      kUInt32, kUInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  std::vector<double> values(1100);  // Two whole blocks and a tail.
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 127);
  for (const DType from : types) {
    for (const DType to : types) {
      const Tensor y = Cast(Cast(List(values), from), to);
      EXPECT_EQ(y.dtype(), to);
      EXPECT_EQ(ToDoubles(y), values) << StrCat(from, " to ", to);
    }
  }
}

TEST(CastTest, ValuesThatDoNotFit) {
  EXPECT_THAT(Cast(List<float>({-1.9, 1.9, 1e30, -kInf, kNaN}), DType::kInt64),
              TensorEq(List({-1, 1, kMax64, kMin64, 0})));
  EXPECT_THAT(Cast(List({200, -129}), DType::kInt8), TensorEq(List<int8_t>({-56, 127})));
  EXPECT_THAT(Cast(List<uint64_t>({~uint64_t{0}}), DType::kFloat64), TensorEq(List<double>({0x1p64})));
  EXPECT_THAT(Cast(List<float>({-0.F, 0.25, kNaN}), DType::kBool), TensorEq(List<bool>({false, true, true})));
  EXPECT_THAT(Cast(List({256, 0}), DType::kBool), TensorEq(List<bool>({true, false})));
  EXPECT_THAT(Cast(List<double>({1e300, -1e5}), DType::kFloat16), TensorEq(Halves({kInf, -kInf})));
}

TEST(CastTest, RoundsToHalfOnlyOnce) {
  // Just above the tie between 1 and the next float16. Rounding to float32 first would land on the tie.
  EXPECT_THAT(Cast(List<double>({1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-11}), DType::kFloat16),
              TensorEq(Halves({1 + 0x1p-10, 1})));
}

TEST(CastTest, TargetTypes) {
  EXPECT_THAT(RunOp("CastLike", {List<bool>({true, false}), Iota({0})}), TensorEq(List<float>({1, 0})));
  EXPECT_THAT(Refusal("Cast", {Float(1)}, {{"to", 14}}), HasSubstr("converting float32 to complex64 is not supported"));
  EXPECT_THAT(Refusal("Cast", {Float(1)}, {{"to", 99}}), HasSubstr("no element type number 99"));
}

}  // namespace
}  // namespace caffe2_lite
