// The element-wise functions whose vector loops must give the very values of their plain twins, on every type.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "caffe2_lite/base/types.h"
#include "operators/common/converter.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using enum DType;
using testing::HasSubstr;

const std::vector kIntegers = {kInt8, kUInt8, kInt16, kUInt16, kInt32, kUInt32, kInt64, kUInt64};
const std::vector kReals = {kFloat32, kFloat64};
const std::vector kNumbers = {kInt8, kUInt8, kInt16, kUInt16, kInt32, kUInt32, kInt64, kUInt64, kFloat32, kFloat64};

// Whole vectors of every width, and a tail.
constexpr int64_t kLength = 32 * 12 + 21;

// The first half is ordinary numbers, so that kernels take their easy cases. In the second, some are at the limits.
Tensor Sample(DType dtype, bool with_zeros = true) {
  const std::vector<double> edges = {0,       -0.,   1,          -1,         0.5,    127,     128,    255.5,  -129,
                                     65504,   65520, 0x1p24 + 1, 0x1p31 - 1, 0x1p31, -0x1p31, 0x1p32, 0x1p53, 0x1p63,
                                     -0x1p63, 1e38,  1e300,      1e-42,      1e-320, kInf,    -kInf,  kNaN};
  std::vector<double> values(kLength);
  for (int64_t i = 0; i < kLength; ++i) {
    const bool is_edge = i > kLength / 2 && RandomInt(0, 1) == 0;
    values[i] = is_edge ? edges[RandomInt(0, std::ssize(edges) - 1)]
                        : static_cast<double>(RandomInt(-1000, 1000)) / (i < 64 ? 100 : 8);
  }
  const auto convert = [&] { return Converted(Tensor::FromValues({kLength}, values), dtype); };
  if (with_zeros) return convert();
  const std::vector<double> converted = ToDoubles(convert());
  for (int64_t i = 0; i < kLength; ++i) values[i] = converted[i] == 0 ? 3 : values[i];
  return convert();
}

Tensor ScalarOf(DType dtype, double value) { return Converted(Tensor::FromValues<double>({}, {value}), dtype); }

// Only the bits of a NaN may differ.
void ExpectPlainValues(const std::string& type, const OpInputs& inputs, const Args& args = {}) {
  const Tensor plain = RunOp(type, inputs, args, kPlain);
  ForEachSimdTarget([&] {
    SCOPED_TRACE(StrCat(type, " of ", inputs.back()->dtype(), " to ", plain.dtype()));
    const Tensor tuned = RunOp(type, inputs, args);
    if (!FloatTypes::kSet.Contains(plain.dtype())) {
      EXPECT_THAT(tuned, TensorEq(plain));
      return;
    }
    const auto same = [](double a, double b) {
      return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
    };
    EXPECT_TRUE(std::ranges::equal(ToDoubles(tuned), ToDoubles(plain), same));
  });
}

void ExpectPlainBinary(const std::string& type, const std::vector<DType>& dtypes, const Args& args = {}) {
  for (const DType dtype : dtypes) {
    const bool with_zeros = !IntegerTypes::kSet.Contains(dtype) || (type != "Div" && type != "Mod");
    ExpectPlainValues(type, {Sample(dtype), Sample(dtype, with_zeros)}, args);
    ExpectPlainValues(type, {Sample(dtype), ScalarOf(dtype, 3.1)}, args);
    ExpectPlainValues(type, {ScalarOf(dtype, -100), Sample(dtype, with_zeros)}, args);
  }
}

TEST(ExactFunctions, Arithmetic) {
  for (const char* type : {"Add", "Sub", "Mul", "Div", "Min", "Max", "Mod"}) ExpectPlainBinary(type, kNumbers);
  ExpectPlainBinary("Mod", kNumbers, {{"fmod", int64_t{1}}});
  for (const DType dtype : kReals) ExpectPlainValues("Mean", {Sample(dtype), ScalarOf(dtype, 1), Sample(dtype)});
}

TEST(ExactFunctions, ARemainderIsExactWhereTheQuotientRoundsUp) {
  for (const DType dtype : kReals) {
    FloatTypes::Dispatch(dtype, []<class T>() {
      const auto divisor = static_cast<T>(0.1);
      std::vector<T> multiples(kLength);
      for (int64_t i = 0; i < kLength; ++i) multiples[i] = divisor * static_cast<T>(i * i * i);
      ExpectPlainValues("Mod", {Tensor::FromValues({kLength}, multiples), Tensor::FromValues<T>({}, {divisor})},
                        {{"fmod", int64_t{1}}});
    });
  }
}

TEST(ExactFunctions, AZeroAmongManyDivisorsIsAnError) {
  Tensor divisors = Sample(kInt32, /*with_zeros=*/false);
  divisors.mutable_data<int32_t>()[40] = 0;
  for (const char* type : {"Div", "Mod"})
    EXPECT_THAT(Refusal(type, {Sample(kInt32), divisors}), HasSubstr("division by zero"));
}

TEST(ExactFunctions, ComparisonsAndLogic) {
  for (const char* type : {"EQ", "LT", "LE", "GT", "GE"}) {
    ExpectPlainBinary(type, kNumbers);
    ExpectPlainBinary(type, {kBool});
  }
  const auto flags = [] { return RunOp("GT", {RandomFloats({kLength}), Float(0)}, {}, kPlain); };
  for (const char* type : {"And", "Or", "Xor", "EQ", "LT"}) ExpectPlainValues(type, {flags(), flags()});
  ExpectPlainValues("Not", {flags()});
  for (const DType dtype : {kUInt8, kFloat16, kFloat32, kInt64})
    ExpectPlainValues("Where", {flags(), Sample(dtype), ScalarOf(dtype, 7)});
  for (const char* type : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) ExpectPlainBinary(type, kIntegers);
  for (const char* direction : {"LEFT", "RIGHT"}) ExpectPlainBinary("BitShift", kIntegers, {{"direction", direction}});
}

TEST(ExactFunctions, FunctionsOfOneElement) {
  for (const DType dtype : kNumbers) {
    for (const char* type : {"Abs", "Sign", "Relu", "Shrink"}) ExpectPlainValues(type, {Sample(dtype)});
    ExpectPlainValues("Clip", {Sample(dtype), ScalarOf(dtype, 2), ScalarOf(dtype, 50)});
    ExpectPlainValues("Clip", {Sample(dtype), std::nullopt, ScalarOf(dtype, 50)});
  }
  for (const DType dtype : kReals) {
    for (const char* type : {"Negative", "IsNaN", "IsInf"}) ExpectPlainValues(type, {Sample(dtype)});
    ExpectPlainValues("IsInf", {Sample(dtype)}, {{"detect_negative", int64_t{0}}});
    ExpectPlainValues("Shrink", {Sample(dtype)}, {{"lambd", -1.F}, {"bias", 0.3F}});
  }
  for (const DType dtype : kIntegers) ExpectPlainValues("BitwiseNot", {Sample(dtype)});
}

TEST(ExactFunctions, Casts) {
  const std::vector dtypes = {kBool, kInt8, kUInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  for (const DType from : dtypes) {
    for (const DType to : dtypes) ExpectPlainValues("Cast", {Sample(from)}, {{"to", static_cast<int64_t>(to)}});
  }
}

TEST(ExactFunctions, ConstantExponents) {
  for (const DType base : {kFloat32, kFloat64, kInt32, kInt64}) {
    for (const DType exponent : {kFloat32, kInt64}) {
      for (const double power : {2, 3, 5}) {
        SCOPED_TRACE(StrCat(base, ' ', exponent, ' ', power));
        TwinCase twins = {
            {{"Pow", {"x", "e"}, {"y"}}}, {{"x", Sample(base)}}, {{"e", ScalarOf(exponent, power).Reshaped({1, 1})}}};
        twins.tolerance = base == kFloat32 ? 2e-7 : 5e-16;
        ExpectTwinsAgree(NearMiss(twins));
      }
    }
  }
}

}  // namespace
}  // namespace caffe2_lite
