// Pad and Resize. The host works out where each position of an axis comes from, and the GPU gets that as a table.
#include "operators/cuda/operators/resample.h"

#include <utility>

#include "operators/cuda/kernels/windows.h"
#include "operators/tensor/padding.h"
#include "operators/tensor/resize_args.h"

namespace caffe2_lite::cuda {
namespace {

template <class To, class From>
Tensor TableOf(const std::vector<From>& values) {
  return Tensor::FromValues<To>({std::ssize(values)}, {values.begin(), values.end()});
}

Kernel PreparePad(const Request& request) {
  const Padding padding(request.ctx, Padding::ReadMode(request.node.args));
  const Remapper remap(request, request.ctx.Input(0), padding.shape(), padding.padded(),
                       [&](int axis, int64_t position) { return padding.Source(axis, position); });
  if (!padding.has_value()) request.ctx.Absorb(2);
  return [remap](const RunContext& run) { remap(run, run.In(0), run.In(2), run.Out(0)); };
}

Kernel PrepareNearest(const Request& request, const ResizeArgs& args, const std::vector<ResizeAxis>& geometry) {
  const TensorInfo& y = request.ctx.Output(0);
  std::vector<bool> mapped;
  mapped.reserve(geometry.size());
  for (const ResizeAxis& axis : geometry) mapped.push_back(!axis.IsIdentity());
  const Remapper remap(request, request.ctx.Input(0), y.shape, mapped,
                       [&](int axis, int64_t position) { return args.Source(geometry[axis], position); });
  return [remap, fill = request.Upload(args.Fill(y.dtype))](const RunContext& run) {
    remap(run, run.In(0), fill.device_data(), run.Out(0));
  };
}

// One pass for each axis, with float32 between them.
Kernel PrepareInterpolations(const Request& request, const ResizeArgs& args, const std::vector<ResizeAxis>& geometry) {
  struct Pass {
    Interpolate kernel;
    Tensor positions;
    Tensor weights;
    size_t result;
  };
  TensorInfo x = request.ctx.Input(0);
  RequireType(x.dtype, kFloats);
  Require(!args.crops(), "it both interpolates and crops");
  const std::vector<int> order = ResizeArgs::OrderOfPasses(geometry);
  std::vector<Pass> passes;
  for (const int axis : order) {
    const bool is_last = axis == order.back();
    const AxisSplit split = SplitAtAxis(x.shape, axis);
    const FilterTaps taps(geometry[axis], args.coordinates(), args.filter());
    CountOf(std::ssize(taps.positions));
    const DType input = std::exchange(x.dtype, is_last ? request.ctx.Output(0).dtype : DType::kFloat32);
    x.shape[axis] = geometry[axis].output_length;
    passes.push_back({{CountOf(x.size()), input, x.dtype, CountOf(split.length), CountOf(x.shape[axis]),
                       CountOf(split.inner), CountOf(taps.window)},
                      request.Upload(TableOf<int32_t>(taps.positions)),
                      request.Upload(TableOf<float>(taps.weights)),
                      is_last ? 0 : request.ctx.ReserveScratch<float>(x.size())});
  }
  return [passes = std::move(passes)](const RunContext& run) {
    const void* from = run.In(0);
    for (const Pass& pass : passes) {
      void* const to = &pass == &passes.back() ? run.Out(0) : run.Scratch<void>(pass.result);
      Launch(run, pass.kernel, {from, pass.positions.device_data(), pass.weights.device_data(), to});
      from = to;
    }
  };
}

Kernel PrepareResize(const Request& request) {
  const auto& args = request.args<ResizeArgs>();
  return (args.interpolates() ? PrepareInterpolations : PrepareNearest)(request, args, args.ReadGeometry(request.ctx));
}

}  // namespace

Remapper::Remapper(const Request& request, const TensorInfo& input, const Shape& output,
                   const std::vector<bool>& mapped, Remap::SourceFn source)
    : kernel_{CountOf(NumElements(output)), MovedWidth(input.dtype), input.rank(), {}} {
  Require(input.rank() <= RemapAxes::kMaxAxes, "more than ", RemapAxes::kMaxAxes, " axes");
  const Shape strides = StridesOf(input.shape);
  Shape tables;
  for (int axis = 0; axis < input.rank(); ++axis) {
    kernel_.axes[input.rank() - 1 - axis] = {CountOf(output[axis]), static_cast<int32_t>(strides[axis]),
                                             mapped[axis] ? static_cast<int32_t>(tables.size()) : -1};
    for (int64_t i = 0; mapped[axis] && i < output[axis]; ++i) tables.push_back(source(axis, i));
  }
  tables_ = request.Upload(TableOf<int32_t>(tables));
}

void Remapper::operator()(const RunContext& run, const void* from, const void* fill, void* to) const {
  Launch(run, kernel_, {from, tables_.device_data(), fill, to});
}

void AddResample(KernelTable& table) {
  table["Pad"] = PreparePad;
  table["Resize"] = PrepareResize;
}

}  // namespace caffe2_lite::cuda
