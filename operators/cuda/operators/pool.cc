// A pool runs on cuDNN if that has its windows, and otherwise on a kernel of ours. A global pool is a reduction.
#include "operators/nn/pool.h"

#include <algorithm>
#include <memory>

#include "operators/cuda/kernels/windows.h"
#include "operators/cuda/operators/reduce.h"
#include "operators/cuda/runtime/dnn.h"

namespace caffe2_lite::cuda {
namespace {

Kernel PreparePool(const Request& request, const PoolType& type) {
  const PrepareContext& ctx = request.ctx;
  const TensorInfo& x = ctx.Input(0);
  if (type.is_global) {
    std::vector<bool> spatial(x.shape.size(), true);
    spatial[0] = spatial[1] = false;
    return PrepareReduction(ctx, spatial, type.is_max ? Reduction::kMax : Reduction::kMean);
  }
  Require(!ctx.HasOutput(1), "the indices are wanted");
  Require(x.size() > 0, "an input is empty");
  const auto& args = request.args<PoolArgs>();
  const Image image = Image::Of(x.shape, Layout::kChannelsFirst);
  const Window window = args.Slide(image.spatial);
  Require(window.axes.size() <= kMaxSpatialAxes, "more than ", kMaxSpatialAxes, " spatial axes");
  if (kFloats.Contains(x.dtype) && DnnPool::Suits(image, window, args.counts_padding())) {
    const auto pool = std::make_shared<const DnnPool>(image, window, type.is_max, args.counts_padding(), x.dtype);
    return [pool](const RunContext& run) { pool->Run(run, run.In(0), run.Out(0)); };
  }
  PoolWindows kernel = {CountOf(ctx.Output(0).size()), RequireType(x.dtype, kFloats | kIntegers), type.is_max,
                        args.counts_padding()};
  std::ranges::transform(window.axes, std::end(kernel.axes) - window.axes.size(), [](const WindowAxis& a) {
    return PoolWindows::Axis{a.input, a.output, a.kernel, a.stride, a.dilation, a.pad_begin, a.pad_end};
  });
  return OneLaunch<1>(kernel);
}

}  // namespace

void AddPool(KernelTable& table) {
  for (const PoolType& type : kPoolTypes) {
    table.emplace(type.name, [type](const Request& request) { return PreparePool(request, type); });
  }
}

}  // namespace caffe2_lite::cuda
