#include <algorithm>
#include <cmath>
#include <utility>

#include "caffe2_lite/operator/registry.h"
#include "operators/common/broadcast.h"
#include "operators/common/converter.h"
#include "operators/common/operands.h"
#include "operators/tensor/interpolate.h"
#include "operators/tensor/remap.h"

namespace caffe2_lite {
namespace {

constexpr int kRoi = 1;
constexpr int kScales = 2;
constexpr int kSizes = 3;

// Opset 11 could leave these inputs out only by making them empty.
bool IsGiven(const PrepareContext& ctx, int input) { return ctx.HasInput(input) && ctx.Input(input).size() > 0; }

void CheckLength(const PrepareContext& ctx, int input, size_t length) {
  const Shape needed = {static_cast<int64_t>(length)};
  const Shape& shape = ctx.Input(input).shape;
  C2L_CHECK(shape == needed, ctx.InputName(input), " has shape ", shape, " but must have shape ", needed);
}

// Passes that each read what the one before wrote, from input 0 to output 0.
class PassChain {
 public:
  explicit PassChain(TensorInfo input) : result_(std::move(input)) {}

  const TensorInfo& result() const { return result_; }

  void Add(ResizePass pass, TensorInfo result) {
    if (!passes_.empty()) {
      size_t& bytes = buffer_bytes_[(passes_.size() - 1) % 2];
      bytes = std::max(bytes, ByteSize(result_.dtype, result_.shape));
    }
    passes_.push_back(std::move(pass));
    result_ = std::move(result);
  }

  void ConvertTo(DType dtype) {
    if (dtype == result_.dtype) return;
    const auto pass = [convert = Converter(result_.dtype, dtype), size = result_.size()](
                          const void* from, void* to, int threads) { convert(from, to, size, threads); };
    Add(pass, {dtype, result_.shape});
  }

  void Round() {
    using Nearest = decltype([](auto x) { return std::rint(x); });
    const RowFn row = FloatTypes::Dispatch(result_.dtype, []<class T>() -> RowFn { return MapRow<Nearest, T, T>; });
    const Broadcast round({result_}, result_, row);
    Add([round](const void* from, void* to, int threads) { round({from}, to, threads); }, result_);
  }

  Kernel Finish(PrepareContext& ctx) && {
    const auto reserve = [&](int i) { return ctx.ReserveScratch<std::byte>(static_cast<int64_t>(buffer_bytes_[i])); };
    return [passes = std::move(passes_), buffers = std::array{reserve(0), reserve(1)}](const RunContext& run) {
      const void* from = run.In(0);
      for (size_t i = 0; i < passes.size(); ++i) {
        void* const to = i + 1 == passes.size() ? run.Out(0) : run.Scratch<void>(buffers[i % 2]);
        passes[i](from, to, run.threads);
        from = to;
      }
    };
  }

 private:
  TensorInfo result_;
  std::vector<ResizePass> passes_;
  std::array<size_t, 2> buffer_bytes_ = {};  // Intermediate results alternate between two buffers.
};

class Resize final : public Operator {
 public:
  explicit Resize(const Args& args)
      : mode_(static_cast<Mode>(args.Choice("mode", {"nearest", "linear", "cubic"}))),
        rounding_(static_cast<Rounding>(
            args.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
        aspect_(static_cast<Aspect>(args.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}))),
        coordinates_(ReadCoordinateMode(args)),
        filter_{.cubic = mode_ == Mode::kCubic,
                .cubic_a = args.Float("cubic_coeff_a", -0.75F),
                .antialias = args.Bool("antialias", false),
                .exclude_outside = args.Bool("exclude_outside", false)},
        extrapolation_(args.Float("extrapolation_value", 0)),
        axes_(args.Ints("axes")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = mode_ == Mode::kNearest ? ctx.Input(0) : ctx.Input(0, NumericTypes::kSet | kHalfTypes);
    const std::vector<ResizeAxis> geometry = ReadGeometry(ctx);
    if (std::ranges::all_of(geometry, &ResizeAxis::IsIdentity)) return ctx.AliasInput(x.shape);
    Shape shape;
    for (const ResizeAxis& axis : geometry) shape.push_back(axis.output_length);
    ctx.SetOutput(0, x.dtype, shape);
    if (ctx.Output(0).size() == 0) return {};

    PassChain chain(x);
    if (mode_ != Mode::kNearest) AddInterpolation(geometry, chain);
    if (mode_ == Mode::kNearest || crops()) AddRemap(geometry, shape, chain);
    return std::move(chain).Finish(ctx);
  }

 private:
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  enum class Rounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil };
  enum class Aspect : uint8_t { kStretch, kNotLarger, kNotSmaller };

  bool crops() const { return coordinates_ == CoordinateMode::kCropAndResize; }

  // One entry for each axis of X.
  std::vector<ResizeAxis> ReadGeometry(const PrepareContext& ctx) const {
    const TensorInfo& x = ctx.Input(0);
    const std::vector<int> axes = NormalizeAxesOrAll(axes_, x.rank());
    C2L_CHECK(IsGiven(ctx, kScales) != IsGiven(ctx, kSizes), "exactly one of scales and sizes must be given");
    std::vector<ResizeAxis> listed = IsGiven(ctx, kScales) ? ReadScales(ctx, axes) : ReadSizes(ctx, axes);
    if (crops()) ReadCrop(ctx, listed);

    std::vector<ResizeAxis> geometry;
    for (const int64_t length : x.shape) geometry.push_back(ResizeAxis::ToLength(length, length));
    for (size_t i = 0; i < axes.size(); ++i) geometry[axes[i]] = listed[i];
    return geometry;
  }

  static std::vector<ResizeAxis> ReadScales(const PrepareContext& ctx, const std::vector<int>& axes) {
    ctx.Input(kScales, {DType::kFloat32});
    CheckLength(ctx, kScales, axes.size());
    std::vector<ResizeAxis> listed;
    for (const float scale : ctx.Value(kScales).values<float>()) {
      listed.push_back(ResizeAxis::ByScale(ctx.Input(0).shape[axes[listed.size()]], scale));
    }
    return listed;
  }

  std::vector<ResizeAxis> ReadSizes(const PrepareContext& ctx, const std::vector<int>& axes) const {
    CheckLength(ctx, kSizes, axes.size());
    std::vector<ResizeAxis> listed;
    for (const int64_t size : ctx.Ints(kSizes)) {
      listed.push_back(ResizeAxis::ToLength(ctx.Input(0).shape[axes[listed.size()]], size));
    }
    if (aspect_ == Aspect::kStretch) return listed;
    const auto [smallest, largest] = std::ranges::minmax(listed, {}, &ResizeAxis::scale);
    for (ResizeAxis& axis : listed) {
      axis = ResizeAxis::ScaledLike(axis.input_length, aspect_ == Aspect::kNotLarger ? smallest : largest);
    }
    return listed;
  }

  static void ReadCrop(const PrepareContext& ctx, std::vector<ResizeAxis>& listed) {
    const DType dtype = ctx.Input(kRoi, FloatTypes::kSet | kHalfTypes).dtype;
    std::vector<double> roi(2 * listed.size());
    CheckLength(ctx, kRoi, roi.size());
    Converter(dtype, DType::kFloat64)(ctx.Value(kRoi).raw_data(), roi.data(), std::ssize(roi), /*threads=*/1);
    for (size_t i = 0; i < listed.size(); ++i) {
      listed[i].crop_start = roi[i];
      listed[i].crop_end = roi[i + listed.size()];
    }
  }

  void AddInterpolation(const std::vector<ResizeAxis>& geometry, PassChain& chain) const {
    const DType dtype = chain.result().dtype;
    chain.ConvertTo(dtype == DType::kFloat32 || DTypeSize(dtype) <= 2 ? DType::kFloat32 : DType::kFloat64);
    const auto add_axis = [&](int axis) {
      TensorInfo result = chain.result();
      const AxisSplit input = SplitAtAxis(result.shape, axis);
      result.shape[axis] = geometry[axis].output_length;
      chain.Add(PrepareInterpolation(result.dtype, input, geometry[axis], coordinates_, filter_), result);
    };
    // A pass along the last axis cannot be vectorised, so it comes when the tensor is smallest: axes shrink from the
    // first to the last, and then grow from the last to the first.
    const int rank = chain.result().rank();
    for (int axis = 0; axis < rank; ++axis) {
      if (geometry[axis].scale() < 1) add_axis(axis);
    }
    for (int axis = rank - 1; axis >= 0; --axis) {
      if (geometry[axis].scale() >= 1 && !geometry[axis].IsIdentity()) add_axis(axis);
    }
    if (IntegerTypes::kSet.Contains(dtype)) chain.Round();
    chain.ConvertTo(dtype);
  }

  // Picks the nearest neighbours, unless interpolation has filled the output, and extrapolates outside the input.
  void AddRemap(const std::vector<ResizeAxis>& geometry, const Shape& shape, PassChain& chain) const {
    std::vector<bool> mapped;
    mapped.reserve(geometry.size());
    for (const ResizeAxis& axis : geometry) mapped.push_back(!axis.IsIdentity());
    const auto source = [&](int axis, int64_t position) {
      const std::optional<double> coordinate = geometry[axis].Source(coordinates_, position);
      if (!coordinate) return Remap::kOutside;
      if (mode_ != Mode::kNearest) return position;
      return std::clamp<int64_t>(static_cast<int64_t>(Nearest(*coordinate)), 0, geometry[axis].input_length - 1);
    };
    const DType dtype = chain.result().dtype;
    Tensor fill(dtype, {});
    if (crops() && extrapolation_ != 0)
      Converter(DType::kFloat32, dtype)(&extrapolation_, fill.mutable_raw_data(), 1, /*threads=*/1);
    chain.Add([remap = Remap(chain.result(), shape, mapped, source), fill](
                  const void* from, void* to, int threads) { remap(from, fill.raw_data(), to, threads); },
              {dtype, shape});
  }

  double Nearest(double x) const {
    switch (rounding_) {
      case Rounding::kHalfDown: return std::ceil(x - 0.5);
      case Rounding::kHalfUp: return std::floor(x + 0.5);
      case Rounding::kFloor: return std::floor(x);
      case Rounding::kCeil: return std::ceil(x);
    }
    __builtin_unreachable();
  }

  Mode mode_;
  Rounding rounding_;
  Aspect aspect_;
  CoordinateMode coordinates_;
  ResizeFilter filter_;
  float extrapolation_;
  std::vector<int64_t> axes_;
};

}  // namespace

void RegisterResize(Registry& registry) {
  registry.Add<Resize>("Resize").Inputs({"X", "roi?", "scales?", "sizes?"}).ReadsValues({kRoi, kScales, kSizes});
}

}  // namespace caffe2_lite
