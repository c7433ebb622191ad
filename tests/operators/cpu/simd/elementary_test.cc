// The vector functions against the C library in a wider type, from the smallest denormal to the largest number.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <type_traits>
#include <vector>

#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

constexpr double kAllowedUlps = 3;

template <class T>
using Limits = std::numeric_limits<T>;
template <class T>
using Wider = std::conditional_t<std::is_same_v<T, float>, double, long double>;

// Special values, the neighbours of every number at which a kernel changes its method, and random ones of every size.
template <class T>
std::vector<T> Arguments() {
  std::vector<T> x = {Limits<T>::infinity(), Limits<T>::quiet_NaN()};
  for (const double edge : {0.,
                            0.5,
                            1.,
                            4.,
                            10.,
                            20.,
                            40.,
                            87.,
                            88.,
                            88.72283,
                            89.41598,
                            103.97208,
                            708.,
                            709.782712893384,
                            710.4758600739439,
                            745.1332191019411,
                            0x1p20,
                            0x1p40,
                            0x1p63,
                            double{Limits<T>::min()},
                            double{Limits<T>::max()}}) {
    const auto at = static_cast<T>(edge);
    x.insert(x.end(), {at, std::nextafter(at, T{0}), std::nextafter(at, Limits<T>::max())});
  }
  std::mt19937_64 random(RandomInt(0, 1000));
  std::uniform_real_distribution<T> fraction(1, 2);
  for (int i = 0; i < 1500; ++i) {
    // The C standard does not say what becomes of a signalling NaN.
    const T any = std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(random()));
    if (!std::isnan(any)) x.push_back(any);
    x.push_back(std::ldexp(fraction(random), i % 90 - 45));
    for (int repeat = 0; repeat < 3; ++repeat) x.push_back(std::ldexp(fraction(random), i % 14 - 4));
    // Near a multiple of pi / 2, all the leading digits cancel.
    x.push_back(static_cast<T>(std::acos(Wider<T>{0}) * static_cast<T>(random() >> (20 + i % 44))));
    x.push_back(Limits<T>::denorm_min() * static_cast<T>(random() >> (41 + i % 23)));
  }
  for (size_t i = x.size(); i-- > 0;) x.push_back(-x[i]);
  return x;
}

// In units of the last place of `expected`, or of `scale` if that is larger. Whatever rounds to a NaN or an infinity
// must be met exactly, and so must the sign.
template <class T>
double UlpsOff(T actual, Wider<T> expected, T scale = 0) {
  const auto rounded = static_cast<T>(expected);
  if (std::isnan(rounded) && std::isnan(actual)) return 0;
  if (std::isnan(rounded) || std::isnan(actual) || std::signbit(rounded) != std::signbit(actual))
    return Limits<double>::infinity();
  if (std::isinf(rounded) || std::isinf(actual)) return rounded == actual ? 0 : Limits<double>::infinity();
  const int exponent = std::ilogb(std::max<Wider<T>>({std::abs(expected), std::abs(scale), Limits<T>::min()}));
  return static_cast<double>(std::ldexp(std::abs(actual - expected), Limits<T>::digits - 1 - exponent));
}

template <class T>
Tensor ListOf(const std::vector<T>& values) {
  return Tensor::FromValues<T>({std::ssize(values)}, values);
}

// With `by_argument`, the error may be as large as that in the last places of the argument.
template <class T>
void ExpectAccurate(const std::string& type, Wider<T> (*reference)(Wider<T>), double allowed, bool by_argument,
                    const Args& args) {
  const std::vector<T> x = Arguments<T>();
  std::vector<Wider<T>> expected(x.size());
  std::ranges::transform(x, expected.begin(), reference);
  ForEachSimdTarget([&] {
    const Tensor y = RunOp(type, {ListOf(x)}, args);
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_LE(UlpsOff(y.data<T>()[i], expected[i], by_argument ? x[i] : 0), allowed)
          << type << " of " << StrCat(DTypeOf<T>()) << ' ' << std::hexfloat << x[i] << " is " << y.data<T>()[i];
    }
    // Other neighbours, and another place in the vector, change no bit.
    std::vector<T> others;
    std::vector<T> results;
    for (size_t i = 0; i < 1001; ++i) {
      others.push_back(x[i * 7919 % x.size()]);
      results.push_back(y.data<T>()[i * 7919 % x.size()]);
    }
    EXPECT_THAT(RunOp(type, {ListOf(others)}, args), TensorNear(ListOf(results), 0, 0)) << type;
  });
}

template <class Reference>
void ExpectAccurate(const std::string& type, Reference reference, double allowed = kAllowedUlps,
                    bool by_argument = false, const Args& args = {}) {
  ExpectAccurate<float>(type, reference, allowed, by_argument, args);
  ExpectAccurate<double>(type, reference, allowed, by_argument, args);
}

TEST(VectorFunctions, RoundingAndRootsAreExact) {
  ExpectAccurate("Floor", [](auto x) { return std::floor(x); }, 0);
  ExpectAccurate("Ceil", [](auto x) { return std::ceil(x); }, 0);
  ExpectAccurate("Round", [](auto x) { return std::rint(x); }, 0);
  ExpectAccurate("Sqrt", [](auto x) { return std::sqrt(x); }, 0.5);
  ExpectAccurate("Reciprocal", [](auto x) { return 1 / x; }, 0.5);
}

TEST(VectorFunctions, ExponentialsAndLogarithms) {
  ExpectAccurate("Exp", [](auto x) { return std::exp(x); });
  ExpectAccurate("Expm1", [](auto x) { return std::expm1(x); });
  ExpectAccurate("Log", [](auto x) { return std::log(x); });
  ExpectAccurate("Log1p", [](auto x) { return std::log1p(x); });
}

TEST(VectorFunctions, CircularFunctions) {
  ExpectAccurate("Sin", [](auto x) { return std::sin(x); });
  ExpectAccurate("Cos", [](auto x) { return std::cos(x); });
  ExpectAccurate("Tan", [](auto x) { return std::tan(x); });
  ExpectAccurate("Asin", [](auto x) { return std::asin(x); });
  ExpectAccurate("Acos", [](auto x) { return std::acos(x); });
  ExpectAccurate("Atan", [](auto x) { return std::atan(x); });
}

TEST(VectorFunctions, HyperbolicFunctions) {
  ExpectAccurate("Sinh", [](auto x) { return std::sinh(x); });
  ExpectAccurate("Cosh", [](auto x) { return std::cosh(x); });
  ExpectAccurate("Tanh", [](auto x) { return std::tanh(x); });
  ExpectAccurate("Asinh", [](auto x) { return std::asinh(x); });
  ExpectAccurate("Acosh", [](auto x) { return std::acosh(x); });
  ExpectAccurate("Atanh", [](auto x) { return std::atanh(x); });
}

TEST(VectorFunctions, Activations) {
  ExpectAccurate("Erf", [](auto x) { return std::erf(x); });
  ExpectAccurate("Sigmoid", [](auto x) { return 1 / (1 + std::exp(-x)); });
  ExpectAccurate("Softplus", [](auto x) { return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x))); });
  ExpectAccurate("Softsign", [](auto x) { return x / (1 + std::abs(x)); });
  ExpectAccurate("Elu", [](auto x) { return x < 0 ? std::expm1(x) : x; });
  ExpectAccurate("Selu", [](auto x) { return 1.05070099F * (x < 0 ? 1.67326324F * std::expm1(x) : x); });
  ExpectAccurate("HardSwish", [](auto x) { return x * std::clamp<decltype(x)>((x + 3) / 6, 0, 1); });
  ExpectAccurate("Swish", [](auto x) { return x / (1 + std::exp(-x)); });
  ExpectAccurate("Mish", [](auto x) { return x * std::tanh(std::log1p(std::exp(x))); });
}

// It is x times a gate between 0 and 1. Where that vanishes, its error is small against 1 and not against itself.
TEST(VectorFunctions, Gelu) {
  constexpr bool kByArgument = true;
  ExpectAccurate(
      "Gelu", [](auto x) { return x * (std::erfc(-x / std::sqrt(decltype(x){2})) / 2); }, kAllowedUlps, kByArgument);
  const auto with_tanh = [](auto x) {
    return x / (1 + std::exp(-2 * std::sqrt(1 / std::acos(decltype(x){0})) * (x + 0.044715 * x * x * x)));
  };
  ExpectAccurate("Gelu", with_tanh, kAllowedUlps, kByArgument, {{"approximate", "tanh"}});
}

TEST(VectorFunctions, ValuesThatModelsCountOnAreExact) {
  ForEachSimdTarget([] {
    const auto of = [](const char* type, float x) { return *RunOp(type, {Floats({}, {x})}).data<float>(); };
    for (const char* type : {"Cos", "Cosh", "Exp"}) EXPECT_EQ(of(type, 0), 1) << type;
    for (const char* type : {"Log", "Acos", "Acosh"}) EXPECT_EQ(of(type, 1), 0) << type;
    for (const char* type : {"Tanh", "Sigmoid", "Erf"}) EXPECT_EQ(of(type, 30), 1) << type;
    EXPECT_EQ(of("Sin", std::asin(1.F)), 1);
    EXPECT_EQ(of("Sigmoid", 0), 0.5);
  });
}

TEST(VectorFunctions, Powers) {
  const std::vector<float> all = Arguments<float>();
  std::vector<float> bases = {-1, -0.F, -Limits<float>::infinity()};
  for (size_t i = 0; i < all.size(); i += i < 70 ? 1 : 11) bases.push_back(all[i]);
  const float infinity = Limits<float>::infinity();
  const std::vector<float> exponents = {
      0,   1,    2,   3,    4,     -1,      -2,   -7,       64,        65,
      0.5, -0.5, 0.3, -2.2, 1e-20, 8388609, 1e30, infinity, -infinity, Limits<float>::quiet_NaN()};
  ForEachSimdTarget([&] {
    const Tensor table = RunOp("Pow", {ListOf(bases).Reshaped({std::ssize(bases), 1}), ListOf(exponents)});
    for (size_t j = 0; j < exponents.size(); ++j) {
      const Tensor column = RunOp("Pow", {ListOf(bases), Floats({}, {exponents[j]})});
      for (size_t i = 0; i < bases.size(); ++i) {
        const double expected = std::pow(double{bases[i]}, double{exponents[j]});
        for (const float actual : {table.data<float>()[i * exponents.size() + j], column.data<float>()[i]}) {
          ASSERT_LE(UlpsOff(actual, expected), 2)
              << bases[i] << " to the power of " << exponents[j] << " is " << actual;
        }
      }
    }
  });
}

}  // namespace
}  // namespace caffe2_lite
