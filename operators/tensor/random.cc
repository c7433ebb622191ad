// Operators that draw random numbers. A seed starts a sequence, which its node goes through from step to step and from
// call to call. Without one each run has a generator of its own.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <utility>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/mutex.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"
#include "operators/common/operands.h"
#include "operators/common/type_argument.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

using Seed = std::optional<uint32_t>;

// A float that is no 32-bit count stands for its bits.
Seed ReadSeed(const Args& args) {
  if (!args.Has("seed")) return {};
  if (const auto* whole = std::get_if<int64_t>(args.Find("seed"))) return static_cast<uint32_t>(*whole);
  const float seed = args.Float("seed");
  const bool is_count = seed >= 0 && seed < 0x1p32F && seed == std::floor(seed);
  return is_count ? static_cast<uint32_t>(seed) : std::bit_cast<uint32_t>(seed);
}

// Draws what NumPy's RandomState(seed) draws. The standard library's distributions differ between implementations.
class Generator {
 public:
  explicit Generator(Seed seed) : engine_(seed.value_or(0)) {
    if (seed) return;
    std::random_device device;
    std::seed_seq entropy = {device(), device(), device(), device()};
    engine_.seed(entropy);
  }

  // 53 random bits, in [0, 1).
  double Uniform() {
    const uint64_t high = engine_() >> 5;
    return static_cast<double>(high << 26 | engine_() >> 6) * 0x1p-53;
  }

  // Marsaglia's polar method, which yields two at a time.
  double Normal() {
    if (std::exchange(has_spare_, false)) return spare_;
    for (;;) {
      const double x = 2 * Uniform() - 1;
      const double y = 2 * Uniform() - 1;
      const double square = x * x + y * y;
      if (square >= 1 || square == 0) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      spare_ = factor * x;
      has_spare_ = true;
      return factor * y;
    }
  }

 private:
  std::mt19937 engine_;
  double spare_ = 0;
  bool has_spare_ = false;
};

// What all the runs of one seeded node share.
struct Sequence {
  explicit Sequence(Seed seed) : generator(seed) {}

  Mutex mutex;
  Generator generator;
};

// The generator of one run. It holds a sequence for about a millisecond at a time, so that neither another call's
// deadline nor a fork waits for a large draw.
class Draws {
 public:
  // `sequence` may be null.
  explicit Draws(Sequence* sequence) : generator_(sequence != nullptr ? sequence->generator : own_.emplace(Seed())) {
    if (sequence != nullptr) lock_ = std::unique_lock(sequence->mutex);
  }

  double Uniform() { return generator_.Uniform(); }
  double Normal() { return generator_.Normal(); }

  void CountWork(int64_t elements) {
    work_ += elements;
    if (work_ < WorkMeter::kPeriod) return;
    work_ = 0;
    if (!own_) lock_.unlock();
    CheckInterrupt();
    if (!own_) lock_.lock();
  }

 private:
  std::optional<Generator> own_;
  Generator& generator_;
  std::unique_lock<Mutex> lock_;
  int64_t work_ = 0;
};

class RandomOperator : public Operator {
 public:
  explicit RandomOperator(const Args& args) : seed_(ReadSeed(args)) {}

  // Each set of feeds and fetches builds the node anew, and all find the same sequence.
  void CompileSubnets(SubnetCompiler& compiler) override {
    if (!seed_) return;
    const Origin& origin = compiler.node().origin;
    sequence_ = *compiler.runtime().lasting.Get<std::shared_ptr<Sequence>>(
        {}, StrCat("random ", *seed_, ' ', origin.location, origin.name),
        [&] { return std::make_shared<Sequence>(seed_); });
  }

 protected:
  Draws StartDrawing() const { return Draws(sequence_.get()); }

 private:
  Seed seed_;
  std::shared_ptr<Sequence> sequence_;
};

// Writes `function(i, x[i])` to y[i], in order and through float64. Without `x` the second argument is 0.
void MapInOrder(Draws& draws, DType x_type, const void* x, DType y_type, void* y, int64_t size,
                FunctionRef<double(int64_t, double)> function) {
  constexpr int64_t kBlock = 256;
  const Converter load(x_type, DType::kFloat64);
  const Converter store(DType::kFloat64, y_type);
  for (int64_t at = 0; at < size; at += kBlock) {
    const int64_t count = std::min(kBlock, size - at);
    std::array<double, kBlock> block = {};
    if (x != nullptr) load(AddBytes(x, at * WidthOf(x_type)), block.data(), count, 1);
    for (int64_t i = 0; i < count; ++i) block[i] = function(at + i, block[i]);
    store(block.data(), AddBytes(y, at * WidthOf(y_type)), count, 1);
    draws.CountWork(count);
  }
}

// The shape is an argument, or with `like` that of the input.
class RandomFill final : public RandomOperator {
 public:
  RandomFill(const Args& args, bool normal, bool like)
      : RandomOperator(args),
        dtype_(TypeArgument(args, "dtype", kRealTypes)),
        shape_(like ? Shape{} : args.Ints("shape")),
        normal_(normal),
        origin_(args.Float(normal ? "mean" : "low", 0)),
        spread_(normal ? args.Float("scale", 1) : args.Float("high", 1) - origin_) {
    C2L_CHECK(like || args.Has("shape"), "the argument \"shape\" is required");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const bool like = ctx.HasInput(0);
    const DType dtype = dtype_ ? *dtype_ : like ? ctx.Input(0, kRealTypes).dtype : DType::kFloat32;
    ctx.SetOutput(0, dtype, like ? ctx.Input(0).shape : shape_);
    return [this, dtype, size = ctx.Output(0).size()](const RunContext& run) {
      Draws draws = StartDrawing();
      MapInOrder(draws, dtype, nullptr, dtype, run.Out(0), size,
                 [&](int64_t, double) { return origin_ + spread_ * (normal_ ? draws.Normal() : draws.Uniform()); });
    };
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, ctx.HasInput(0) ? ctx.ShapeOf(0) : DimsOf(shape_)); }

 private:
  std::optional<DType> dtype_;
  Shape shape_;
  bool normal_;
  double origin_;
  double spread_;
};

// Each element is 1 with the probability that X holds, and otherwise 0.
class Bernoulli final : public RandomOperator {
 public:
  explicit Bernoulli(const Args& args)
      : RandomOperator(args), dtype_(TypeArgument(args, "dtype", kNumberTypes | TypeSet{DType::kBool})) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, kRealTypes);
    ctx.SetOutput(0, dtype_.value_or(x.dtype), x.shape);
    return [this, dtype = x.dtype, size = x.size()](const RunContext& run) {
      Draws draws = StartDrawing();
      MapInOrder(draws, dtype, run.In(0), dtype_.value_or(dtype), run.Out(0), size,
                 [&](int64_t, double probability) { return draws.Uniform() < probability ? 1 : 0; });
    };
  }

 private:
  std::optional<DType> dtype_;
};

// Draws classes, with replacement, from each row of unnormalised log-probabilities.
class Multinomial final : public RandomOperator {
 public:
  explicit Multinomial(const Args& args)
      : RandomOperator(args),
        dtype_(TypeArgument(args, "dtype", IndexTypes::kSet).value_or(DType::kInt32)),
        samples_(args.Int("sample_size", 1)) {
    C2L_CHECK(samples_ >= 0, "sample_size is ", samples_, " but must not be negative");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, kRealTypes);
    C2L_CHECK(x.rank() == 2 && x.shape[1] > 0, "X has shape ", x.shape, " but must be [batch,classes], with a class");
    ctx.SetOutput(0, dtype_, {x.shape[0], samples_});
    return [this, x, scratch = ctx.ReserveScratch<double>(x.shape[1])](const RunContext& run) {
      Draws draws = StartDrawing();
      const Converter load(x.dtype, DType::kFloat64);
      const std::span row(run.Scratch<double>(scratch), x.shape[1]);
      for (int64_t i = 0; i < x.shape[0]; ++i) {
        load(AddBytes(run.In(0), i * x.shape[1] * WidthOf(x.dtype)), row.data(), x.shape[1], 1);
        Accumulate(row, draws);
        C2L_CHECK(!std::isnan(row.back()), "row ", i, " of X is no distribution: it holds NaN or +inf, or only -inf");
        MapInOrder(draws, dtype_, nullptr, dtype_, AddBytes(run.Out(0), i * samples_ * WidthOf(dtype_)), samples_,
                   [&](int64_t, double) {
                     return std::upper_bound(row.begin(), row.end() - 1, draws.Uniform() * row.back()) - row.begin();
                   });
      }
    };
  }

  DType Type(const Node& /*node*/, size_t /*output*/) const { return dtype_; }
  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, Dims{ctx.Input(0).dim(0), samples_}); }

 private:
  // Turns log-probabilities into running sums of probabilities.
  static void Accumulate(std::span<double> row, Draws& draws) {
    const double top = *std::ranges::max_element(row);
    double sum = 0;
    for (double& value : row) {
      value = sum += std::exp(value - top);
      draws.CountWork(1);
    }
  }

  DType dtype_;
  int64_t samples_;
};

// In training mode, zeroes each element with probability `ratio` and scales up the rest. Otherwise copies X.
class Dropout final : public RandomOperator {
 public:
  explicit Dropout(const Args& args) : RandomOperator(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, kTypes);
    const DType ratio_type = ctx.HasInput(1) ? ctx.Input(1, kTypes).dtype : DType::kFloat64;
    if (ctx.HasInput(1)) CheckScalar("ratio", ctx.Input(1).shape);
    CheckScalar("training_mode", ctx.Input(2, {DType::kBool}).shape);
    ctx.SetOutput(0, x.dtype, x.shape);
    ctx.SetOutput(1, DType::kBool, x.shape);
    return [this, ratio_type, dtype = x.dtype, size = x.size()](const RunContext& run) {
      bool* const mask = run.Out<bool>(1);
      if (!*run.In<bool>(2)) {
        if (mask != nullptr) std::fill_n(mask, size, true);
        return CopyElements(dtype, run.In(0), run.Out(0), size);
      }
      double ratio = 0.5;
      if (run.In(1) != nullptr) Converter(ratio_type, DType::kFloat64)(run.In(1), &ratio, 1, 1);
      C2L_CHECK(ratio >= 0 && ratio < 1, "ratio is ", ratio, " but must be at least 0 and below 1");
      Draws draws = StartDrawing();
      MapInOrder(draws, dtype, run.In(0), dtype, run.Out(0), size, [&](int64_t i, double value) {
        const bool kept = draws.Uniform() >= ratio;
        if (mask != nullptr) mask[i] = kept;
        return kept ? value / (1 - ratio) : 0;
      });
    };
  }

  // Where it is known not to train, nothing is drawn.
  static void Axes(AxisContext& ctx) {
    const std::vector<Tensor>& training = ctx.Input(2).values;
    const bool copies =
        ctx.Input(2).fact.form == AxisFact::Form::kSame && !training.empty() && !*training[0].data<bool>();
    if (copies) ctx.SetOutput(0, ctx.Input(0));
    ctx.Keep(0);
  }

 private:
  static constexpr TypeSet kTypes =
      kRealTypes | TypeSet{DType::kFloat8E4M3FN, DType::kFloat8E4M3FNUZ, DType::kFloat8E5M2, DType::kFloat8E5M2FNUZ};
};

DType DrawnType(const Node& node, size_t /*output*/) {
  if (node.args.Has("dtype")) return static_cast<DType>(node.args.Int("dtype"));
  return node.inputs.empty() ? DType::kFloat32 : node.input(0).dtype;
}

}  // namespace

void RegisterRandom(Registry& registry) {
  registry.Add<RandomFill>("RandomNormal", true, false)
      .Inputs({})
      .Random()
      .Types(DrawnType)
      .Sizes(SizeRuleOf<RandomFill>);
  registry.Add<RandomFill>("RandomNormalLike", true, true)
      .Random()
      .Axes(KeepsFirstInput)
      .Types(DrawnType)
      .Sizes(SizeRuleOf<RandomFill>);
  registry.Add<RandomFill>("RandomUniform", false, false)
      .Inputs({})
      .Random()
      .Types(DrawnType)
      .Sizes(SizeRuleOf<RandomFill>);
  registry.Add<RandomFill>("RandomUniformLike", false, true)
      .Random()
      .Axes(KeepsFirstInput)
      .Types(DrawnType)
      .Sizes(SizeRuleOf<RandomFill>);
  registry.Add<Bernoulli>("Bernoulli").Random().Axes(KeepsFirstInput).Types(DrawnType).Sizes(ShapedLike(0));
  registry.Add<Multinomial>("Multinomial").Random().Types(TypeRuleOf<Multinomial>).Sizes(SizeRuleOf<Multinomial>);
  registry.Add<Dropout>("Dropout")
      .Inputs({"X", "ratio?", "training_mode"})
      .Outputs({"Y", "mask?"})
      .Random()
      .Axes(Dropout::Axes)
      .MovesData()
      .Types([](const Node& node, size_t output) { return output == 0 ? node.input(0).dtype : DType::kBool; })
      .Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
