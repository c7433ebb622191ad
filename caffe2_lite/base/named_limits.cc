#include "caffe2_lite/base/named_limits.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

void SetLimit(Limits& limits, std::string_view name, double value) {
  C2L_CHECK(value >= 0, "the limit ", Quoted(name), " is ", value, " but must not be negative");
  const auto set = [&]<class T>(T& limit) {
    C2L_CHECK(value == std::floor(value), "the limit ", Quoted(name), " is ", value, " but must be a whole number");
    constexpr T kLargest = std::numeric_limits<T>::max() / 2;
    limit = static_cast<T>(std::min(value, static_cast<double>(kLargest)));
  };
  if (name == "memory") return set(limits.memory);
  if (name == "nesting") return set(limits.nesting);
  if (name == "function_bytes") return set(limits.function_bytes);
  if (name == "rank") return set(limits.rank);
  if (name == "inflated_bytes") return set(limits.inflated_bytes);
  C2L_CHECK(name == "time", "there is no limit ", Quoted(name),
            "; there are memory, time, nesting, function_bytes, rank and inflated_bytes");
  limits.time = std::chrono::ceil<std::chrono::milliseconds>(FromSeconds(value));
}

std::chrono::nanoseconds FromSeconds(double seconds) {
  C2L_CHECK(!std::isnan(seconds), "a time must be a number of seconds");
  constexpr double kCentury = 100 * 365.25 * 24 * 3600;
  const std::chrono::duration<double> time(std::clamp(seconds, -kCentury, kCentury));
  return std::chrono::ceil<std::chrono::nanoseconds>(time);
}

}  // namespace caffe2_lite
