// Operators that prepare numeric features for a model.
#include <algorithm>
#include <cmath>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/net/list_argument.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/converted_input.h"
#include "operators/common/grain.h"
#include "operators/common/strided_loop.h"
#include "operators/ml/samples.h"

namespace caffe2_lite {
namespace {

// An input whose last axis holds the features.
struct Rows {
  explicit Rows(const TensorInfo& x) : length(x.shape.empty() ? 1 : x.shape.back()), size(x.size()) {}

  // An argument that has one element for all features or one for each, as the latter.
  template <class T>
  std::vector<T> PerFeature(std::string_view name, const Tensor& given) const {
    C2L_CHECK(given.size() == 1 || given.size() == length, name, " has ", given.size(), " elements but X has ", length,
              " features");
    const Tensor values = Converted(given, DTypeOf<T>());
    if (values.size() == 1) return std::vector<T>(size > 0 ? length : 0, *values.data<T>());
    return {values.data<T>(), values.data<T>() + length};
  }

  // Calls `visit` with the position at which each row begins.
  void ForEach(int threads, FunctionRef<void(int64_t first)> visit) const {
    ParallelForRanges(threads, size / length, CeilDiv(kElementsPerTask, length), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) visit(row * length);
    });
  }

  int64_t length;
  int64_t size;
};

// Y = (X - offset) * scale, as float32.
class Scaler final : public Operator {
 public:
  explicit Scaler(const Args& args) : offset_(ListArgument(args, {"offset"})), scale_(ListArgument(args, {"scale"})) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, Samples::kTypes);
    ctx.SetOutput(0, DType::kFloat32, x.shape);
    return x.dtype == DType::kFloat64 ? PrepareAs<double>(ctx) : PrepareAs<float>(ctx);
  }

 private:
  template <class T>
  Kernel PrepareAs(PrepareContext& ctx) const {
    const Rows rows(ctx.Input(0));
    return [rows, input = ConvertedInput<T>(ctx, 0), offset = rows.PerFeature<float>("offset", offset_),
            scale = rows.PerFeature<float>("scale", scale_)](const RunContext& run) {
      const T* x = input.Load(run);
      auto* y = run.Out<float>(0);
      rows.ForEach(run.threads, [&](int64_t first) {
        for (int64_t i = 0; i < rows.length; ++i) y[first + i] = (x[first + i] - offset[i]) * scale[i];
      });
    };
  }

  Tensor offset_;
  Tensor scale_;
};

// Replaces one value, which may be NaN, with each feature's own.
class Imputer final : public Operator {
 public:
  explicit Imputer(const Args& args)
      : imputed_(ListArgument(args, {"imputed_value_floats", "imputed_value_int64s"})),
        replaced_float_(args.Float("replaced_value_float", 0)),
        replaced_integer_(args.Int("replaced_value_int64", 0)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, imputed_.dtype() == DType::kInt64 ? IndexTypes::kSet : FloatTypes::kSet);
    ctx.SetOutput(0, x.dtype, x.shape);
    return IndexTypes::With<float, double>::Dispatch(x.dtype, [&]<class T>() { return PrepareAs<T>(Rows(x)); });
  }

 private:
  template <class T>
  bool IsMissing(T value) const {
    if constexpr (std::integral<T>) {
      return value == replaced_integer_;
    } else {
      return value == replaced_float_ || (std::isnan(value) && std::isnan(replaced_float_));
    }
  }

  template <class T>
  Kernel PrepareAs(const Rows& rows) const {
    return [this, rows, imputed = rows.PerFeature<T>("the imputed value", imputed_)](const RunContext& run) {
      rows.ForEach(run.threads, [&](int64_t first) {
        const T* x = run.In<T>(0) + first;
        for (int64_t i = 0; i < rows.length; ++i) run.Out<T>(0)[first + i] = IsMissing(x[i]) ? imputed[i] : x[i];
      });
    };
  }

  Tensor imputed_;
  float replaced_float_;
  int64_t replaced_integer_;
};

// Divides each sample by its norm, unless that is zero.
class Normalizer final : public Operator {
 public:
  explicit Normalizer(const Args& args) : norm_(static_cast<Norm>(args.Choice("norm", {"MAX", "L1", "L2"}))) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, Samples::kTypes);
    Samples::Of(x.shape);
    ctx.SetOutput(0, DType::kFloat32, x.shape);
    return [this, rows = Rows(x), input = ConvertedInput<float>(ctx, 0)](const RunContext& run) {
      const float* all = input.Load(run);
      rows.ForEach(run.threads, [&](int64_t first) {
        const std::span row(all + first, rows.length);
        const double norm = NormOf(row);
        std::ranges::transform(row, run.Out<float>(0) + first, [=](float v) { return norm != 0 ? v / norm : v; });
      });
    };
  }

 private:
  enum class Norm : uint8_t { kMax, kL1, kL2 };

  double NormOf(std::span<const float> row) const {
    if (norm_ == Norm::kMax) return std::ranges::max(row);
    double sum = 0;
    for (const double value : row) sum += norm_ == Norm::kL1 ? std::fabs(value) : value * value;
    return norm_ == Norm::kL1 ? sum : std::sqrt(sum);
  }

  Norm norm_;
};

// Joins the inputs' features as float32, each input cut or padded with zeros to its given number.
class FeatureVectorizer final : public Operator {
 public:
  explicit FeatureVectorizer(const Args& args) : widths_(args.Ints("inputdimensions")) {
    for (const int64_t width : widths_) {
      C2L_CHECK(width >= 0, "inputdimensions holds ", width, ", which is negative");
      total_ = CheckedAdd(total_, width);
    }
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    C2L_CHECK(std::ssize(widths_) == ctx.num_inputs(), "inputdimensions has ", widths_.size(), " elements for ",
              ctx.num_inputs(), " inputs");
    const int64_t count = SamplesOf(ctx.Input(0).shape).count;
    std::vector<Part> parts;
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      const Samples samples = SamplesOf(ctx.Input(i, Samples::kTypes).shape);
      C2L_CHECK(samples.count == count, "input ", i, " has ", samples.count, " samples but input 0 has ", count);
      parts.push_back({{ctx, i}, samples.features, widths_[i]});
    }
    ctx.SetOutput(0, DType::kFloat32, {count, total_});
    return [this, count, parts = std::move(parts)](const RunContext& run) {
      auto* y = run.Out<float>(0);
      for (const Part& part : parts) {
        const float* const x = part.input.Load(run);
        const int64_t taken = std::min(part.features, part.width);
        ParallelForRanges(run.threads, count, GrainFor(kElementsPerTask, part.width), [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i)
            std::fill_n(std::copy_n(x + i * part.features, taken, y + i * total_), part.width - taken, 0);
        });
        y += part.width;
      }
    };
  }

  static void Axes(AxisContext& ctx) {
    for (int i = 0; i < ctx.num_inputs(); ++i)
      ctx.KeepIf(i, [&](int axis) { return axis == 0 && ctx.Input(i).rank() > 1; });
  }

  void Sizes(SizeContext& ctx) const {
    const Fact& x = ctx.Input(0);
    ctx.SetShape(0, Dims{x.rank >= 2 ? x.dim(0) : Dim(), total_});
  }

 private:
  struct Part {
    ConvertedInput<float> input;
    int64_t features;
    int64_t width;
  };

  // All the axes after the first hold features, as those of a OneHotEncoder's result do.
  static Samples SamplesOf(ShapeView shape) {
    return shape.size() < 2 ? Samples{1, NumElements(shape)} : Samples{shape[0], NumElements(shape.subspan(1))};
  }

  std::vector<int64_t> widths_;
  int64_t total_ = 0;
};

}  // namespace

void RegisterFeatures(Registry& registry) {
  registry.Add<FeatureVectorizer>("FeatureVectorizer")
      .Inputs({"X..."})
      .Axes(FeatureVectorizer::Axes)
      .Types(Gives(DType::kFloat32))
      .Sizes(SizeRuleOf<FeatureVectorizer>);
  registry.Add<Imputer>("Imputer").Axes(ByRows).Types(LikeInput(0)).Sizes(ShapedLike(0));
  registry.Add<Normalizer>("Normalizer").Axes(ByRows).Types(Gives(DType::kFloat32)).Sizes(ShapedLike(0));
  registry.Add<Scaler>("Scaler").Axes(ByRows).Types(Gives(DType::kFloat32)).Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
