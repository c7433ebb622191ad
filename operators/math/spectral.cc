// The weights around a Fourier transform: the windows before it, and the mel filters after it.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/converter.h"
#include "operators/common/operands.h"
#include "operators/common/type_argument.h"
#include "operators/common/work_meter.h"
#include "operators/math/args.h"

namespace caffe2_lite {
namespace {

DType OutputType(const Args& args) {
  return TypeArgument(args, "output_datatype", kNumberTypes).value_or(DType::kFloat32);
}

// a[0] - a[1] cos(t) + a[2] cos(2t) over one turn. A periodic window stops one step short of the turn's end.
class CosineWindow final : public Operator {
 public:
  using Coefficients = std::array<double, 3>;

  // If it is `adjustable`, the arguments `alpha` and `beta` replace the first two coefficients.
  CosineWindow(const Args& args, Coefficients a, bool adjustable)
      : a_(a), dtype_(OutputType(args)), periodic_(args.Bool("periodic", true)) {
    if (adjustable && args.Has("alpha")) a_[0] = args.Float("alpha");
    if (adjustable && args.Has("beta")) a_[1] = args.Float("beta");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const int64_t size = ScalarInt(ctx, 0);
    C2L_CHECK(size >= 0, "size is ", size, " but must not be negative");
    Tensor window = Tensor::Uninitialized(DType::kFloat64, {size});
    auto* const weights = window.mutable_data<double>();
    const auto period = static_cast<double>(periodic_ ? size : size - 1);
    WorkMeter meter;
    for (int64_t i = 0; i < size; ++i, meter.Add()) {
      const double t = period == 0 ? std::numbers::pi : 2 * std::numbers::pi * static_cast<double>(i) / period;
      weights[i] = a_[0] + a_[2] * std::cos(2 * t) - a_[1] * std::cos(t);
    }
    return ctx.SetOutputValue(Converted(window, dtype_));
  }

 private:
  Coefficients a_;
  DType dtype_;
  bool periodic_;
};

// Triangular filters, one in each column, whose corners are whole bins spaced evenly on the mel scale.
class MelWeightMatrix final : public Operator {
 public:
  explicit MelWeightMatrix(const Args& args) : dtype_(OutputType(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const int64_t filters = ScalarInt(ctx, 0);
    const int64_t dft_length = ScalarInt(ctx, 1);
    const int64_t rate = ScalarInt(ctx, 2);
    C2L_CHECK(filters >= 0 && dft_length > 0 && rate > 0, "num_mel_bins, dft_length and sample_rate are ",
              Shape{filters, dft_length, rate}, " but must be positive");
    const double low = Hertz(ctx, 3);
    const double high = Hertz(ctx, 4);
    const int64_t bins = dft_length / 2 + 1;
    Tensor matrix(DType::kFloat64, {bins, filters});
    const double bins_per_hertz = (static_cast<double>(dft_length) + 1) / static_cast<double>(rate);
    C2L_CHECK(low >= 0 && low <= high && high * bins_per_hertz < static_cast<double>(bins + 1), "the edges are ", low,
              " and ", high, " Hz but must rise from 0 to half the sample rate of ", rate);

    // The scale is linear in log(700 + f). The standard divides it by the number of corners, not of gaps between them.
    const double ratio = (700 + high) / (700 + low);
    const auto corner = [&](int64_t i) {
      const double growth = std::pow(ratio, static_cast<double>(i) / static_cast<double>(filters + 2));
      return std::min(static_cast<int64_t>((low + (700 + low) * (growth - 1)) * bins_per_hertz), bins - 1);
    };
    auto* const weights = matrix.mutable_data<double>();
    for (int64_t filter = 0; filter < filters; ++filter) {
      const int64_t peak = corner(filter + 1);
      weights[peak * filters + filter] = 1;
      for (const int64_t foot : {corner(filter), corner(filter + 2)}) {
        for (int64_t bin = std::min(foot, peak) + 1; bin < std::max(foot, peak); ++bin) {
          weights[bin * filters + filter] = static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
        }
      }
    }
    return ctx.SetOutputValue(Converted(matrix, dtype_));
  }

 private:
  static double Hertz(const PrepareContext& ctx, int input) {
    CheckScalar(ctx.InputName(input), ctx.Input(input, kRealTypes).shape);
    return *Converted(ctx.Value(input), DType::kFloat64).data<double>();
  }

  DType dtype_;
};

DType TypeOfResult(const Node& node, size_t /*output*/) { return OutputType(node.args); }

}  // namespace

void RegisterSpectral(Registry& registry) {
  const auto add_window = [&](const char* type, CosineWindow::Coefficients a, bool adjustable = false) -> Schema& {
    return registry.Add<CosineWindow>(type, a, adjustable)
        .Inputs({"size"})
        .ReadsValues({0})
        .Types(TypeOfResult)
        .Sizes([](SizeContext& ctx) { ctx.SetShape(0, Dims{ctx.Scalar(0)}); });
  };
  add_window("BlackmanWindow", {0.42, 0.5, 0.08});
  add_window("HammingWindow", {kHammingAlpha, kHammingBeta, 0}, /*adjustable=*/true)
      .NeedsOpset(29, WithArgument("alpha"))
      .NeedsOpset(29, WithArgument("beta"));
  add_window("HannWindow", {0.5, 0.5, 0});
  registry.Add<MelWeightMatrix>("MelWeightMatrix")
      .Inputs({"num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"})
      .ReadsValues({0, 1, 2, 3, 4})
      .Types(TypeOfResult)
      .Sizes([](SizeContext& ctx) { ctx.SetShape(0, Dims{ctx.Scalar(1) / 2 + 1, ctx.Scalar(0)}); });
}

}  // namespace caffe2_lite
