#include "caffe2_lite/base/half.h"

#include <Eigen/Core>
#include <algorithm>

namespace caffe2_lite {
namespace {

template <class From, class To>
void Convert(const void* from, void* to, int64_t count) {
  const auto* first = static_cast<const From*>(from);
  std::transform(first, first + count, static_cast<To*>(to), [](From value) { return static_cast<To>(value); });
}

}  // namespace

void HalvesToFloats(DType dtype, const void* from, float* to, int64_t count) {
  (dtype == DType::kFloat16 ? Convert<Eigen::half, float> : Convert<Eigen::bfloat16, float>)(from, to, count);
}

void FloatsToHalves(DType dtype, const float* from, void* to, int64_t count) {
  (dtype == DType::kFloat16 ? Convert<float, Eigen::half> : Convert<float, Eigen::bfloat16>)(from, to, count);
}

}  // namespace caffe2_lite
