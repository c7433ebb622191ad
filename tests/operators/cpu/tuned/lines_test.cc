// The tuned kernels that work along the lines of an axis, against their plain twins.
#include <algorithm>
#include <cmath>

#include "operators/common/converter.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

// The lines are along axis 1: short and long rows, narrow and wide columns, and so few that threads share each.
std::vector<Shape> LineShapes() {
  return {{1, 1},        {300, 2},    {1030, 3},     {19, 5},      {40, 16},   {9, 17},    {21, 32},
          {11, 77},      {5, 600},    {2, 4500},     {1, 140001},  {70, 4, 2}, {3, 9, 15}, {2, 50, 3},
          {1, 45001, 3}, {2, 41, 16}, {1, 21, 1100}, {2, 300, 67}, {7, 1, 5},  {0, 4, 3},  {3, 4, 0}};
}

// Few distinct values, so that there are ties.
Tensor Wholes(const Shape& shape, int range, DType dtype = DType::kFloat32) {
  Tensor x = RandomFloats(shape, static_cast<float>(-range), static_cast<float>(range));
  std::for_each_n(x.mutable_data<float>(), x.size(), [](float& value) { value = std::round(value); });
  return Converted(x, dtype);
}

Tensor WithOutliers(Tensor x) {
  for (const float outlier : {kNaN, kInf, -kInf, 3e38F, -3e38F, 0.F, kNaN, -kInf}) {
    if (x.size() > 0) x.mutable_data<float>()[RandomInt(0, x.size() - 1)] = outlier;
  }
  return x;
}

Args AlongAxis1() { return {{"axis", int64_t{1}}}; }

void ExpectReductionAgrees(const char* type, const Tensor& x, const Shape& axes, double tolerance) {
  SCOPED_TRACE(StrCat(type, " of ", x.dtype(), x.shape(), " over ", axes));
  ExpectTwinsAgree({{{type, {"x", "axes"}, {"y"}}}, {{"x", x}}, {{"axes", List(axes)}}, {"y"}, tolerance});
}

TEST(Reduce, AgreesOnEveryKindOfLine) {
  for (const Shape& shape : LineShapes()) {
    const Tensor x = RandomFloats(shape);
    for (const char* type : {"ReduceMean", "ReduceL1", "ReduceL2", "ReduceLogSumExp"})
      ExpectReductionAgrees(type, x, {1}, 1e-6);
    const Tensor outliers = WithOutliers(RandomFloats(shape));
    for (const char* type : {"ReduceMax", "ReduceMin"}) ExpectReductionAgrees(type, outliers, {1}, 0);
    ExpectReductionAgrees("ReduceLogSumExp", outliers, {1}, 1e-6);
    for (const DType dtype : {DType::kFloat64, DType::kInt32, DType::kInt64}) {
      for (const char* type : {"ReduceSum", "ReduceMin"}) ExpectReductionAgrees(type, Wholes(shape, 99, dtype), {1}, 0);
    }
  }
}

TEST(Reduce, AgreesOnAxesThatAreApart) {
  for (const Shape& shape : {Shape{3, 5, 2, 19}, Shape{40, 2, 70, 51}, Shape{2, 0, 3, 4}, Shape{4, 1, 3, 1}}) {
    for (const Shape& axes : {Shape{0, 2}, Shape{1, 3}, Shape{0, 2, 3}, Shape{0, 1, 2, 3}}) {
      for (const char* type : {"ReduceSum", "ReduceMax"}) ExpectReductionAgrees(type, Wholes(shape, 99), axes, 0);
    }
  }
}

// A sum in float32 would lose every 1 beside the large terms.
TEST(Reduce, SumsFloatsInFloat64) {
  for (const Shape& shape : {Shape{1, 150000}, Shape{1, 1000, 20}}) {
    const int64_t width = NumElements(shape) / shape[1];
    std::vector<float> values(NumElements(shape), 1);
    std::fill_n(values.begin(), width, 1e9F);
    std::fill_n(values.rbegin(), width, -1e9F);
    ForEachSimdTarget([&] {
      EXPECT_THAT(ToDoubles(RunOp("ReduceSum", {Floats(shape, values), List({1})})), testing::Each(shape[1] - 2));
    });
  }
}

TEST(ArgMax, AgreesOnTiesAndNans) {
  for (const Shape& shape : LineShapes()) {
    SCOPED_TRACE(StrCat(shape));
    const Tensor lowest = Floats(shape, std::vector(NumElements(shape), -kInf));
    int round = 0;
    for (const Tensor& x :
         {Wholes(shape, 2), Wholes(shape, 900), WithOutliers(Wholes(shape, 9)), lowest,
          Wholes(shape, 9, DType::kFloat64), Wholes(shape, 9, DType::kInt32), Wholes(shape, 900, DType::kInt64)}) {
      for (const int64_t last : {0, 1}) {
        const Args args = {{"axis", int64_t{1}}, {"select_last_index", last}};
        const char* const type = RandomInt(0, 1) == 0 && round != 3 ? "ArgMin" : "ArgMax";
        ExpectTwinsAgree({.ops = {{type, {"x"}, {"y"}, args}}, .feeds = {{"x", x}}, .tolerance = 0});
      }
      if (round++ == 2) ExpectTwinsAgree({{{"Hardmax", {"x"}, {"y"}, AlongAxis1()}}, {{"x", x}}});
    }
  }
}

TEST(ArgMax, CountsThroughThePartsOfALongLine) {
  std::vector<float> values(300000);
  values[170001] = values[290000] = 1;
  const Tensor x = Floats({300000}, values);
  EXPECT_THAT(RunOp("ArgMax", {x}), TensorEq(List({170001})));
  EXPECT_THAT(RunOp("ArgMax", {x}, {{"select_last_index", int64_t{1}}}), TensorEq(List({290000})));
}

TEST(Softmax, AgreesOnEveryKindOfLine) {
  for (const Shape& shape : LineShapes()) {
    for (const Tensor& x : {RandomFloats(shape, -9, 9), Wholes(shape, 60), WithOutliers(RandomFloats(shape))}) {
      for (const char* type : {"Softmax", "LogSoftmax", "LpNormalization"}) {
        SCOPED_TRACE(StrCat(type, shape));
        // Its input is computed, so that it works in place.
        TwinCase twins = {
            {{"Negative", {"x"}, {"t"}}, {type, {"t"}, {"y"}, AlongAxis1()}}, {{"x", x}}, {}, {"y"}, 1e-6};
        ExpectTwinsAgree(NearMiss(twins));
        twins.ops = {{type, {"x"}, {"y"}, AlongAxis1()}};
        if (NumElements(shape) < 5000) ExpectTwinsAgree(twins);
      }
    }
  }
}

// The likeliest class has a logarithm near zero, and the others have tiny probabilities.
TEST(Softmax, IsAccurateRelativeToEachResult) {
  for (const Shape& shape : LineShapes()) {
    Tensor x = Wholes(shape, 30);
    for (int64_t i = 0; i < x.size(); i += shape[1] + 1) x.mutable_data<float>()[i] = 50;
    for (const char* type : {"Softmax", "LogSoftmax"}) {
      SCOPED_TRACE(StrCat(type, shape));
      const Tensor plain = RunOp(type, {x}, AlongAxis1(), kPlain);
      ForEachSimdTarget([&] { EXPECT_THAT(RunOp(type, {x}, AlongAxis1()), TensorNear(plain, 1e-6, 1e-44)); });
    }
  }
}

TEST(CumSum, AddsEachLineInOrder) {
  for (const Shape& shape : LineShapes()) {
    SCOPED_TRACE(StrCat(shape));
    const Tensor x = RandomFloats(shape);
    const auto [outer, length, inner] = SplitAtAxis(shape, 1);
    const int64_t reverse = RandomInt(0, 1);
    const int64_t exclusive = RandomInt(0, 1);
    std::vector<float> expected(x.size());
    for (int64_t line = 0; line < outer * inner; ++line) {
      float sum = 0;
      for (int64_t i = 0; i < length; ++i) {
        const int64_t at = (line / inner * length + (reverse != 0 ? length - 1 - i : i)) * inner + line % inner;
        expected[at] = exclusive != 0 ? sum : sum + x.data<float>()[at];
        sum += x.data<float>()[at];
      }
    }
    EXPECT_THAT(RunOp("CumSum", {x, Int(1)}, {{"reverse", reverse}, {"exclusive", exclusive}}, {.threads = 3}),
                TensorNear(Floats(shape, expected), 0, 0));
  }
}

void ExpectTopKAgrees(const Tensor& x, int64_t k, int64_t largest) {
  SCOPED_TRACE(StrCat(k, largest != 0 ? " largest of " : " smallest of ", x.dtype(), x.shape()));
  const Args args = {{"axis", int64_t{1}}, {"largest", largest}};
  ExpectTwinsAgree(
      {{{"TopK", {"x", "k"}, {"y", "indices"}, args}}, {{"x", x}}, {{"k", List({k})}}, {"y", "indices"}, 0});
}

TEST(TopK, AgreesOnTiesAndNans) {
  for (const Shape& shape : LineShapes()) {
    for (const Tensor& x : {RandomFloats(shape), Wholes(shape, 20), WithOutliers(RandomFloats(shape)),
                            Wholes(shape, 100, DType::kInt8)}) {
      for (const int64_t k : {1, 7, 700}) ExpectTopKAgrees(x, std::min(k, shape[1]), RandomInt(0, 1));
    }
  }
}

TEST(TopK, TellsApartWhatFloat32CannotHold) {
  std::vector<int64_t> integers(500);
  std::vector<double> reals(500);
  for (int64_t i = 0; i < 500; ++i) {
    integers[i] = RandomInt(1, 200) * (int64_t{1} << 40) + RandomInt(0, 9);
    reals[i] = static_cast<double>(integers[i]) * (i % 50 == 0 ? 1e100 : 1);
  }
  for (const int64_t largest : {0, 1}) {
    ExpectTopKAgrees(Tensor::FromValues({1, 500}, integers), 12, largest);
    ExpectTopKAgrees(Tensor::FromValues({1, 500}, reals), 12, largest);
  }
}

}  // namespace
}  // namespace caffe2_lite
