#include "tests/support/tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <string>
#include <utility>

#include "caffe2_lite/base/half.h"
#include "caffe2_lite/base/types.h"

namespace caffe2_lite {
namespace {

// Starts again with each test, so that a test sees the same numbers alone and in a suite.
// NOLINTBEGIN(bugprone-random-generator-seed)
std::mt19937& Generator() {
  static std::mt19937 generator;
  static const testing::TestInfo* owner = nullptr;
  const testing::TestInfo* current = testing::UnitTest::GetInstance()->current_test_info();
  if (std::exchange(owner, current) != current) generator.seed();
  return generator;
}
// NOLINTEND(bugprone-random-generator-seed)

bool IsReal(DType dtype) { return (NumericTypes::With<bool>::kSet | kHalfTypes).Contains(dtype); }

// Each of these returns what is wrong with `actual`, or nothing.
std::string CompareForms(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() == expected.dtype() && actual.shape() == expected.shape()) return {};
  return StrCat("it is ", actual.dtype(), actual.shape(), ", not ", expected.dtype(), expected.shape());
}

std::string CompareValues(const Tensor& actual, const Tensor& expected, double rtol, double atol) {
  const std::vector<double> a = ToDoubles(actual);
  const std::vector<double> e = ToDoubles(expected);
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == e[i] || (std::isnan(a[i]) && std::isnan(e[i]))) continue;
    if (std::isfinite(e[i]) && std::abs(a[i] - e[i]) <= atol + rtol * std::abs(e[i])) continue;
    return StrCat("element ", i, " is ", a[i], ", not ", e[i]);
  }
  return {};
}

std::string CompareBits(const Tensor& actual, const Tensor& expected) {
  const bool same =
      actual.dtype() == DType::kString
          ? std::ranges::equal(actual.values<std::string>(), expected.values<std::string>())
          : actual.size() == 0 || std::memcmp(actual.raw_data(), expected.raw_data(), actual.nbytes()) == 0;
  if (same) return {};
  const std::string difference = IsReal(actual.dtype()) ? CompareValues(actual, expected, 0, 0) : "";
  return difference.empty() ? "its bits differ" : difference;
}

class TensorMatcher {
 public:
  using is_gtest_matcher = void;
  using Compare = std::function<std::string(const Tensor& actual, const Tensor& expected)>;

  TensorMatcher(Tensor expected, Compare compare) : expected_(std::move(expected)), compare_(std::move(compare)) {}

  bool MatchAndExplain(const Tensor& actual, std::ostream* out) const {
    std::string problem = CompareForms(actual, expected_);
    if (problem.empty()) problem = compare_(actual, expected_);
    if (out != nullptr) *out << problem;
    return problem.empty();
  }
  void DescribeTo(std::ostream* out) const { *out << "matches " << testing::PrintToString(expected_); }
  void DescribeNegationTo(std::ostream* out) const { *out << "differs from " << testing::PrintToString(expected_); }

 private:
  Tensor expected_;
  Compare compare_;
};

}  // namespace

Tensor Floats(Shape shape, const std::vector<float>& values) { return Tensor::FromValues(std::move(shape), values); }
Tensor Int64s(Shape shape, const std::vector<int64_t>& values) { return Tensor::FromValues(std::move(shape), values); }
Tensor Int32s(Shape shape, const std::vector<int32_t>& values) { return Tensor::FromValues(std::move(shape), values); }
Tensor Bools(Shape shape, const std::vector<bool>& values) { return Tensor::FromValues(std::move(shape), values); }

Tensor RandomFloats(Shape shape, float low, float high) {
  Tensor tensor = Tensor::Uninitialized(DType::kFloat32, std::move(shape));
  std::mt19937& generator = Generator();
  std::generate_n(tensor.mutable_data<float>(), tensor.size(),
                  [&] { return low + (high - low) * static_cast<float>(generator() >> 8) * 0x1p-24F; });
  return tensor;
}

int64_t RandomInt(int64_t low, int64_t high) { return low + static_cast<int64_t>(Generator()()) % (high - low + 1); }

std::vector<double> ToDoubles(const Tensor& tensor) {
  if (kHalfTypes.Contains(tensor.dtype())) {
    std::vector<float> floats(tensor.size());
    HalvesToFloats(tensor.dtype(), tensor.raw_data(), floats.data(), tensor.size());
    return {floats.begin(), floats.end()};
  }
  return NumericTypes::With<bool>::Dispatch(tensor.dtype(), [&]<class T>() {
    return std::vector<double>(tensor.data<T>(), tensor.data<T>() + tensor.size());
  });
}

testing::Matcher<const Tensor&> TensorNear(Tensor expected, double rtol, double atol) {
  return TensorMatcher(std::move(expected),
                       [=](const Tensor& a, const Tensor& e) { return CompareValues(a, e, rtol, atol); });
}

testing::Matcher<const Tensor&> TensorEq(Tensor expected) { return TensorMatcher(std::move(expected), CompareBits); }

void PrintTo(const Tensor& tensor, std::ostream* out) {
  *out << StrCat(tensor.dtype(), tensor.shape());
  if (IsReal(tensor.dtype())) *out << ' ' << testing::PrintToString(ToDoubles(tensor));
}

}  // namespace caffe2_lite
