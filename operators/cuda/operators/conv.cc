// Conv and ConvTranspose, on cuDNN. Padding that cuDNN cannot describe is a copy before or after it.
#include <algorithm>
#include <memory>
#include <optional>

#include "operators/cuda/operators/elementwise.h"
#include "operators/cuda/operators/resample.h"
#include "operators/cuda/runtime/gpu.h"

namespace caffe2_lite::cuda {
namespace {

// The side that the window slides over, with its padding written out and with nothing that no window reads. That is X
// for a convolution, and Y for its transpose.
class PaddedSide {
 public:
  // Changes `shape` to the convolution that has the padded side in the place of the given one.
  PaddedSide(const Request& request, DType dtype, bool transposed, ConvShape& shape) {
    Image& side = transposed ? shape.output : shape.input;
    const TensorInfo given = {dtype, side.ToShape(Layout::kChannelsFirst)};
    const Shape pads = shape.window.Dims(&WindowAxis::pad_begin);
    for (WindowAxis& axis : shape.window.axes) {
      axis.pad_begin = axis.pad_end = 0;
      axis.input = axis.Position(axis.output - 1, axis.kernel - 1) + 1;
    }
    side.spatial = shape.window.Dims(&WindowAxis::input);
    const TensorInfo padded = {dtype, side.ToShape(Layout::kChannelsFirst)};
    memory_ = request.ctx.ReserveScratch<std::byte>(CountOf(padded.size()) * static_cast<int64_t>(DTypeSize(dtype)));

    const TensorInfo& from = transposed ? padded : given;
    std::vector<bool> mapped(given.shape.size(), true);
    mapped[0] = mapped[1] = false;
    copy_.emplace(request, from, (transposed ? given : padded).shape, mapped, [&](int axis, int64_t position) {
      const int64_t source = transposed ? position + pads[axis - 2] : position - pads[axis - 2];
      return source >= 0 && source < from.shape[axis] ? source : Remap::kOutside;
    });
  }

  void* memory(const RunContext& run) const { return run.Scratch<void>(memory_); }
  void Copy(const RunContext& run, const void* from, void* to) const { (*copy_)(run, from, nullptr, to); }

 private:
  size_t memory_;
  std::optional<Remapper> copy_;
};

DnnConv::Algorithm ChooseAlgorithm(const Request& request, const DnnConv& conv) {
  if (request.gpu == nullptr) return {};
  const std::optional<DnnConv::Algorithm> algorithm = request.gpu->conv_algorithms().For(conv);
  if (!algorithm) Warn(StrCat(request.node.origin.location, " runs on the CPU, since cuDNN has no algorithm for it"));
  Require(algorithm.has_value(), "cuDNN has no algorithm for it");
  return *algorithm;
}

Kernel PrepareConv(const Request& request) {
  const bool transposed = request.args<ConvArgs>().is_transposed();
  PrepareContext& ctx = request.ctx;
  const DType dtype = RequireSameFloats(ctx);
  ConvShape shape = request.args<ConvArgs>().Resolve(ctx, Layout::kChannelsFirst);
  Require(shape.window.axes.size() <= kMaxSpatialAxes, "more than ", kMaxSpatialAxes, " spatial axes");
  std::optional<PaddedSide> padded;
  if (!std::ranges::all_of(shape.window.axes, FitsSymmetricPadding)) padded.emplace(request, dtype, transposed, shape);

  const auto conv = std::make_shared<const DnnConv>(shape, transposed, dtype, AllowsTf32(ctx));
  const DnnConv::Algorithm algorithm = ChooseAlgorithm(request, *conv);
  const size_t workspace = ctx.ReserveScratch<std::byte>(
      static_cast<int64_t>(algorithm.workspace_bytes + DnnConv::Algorithm::kWorkspaceSlack));
  return [=, add_bias = BiasAdder(ctx.Output(0), 1)](const RunContext& run) {
    const bool pads_x = padded && !transposed;
    const bool pads_y = padded && transposed;
    if (pads_x) padded->Copy(run, run.In(0), padded->memory(run));
    conv->Run(run, algorithm, pads_x ? padded->memory(run) : run.In(0), run.In(1), run.Scratch<void>(workspace),
              pads_y ? padded->memory(run) : run.Out(0));
    if (pads_y) padded->Copy(run, padded->memory(run), run.Out(0));
    add_bias(run, run.In(2), run.Out(0));
  };
}

}  // namespace

void AddConv(KernelTable& table) {
  table["Conv"] = PrepareConv;
  table["ConvTranspose"] = PrepareConv;
}

}  // namespace caffe2_lite::cuda
