#include "predictor/tensor_files/statistics.h"

#include <algorithm>
#include <cmath>

#include "predictor/tensor_files/elements.h"

namespace caffe2_lite {
namespace {

template <class Visit>
void VisitNumbers(const Blob& blob, const Visit& visit) {
  if (blob.kind() == Blob::Kind::kMap) return VisitNumbers(blob.map().values, visit);
  if (blob.kind() == Blob::Kind::kSequence) {
    for (const Blob& element : blob.sequence()) VisitNumbers(element, visit);
  }
  if (!blob.is_tensor()) return;
  const Tensor plain = ToPlainType(blob.tensor());
  PlainTypes::Dispatch(plain.dtype(), [&]<class T>() {
    for (const T& value : plain.values<T>()) {
      if constexpr (std::is_arithmetic_v<T>) {
        visit(static_cast<double>(value));
      } else if constexpr (!std::is_same_v<T, std::string>) {
        visit(value.real());
        visit(value.imag());
      }
    }
  });
}

}  // namespace

Statistics::Statistics(const Blob& blob) {
  double sum = 0;
  VisitNumbers(blob, [&](double value) {
    if (!std::isfinite(value)) {
      ++(std::isnan(value) ? nans : infinities);
      return;
    }
    ++finite;
    zeros += value == 0 ? 1 : 0;
    min = std::min(min, value);
    max = std::max(max, value);
    sum += value;
  });
  if (finite == 0) return;
  mean = sum / static_cast<double>(finite);
  double squares = 0;
  VisitNumbers(blob, [&](double value) { squares += std::isfinite(value) ? (value - mean) * (value - mean) : 0; });
  deviation = std::sqrt(squares / static_cast<double>(finite));
}

double Statistics::LargestMagnitude() const { return finite > 0 ? std::max(-min, max) : 0; }

}  // namespace caffe2_lite
