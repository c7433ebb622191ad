#include <cmath>
#include <limits>
#include <numbers>

#include "operators/math/elementwise.h"

namespace caffe2_lite {
namespace {

// The x below which a standard normal variable lies with probability p.
double NormalQuantile(double p) {
  if (p > 0.5) return -NormalQuantile(1 - p);
  if (p == 0.5) return 0;
  if (p == 0) return -std::numeric_limits<double>::infinity();
  // Newton's method on the logarithm of the distribution function. That is concave, so from a start to the left of the
  // root the steps rise to it. A negative p makes NaN.
  constexpr int kSteps = 7;
  double x = -std::sqrt(-2 * std::log(2 * p));
  for (int step = 0; step < kSteps; ++step) {
    const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
    const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    x -= std::log(below / p) * below / density;
  }
  return x;
}

}  // namespace

void RegisterProbit(Registry& registry) {
  using Quantile = decltype([](auto p) { return NormalQuantile(p); });
  AddElementwise(registry, "Probit", FloatTypes::kSet, SelectLibraryCall<Quantile>);
}

}  // namespace caffe2_lite
