#include "operators/nn/activation.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/scalar.h"

namespace caffe2_lite {
namespace {

using Kind = Activation::Kind;

constexpr int64_t kGrain = 16384;

// An operator type, its function with the default parameters, and the arguments that set them.
struct Definition {
  std::string_view type;
  Activation defaults;
  std::string_view alpha = {};
  std::string_view beta = {};
};

constexpr Definition kDefinitions[] = {
    {"Affine", {Kind::kAffine, 1, 0}, "alpha", "beta"},
    {"Celu", {Kind::kCelu, 1}, "alpha"},
    {"Elu", {Kind::kElu, 1}, "alpha"},
    {"Erf", {Kind::kErf}},
    {"Exp", {Kind::kExp}},
    {"Gelu", {Kind::kGelu}},
    {"HardSigmoid", {Kind::kHardSigmoid, 0.2F, 0.5F}, "alpha", "beta"},
    {"HardSwish", {Kind::kHardSwish}},
    {"LeakyRelu", {Kind::kLeakyRelu, 0.01F}, "alpha"},
    {"Mish", {Kind::kMish}},
    {"Relu", {Kind::kClip, 0, std::numeric_limits<float>::infinity()}},
    {"Scale", {Kind::kAffine, 1, -0.F}, "scale"},  // Adding -0 changes no number, not even a zero's sign.
    {"ScaledTanh", {Kind::kScaledTanh, 1, 1}, "alpha", "beta"},
    {"Selu", {Kind::kSelu, 1.67326324F, 1.05070099F}, "alpha", "gamma"},
    {"Sigmoid", {Kind::kSigmoid}},
    {"Softplus", {Kind::kSoftplus}},
    {"Softsign", {Kind::kSoftsign}},
    {"Swish", {Kind::kSwish, 1}, "alpha"},
    {"Tanh", {Kind::kTanh}},
    {"ThresholdedRelu", {Kind::kThresholdedRelu, 1}, "alpha"},
};

const Definition* FindDefinition(std::string_view type) {
  const Definition* found = std::ranges::find(kDefinitions, type, &Definition::type);
  return found != std::end(kDefinitions) ? found : nullptr;
}

Activation Read(const Definition& definition, const Args& args, const std::string& prefix = {}) {
  Activation result = definition.defaults;
  if (!definition.alpha.empty()) result.alpha = args.Float(StrCat(prefix, definition.alpha), result.alpha);
  if (!definition.beta.empty()) result.beta = args.Float(StrCat(prefix, definition.beta), result.beta);
  if (result.kind == Kind::kGelu && args.Choice(prefix + "approximate", {"none", "tanh"}) == 1) {
    result.kind = Kind::kGeluTanh;
  }
  return result;
}

template <class T, class Function>
void Map(const RunContext& run, int64_t size, const Function& function) {
  ParallelForRanges(run.threads, size, kGrain, [&](int64_t begin, int64_t end) {
    std::transform(run.In<T>(0) + begin, run.In<T>(0) + end, run.Out<T>(0) + begin, function);
  });
}

void MapVectors(const RunContext& run, int64_t size, const Activation& activation) {
  ParallelForRanges(run.threads, size, kGrain, [&](int64_t begin, int64_t end) {
    simd::Activate(activation, run.In<float>(0) + begin, run.Out<float>(0) + begin, end - begin);
  });
}

int64_t ShapeLikeInput(PrepareContext& ctx, TypeSet allowed) {
  const TensorInfo& x = ctx.Input(0, allowed);
  ctx.SetOutput(0, x.dtype, x.shape);
  ctx.AllowInPlace(0);
  return x.size();
}

class Activate final : public Operator {
 public:
  Activate(const Args& args, const Definition* definition) : activation_(Read(*definition, args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const bool is_relu = activation_.kind == Kind::kClip;
    const int64_t size = ShapeLikeInput(ctx, is_relu ? NumericTypes::kSet : FloatTypes::kSet);
    const DType dtype = ctx.Input(0).dtype;
    if (ctx.tuned() && dtype == DType::kFloat32) {
      return [this, size](const RunContext& run) { MapVectors(run, size, activation_); };
    }
    return NumericTypes::Dispatch(dtype, [&]<class T>() -> Kernel {
      if constexpr (std::is_floating_point_v<T>) {
        return [this, size](const RunContext& run) { Map<T>(run, size, activation_); };
      } else {
        return [size](const RunContext& run) { Map<T>(run, size, [](T x) { return std::max(x, T{0}); }); };
      }
    });
  }

 private:
  Activation activation_;
};

constexpr int64_t kGatesAtOnce = 512;

template <class T>
void MultiplyByGates(const Activation& activation, const T* a, const T* b, T* y, int64_t count, bool tuned) {
  std::array<T, kGatesAtOnce> gates;
  if constexpr (std::is_same_v<T, float>) {
    if (tuned) simd::Activate(activation, a, gates.data(), count);
  }
  if (!tuned || !std::is_same_v<T, float>) std::transform(a, a + count, gates.data(), activation);
  std::transform(gates.data(), gates.data() + count, b, y, std::multiplies());
}

// GeGLU and SwiGLU: an activation of A, times B.
class Gate final : public Operator {
 public:
  Gate(const Args& args, const Definition* definition) : activation_(Read(*definition, args)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const int64_t size = ShapeLikeInput(ctx, FloatTypes::kSet);
    C2L_CHECK(ctx.InputLike(1, 0).shape == ctx.Input(0).shape, "A has shape ", ctx.Input(0).shape, " but B has ",
              ctx.Input(1).shape);
    return FloatTypes::Dispatch(ctx.Input(0).dtype, [&]<class T>() -> Kernel {
      return [this, size, tuned = ctx.tuned()](const RunContext& run) {
        ParallelForRanges(run.threads, size, kGrain, [&](int64_t begin, int64_t end) {
          for (int64_t at = begin; at < end; at += kGatesAtOnce) {
            MultiplyByGates(activation_, run.In<T>(0) + at, run.In<T>(1) + at, run.Out<T>(0) + at,
                            std::min(kGatesAtOnce, end - at), tuned);
          }
        });
      };
    });
  }

 private:
  Activation activation_;
};

// If min > max, every element becomes max.
class Clip final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const int64_t size = ShapeLikeInput(ctx, NumericTypes::kSet);
    for (const int bound : {1, 2}) {
      C2L_CHECK(!ctx.HasInput(bound) || ctx.InputLike(bound, 0).size() == 1, ctx.InputName(bound),
                " must be one number");
    }
    return NumericTypes::Dispatch(ctx.Input(0).dtype, [&]<class T>() -> Kernel {
      return [size, tuned = ctx.tuned()](const RunContext& run) {
        const T low = run.In(1) ? *run.In<T>(1) : scalar::kLowest<T>;
        const T high = run.In(2) ? *run.In<T>(2) : scalar::kHighest<T>;
        if constexpr (std::is_same_v<T, float>) {
          if (tuned) return MapVectors(run, size, {Kind::kClip, low, high});
        }
        Map<T>(run, size, [=](T x) { return std::min(std::max(x, low), high); });
      };
    });
  }
};

// Zeroes what lies in [-lambd, lambd], and moves the rest toward zero by `bias`.
class Shrink final : public Operator {
 public:
  explicit Shrink(const Args& args) : threshold_(args.Float("lambd", 0.5F)), bias_(args.Float("bias", 0)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const int64_t size = ShapeLikeInput(ctx, NumericTypes::kSet);
    return NumericTypes::Dispatch(ctx.Input(0).dtype, [&]<class T>() -> Kernel {
      return [this, size](const RunContext& run) {
        std::transform(run.In<T>(0), run.In<T>(0) + size, run.Out<T>(0), [this](T element) {
          const auto x = static_cast<double>(element);
          return scalar::Convert<T>(x < -threshold_ ? x + bias_ : x > threshold_ ? x - bias_ : 0);
        });
      };
    });
  }

 private:
  float threshold_;
  float bias_;
};

}  // namespace

std::vector<std::string_view> ActivationTypes() {
  std::vector<std::string_view> types;
  for (const Definition& definition : kDefinitions) types.push_back(definition.type);
  return types;
}

std::optional<Activation> ActivationOf(std::string_view type, const Args& args) {
  const Definition* definition = FindDefinition(type);
  return definition != nullptr ? std::optional(Read(*definition, args)) : std::nullopt;
}

NamedActivation::NamedActivation(const Args& of, const std::string& role, std::string_view fallback)
    : type(of.String(role, fallback)) {
  const Definition* definition = FindDefinition(type);
  C2L_CHECK(definition != nullptr, "the activation ", Quoted(type), " is unknown");
  const std::string prefix = role + "_";
  function = Read(*definition, of, prefix);
  for (const auto& [name, value] : of) {
    if (name.starts_with(prefix)) args.Set(name.substr(prefix.size()), value);
  }
}

void RegisterActivation(Registry& registry) {
  for (const Definition& definition : kDefinitions) {
    Schema& schema =
        registry.Add<Activate>(std::string(definition.type), &definition).Elementwise().WidensHalves().JoinsChains();
    if (definition.defaults.kind == Kind::kCelu)
      schema.NeedsOpset(28, WithInputOf(kHalfTypes | TypeSet{DType::kFloat64}));
  }
  registry.Add<Gate>("GeGLU", FindDefinition("Gelu")).Inputs({"A", "B"}).Elementwise().WidensHalves().NeedsOpset(29);
  registry.Add<Gate>("SwiGLU", FindDefinition("Swish")).Inputs({"A", "B"}).Elementwise().WidensHalves().NeedsOpset(28);
  registry.Add<Shrink>("Shrink").Elementwise().WidensHalves();
  registry.Add<Clip>("Clip")
      .Inputs({"X", "min?", "max?"})
      .Elementwise()
      .WidensHalves()
      .Sizes(ShapedLike(0))
      .JoinsChains();
}

}  // namespace caffe2_lite
