// The element-wise functions that have a vector kernel, and that a product can apply to its own result.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "caffe2_lite/base/host_device.h"

namespace caffe2_lite {

struct Activation {
  enum class Kind : uint8_t {
    kNone,
    kAffine,
    kCelu,
    kClip,  // To [alpha, beta].
    kElu,
    kErf,
    kExp,
    kGelu,
    kGeluTanh,
    kHardSigmoid,
    kHardSwish,
    kLeakyRelu,
    kMish,
    kScaledTanh,
    kSelu,
    kSigmoid,
    kSoftplus,
    kSoftsign,
    kSwish,
    kTanh,
    kThresholdedRelu,
  };

  // The definition, and the plain twin of the vector kernels. A NaN stays a NaN, except under kThresholdedRelu.
  template <class T>
  C2L_HOST_DEVICE T operator()(T x) const {
    const auto clip = [](T v, T low, T high) {
      const T raised = v < low ? low : v;
      return high < raised ? high : raised;
    };
    const auto sigmoid = [](T v) { return 1 / (1 + std::exp(-v)); };
    const auto softplus = [](T v) { return (v < 0 ? 0 : v) + std::log1p(std::exp(-std::abs(v))); };
    switch (kind) {
      case Kind::kNone: return x;
      case Kind::kAffine: return alpha * x + beta;
      case Kind::kCelu: return x < 0 ? alpha * std::expm1(x / alpha) : x;
      case Kind::kClip: return clip(x, alpha, beta);
      case Kind::kElu: return x < 0 ? alpha * std::expm1(x) : x;
      case Kind::kErf: return std::erf(x);
      case Kind::kExp: return std::exp(x);
      case Kind::kGelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<T>);
      case Kind::kGeluTanh:
        return x * sigmoid(static_cast<T>(2 * kSqrt2OverPi) * (x + static_cast<T>(kGeluCubic) * x * x * x));
      case Kind::kHardSigmoid: return clip(alpha * x + beta, 0, 1);
      case Kind::kHardSwish: return x * clip(x / 6 + T{0.5}, 0, 1);
      case Kind::kLeakyRelu: return x < 0 ? alpha * x : x;
      case Kind::kMish: return x * std::tanh(softplus(x));
      case Kind::kScaledTanh: return alpha * std::tanh(beta * x);
      case Kind::kSelu: return beta * (x < 0 ? alpha * std::expm1(x) : x);
      case Kind::kSigmoid: return sigmoid(x);
      case Kind::kSoftplus: return softplus(x);
      case Kind::kSoftsign: return x / (1 + std::abs(x));
      case Kind::kSwish: return x * sigmoid(alpha * x);
      case Kind::kTanh: return std::tanh(x);
      case Kind::kThresholdedRelu: return x > alpha ? x : 0;
    }
    return x;
  }

  // Kernels clip every result to these bounds in registers, and make a second pass only if there is more to do.
  struct Bounds {
    float low = -std::numeric_limits<float>::infinity();
    float high = std::numeric_limits<float>::infinity();
  };
  Bounds bounds() const { return kind == Kind::kClip ? Bounds{alpha, beta} : Bounds{}; }
  bool only_clips() const { return kind == Kind::kNone || kind == Kind::kClip; }

  bool operator==(const Activation&) const = default;

  static constexpr double kSqrt2OverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kGeluCubic = 0.044715;

  Kind kind = Kind::kNone;
  float alpha = 0;
  float beta = 0;
};

namespace simd {

// Applies `activation` to `rows` rows of `cols` elements that begin `stride` apart. `y` may be `x`.
void Activate(const Activation& activation, const float* x, float* y, int64_t cols, int64_t rows = 1,
              int64_t stride = 0);

}  // namespace simd
}  // namespace caffe2_lite
