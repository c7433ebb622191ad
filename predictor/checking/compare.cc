#include "predictor/checking/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "predictor/tensor_files/elements.h"

namespace caffe2_lite {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// How far an element is beyond the tolerance. It agrees unless this is positive.
template <class T>
double Excess(const T& actual, const T& expected, const Tolerance& tolerance) {
  if (actual == expected) return 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(actual) && std::isnan(expected)) return 0;
    if (!std::isfinite(actual) || !std::isfinite(expected)) return kInfinity;
    return std::abs(double{actual} - expected) - (tolerance.atol + tolerance.rtol * std::abs(expected));
  }
  return kInfinity;
}

template <class T>
double Excess(const std::complex<T>& actual, const std::complex<T>& expected, const Tolerance& tolerance) {
  // Each part may be off by a fraction of the whole magnitude.
  const double magnitude = std::abs(expected);
  const Tolerance each = {0, tolerance.atol + (std::isfinite(magnitude) ? tolerance.rtol * magnitude : 0)};
  return std::max(Excess(actual.real(), expected.real(), each), Excess(actual.imag(), expected.imag(), each));
}

struct Mismatches {
  int64_t count = 0;
  int64_t worst = 0;
};

template <class T>
Mismatches FindMismatches(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const T* const a = actual.data<T>();
  const T* const e = expected.data<T>();
  Mismatches found;
  double largest = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double excess = Excess(a[i], e[i], tolerance);
    if (excess > 0) ++found.count;
    if (excess > largest) {
      largest = excess;
      found.worst = i;
    }
  }
  return found;
}

std::optional<std::string> CompareTensors(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return StrCat("got ", Describe(actual), ", expected ", Describe(expected));
  }
  const Tensor plain = ToPlainType(actual);
  const auto [count, worst] = PlainTypes::Dispatch(
      plain.dtype(), [&]<class T>() { return FindMismatches<T>(plain, ToPlainType(expected), tolerance); });
  if (count == 0) return std::nullopt;
  return StrCat(count, " of ", actual.size(), " elements differ; the worst is at ",
                CoordinatesOf(actual.shape(), worst), ": got ", ElementText(actual, worst), ", expected ",
                ElementText(expected, worst));
}

}  // namespace

std::optional<std::string> FindDifference(const Blob& actual, const Blob& expected, const Tolerance& tolerance) {
  const bool is_sequence = actual.kind() == Blob::Kind::kSequence;
  if (actual.kind() != expected.kind() || (is_sequence && actual.sequence().size() != expected.sequence().size())) {
    return StrCat("got ", Describe(actual), ", expected ", Describe(expected));
  }
  if (actual.is_tensor()) return CompareTensors(actual.tensor(), expected.tensor(), tolerance);
  if (actual.kind() == Blob::Kind::kMap) {
    if (const auto keys = CompareTensors(actual.map().keys, expected.map().keys, tolerance)) return "keys: " + *keys;
    return CompareTensors(actual.map().values, expected.map().values, tolerance);
  }
  for (size_t i = 0; is_sequence && i < actual.sequence().size(); ++i) {
    if (const auto difference = FindDifference(actual.sequence()[i], expected.sequence()[i], tolerance)) {
      return StrCat("element ", i, ": ", *difference);
    }
  }
  return std::nullopt;
}

}  // namespace caffe2_lite
