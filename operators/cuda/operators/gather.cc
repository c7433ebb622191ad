// Gather, GatherElements and GatherND.
#include "operators/cuda/kernels/movement.h"
#include "operators/cuda/request.h"
#include "operators/tensor/args.h"

namespace caffe2_lite::cuda {
namespace {

// The output, seen as `shape`, walks the data and the indices with these strides. Each element reads one index for each
// of the `depth` axes from `first_axis` on.
Kernel PrepareGathering(const PrepareContext& ctx, const Shape& shape, const Shape& data_strides,
                        const Shape& index_strides, int64_t first_axis, int64_t depth) {
  const TensorInfo& data = ctx.Input(0);
  Require(depth <= Gather::kMaxAxes, "more than ", Gather::kMaxAxes, " coordinates");
  Require(data.size() > 0, "an input is empty");
  Gather kernel = {CountOf(ctx.Output(0).size()),
                   MovedWidth(data.dtype),
                   ctx.Input(1).dtype,
                   IndexerOf(shape, data_strides),
                   IndexerOf(shape, index_strides),
                   static_cast<int>(depth),
                   {}};
  const Shape strides = StridesOf(data.shape);
  for (int64_t i = 0; i < depth; ++i) {
    kernel.axes[i] = {static_cast<int32_t>(data.shape[first_axis + i]), static_cast<int32_t>(strides[first_axis + i])};
  }
  return OneLaunch<2>(kernel);
}

Kernel PrepareGather(const Request& request) {
  const TensorInfo& data = request.ctx.Input(0);
  const int axis = NormalizeAxis(request.args<GatherArgs>().axis, data.rank());
  const auto [outer, length, inner] = SplitAtAxis(data.shape, axis);
  return PrepareGathering(request.ctx, {outer, request.ctx.Input(1).size(), inner}, {length * inner, 0, 1}, {0, 1, 0},
                          axis, 1);
}

Kernel PrepareGatherElements(const Request& request) {
  const Shape& shape = request.ctx.Output(0).shape;
  const int axis = NormalizeAxis(request.args<GatherArgs>().axis, request.ctx.Input(0).rank());
  Shape strides = StridesOf(request.ctx.Input(0).shape);
  strides[axis] = 0;
  return PrepareGathering(request.ctx, shape, strides, StridesOf(shape), axis, 1);
}

Kernel PrepareGatherND(const Request& request) {
  const ShapeView data = request.ctx.Input(0).shape;
  const ShapeView indices = request.ctx.Input(1).shape;
  const int64_t batch_dims = request.args<GatherNdArgs>().batch_dims;
  const int64_t depth = indices.back();
  const int64_t per_batch = NumElements(indices.first(indices.size() - 1).subspan(batch_dims));
  const Shape shape = {NumElements(data.first(batch_dims)), per_batch, NumElements(data.subspan(batch_dims + depth))};
  return PrepareGathering(request.ctx, shape, {NumElements(data.subspan(batch_dims)), 0, 1},
                          {per_batch * depth, depth, 0}, batch_dims, depth);
}

}  // namespace

void AddGather(KernelTable& table) {
  table["Gather"] = PrepareGather;
  table["GatherElements"] = PrepareGatherElements;
  table["GatherND"] = PrepareGatherND;
}

}  // namespace caffe2_lite::cuda
