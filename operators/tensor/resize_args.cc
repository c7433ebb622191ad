#include "operators/tensor/resize_args.h"

#include <algorithm>
#include <cmath>

#include "caffe2_lite/graph/size_rule.h"
#include "operators/common/converter.h"
#include "operators/common/operands.h"
#include "operators/tensor/remap.h"

namespace caffe2_lite {
namespace {

using enum ResizeArgs::Input;

// Opset 11 could leave these inputs out only by making them empty.
bool IsGiven(const PrepareContext& ctx, int input) { return ctx.HasInput(input) && ctx.Input(input).size() > 0; }

void CheckLength(const PrepareContext& ctx, int input, size_t length) {
  const Shape needed = {static_cast<int64_t>(length)};
  const Shape& shape = ctx.Input(input).shape;
  C2L_CHECK(shape == needed, ctx.InputName(input), " has shape ", shape, " but must have shape ", needed);
}

std::vector<ResizeAxis> ReadScales(const PrepareContext& ctx, const std::vector<int>& axes) {
  ctx.Input(kScales, {DType::kFloat32});
  CheckLength(ctx, kScales, axes.size());
  std::vector<ResizeAxis> listed;
  for (const float scale : ctx.Value(kScales).values<float>()) {
    listed.push_back(ResizeAxis::ByScale(ctx.Input(0).shape[axes[listed.size()]], scale));
  }
  return listed;
}

void ReadCrop(const PrepareContext& ctx, std::vector<ResizeAxis>& listed) {
  const DType dtype = ctx.Input(kRoi, FloatTypes::kSet | kHalfTypes).dtype;
  std::vector<double> roi(2 * listed.size());
  CheckLength(ctx, kRoi, roi.size());
  Converter(dtype, DType::kFloat64)(ctx.Value(kRoi).raw_data(), roi.data(), std::ssize(roi), /*threads=*/1);
  for (size_t i = 0; i < listed.size(); ++i) {
    listed[i].crop_start = roi[i];
    listed[i].crop_end = roi[i + listed.size()];
  }
}

}  // namespace

ResizeArgs::ResizeArgs(const Args& args)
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

void ResizeArgs::Sizes(SizeContext& ctx) const {
  std::optional<Dims> shape = ctx.ShapeOf(0);
  if (!shape) return;
  const std::vector<int> axes = NormalizeAxesOrAll(axes_, *ctx.Input(0).rank);
  const Dims sizes = aspect_ == Aspect::kStretch ? ctx.Elements(kSizes).value_or(Dims()) : Dims();
  const Tensor* const scales = ctx.HasInput(kScales) && !crops() ? ctx.node().input(kScales).tensor() : nullptr;
  const bool has_scales = scales != nullptr && scales->dtype() == DType::kFloat32 && scales->size() == std::ssize(axes);
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& length = (*shape)[axes[i]];
    if (!has_scales) {
      length = sizes.size() == axes.size() ? sizes[i] : Dim();
    } else if (const float scale = scales->data<float>()[i]; scale != 1) {
      length = length.size() ? ResizeAxis::ByScale(*length.size(), scale).output_length : Dim();
    }
  }
  ctx.SetShape(0, std::move(shape));
}

std::vector<ResizeAxis> ResizeArgs::ReadGeometry(const PrepareContext& ctx) const {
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

std::vector<ResizeAxis> ResizeArgs::ReadSizes(const PrepareContext& ctx, const std::vector<int>& axes) const {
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

// A pass along the last axis cannot be vectorised, so it comes when the tensor is smallest: axes shrink from the first
// to the last, and then grow from the last to the first.
std::vector<int> ResizeArgs::OrderOfPasses(const std::vector<ResizeAxis>& geometry) {
  const auto rank = static_cast<int>(geometry.size());
  std::vector<int> order;
  for (int axis = 0; axis < rank; ++axis) {
    if (geometry[axis].scale() < 1) order.push_back(axis);
  }
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (geometry[axis].scale() >= 1 && !geometry[axis].IsIdentity()) order.push_back(axis);
  }
  return order;
}

int64_t ResizeArgs::Source(const ResizeAxis& axis, int64_t position) const {
  const std::optional<double> coordinate = axis.Source(coordinates_, position);
  if (!coordinate) return Remap::kOutside;
  if (interpolates()) return position;
  return std::clamp<int64_t>(static_cast<int64_t>(Nearest(*coordinate)), 0, axis.input_length - 1);
}

Tensor ResizeArgs::Fill(DType dtype) const {
  Tensor fill(dtype, {});
  if (crops() && extrapolation_ != 0) {
    Converter(DType::kFloat32, dtype)(&extrapolation_, fill.mutable_raw_data(), 1, /*threads=*/1);
  }
  return fill;
}

double ResizeArgs::Nearest(double x) const {
  switch (rounding_) {
    case Rounding::kHalfDown: return std::ceil(x - 0.5);
    case Rounding::kHalfUp: return std::floor(x + 0.5);
    case Rounding::kFloor: return std::floor(x);
    case Rounding::kCeil: return std::ceil(x);
  }
  __builtin_unreachable();
}

}  // namespace caffe2_lite
