#include "operators/nn/normalization.h"

#include "operators/cuda/operators/reduce.h"

namespace caffe2_lite::cuda {
namespace {

// X is `count` contiguous lines. The caller says where the scale and the bias of each element are.
Normalize NormalizeLines(const Request& request, int64_t count, float epsilon) {
  PrepareContext& ctx = request.ctx;
  Normalize kernel = {};
  kernel.dtype = RequireFloats(ctx);
  kernel.lines = LinesOf({count, ctx.Input(0).size() / count}, {false, true});
  kernel.scale_type = RequireType(ctx.Input(1).dtype, kFloats);
  kernel.bias_type = ctx.HasInput(2) ? RequireType(ctx.Input(2).dtype, kFloats) : kernel.dtype;
  kernel.centres = true;
  kernel.epsilon = epsilon;
  ctx.AllowInPlace(0);
  return kernel;
}

Kernel PrepareLayerNorm(const Request& request) {
  const auto& args = request.args<LayerNormArgs>();
  const PrepareContext& ctx = request.ctx;
  const TensorInfo& x = ctx.Input(0);
  Normalize kernel = NormalizeLines(request, SplitAtAxis(x.shape, args.axis).outer, args.epsilon);
  kernel.centres = args.centres;
  kernel.scale_at = Broadcasting(ctx.Input(1).shape, x.shape);
  if (ctx.HasInput(2)) kernel.bias_at = Broadcasting(ctx.Input(2).shape, x.shape);
  for (const int i : {1, 2}) {
    if (ctx.HasOutput(i)) kernel.stash_type = RequireType(ctx.Output(i).dtype, kFloats);
  }
  return [kernel](const RunContext& run) {
    if (!kernel.centres) return Launch(run, kernel, {run.In(0), run.In(1), nullptr, run.Out(0)});
    Launch(run, kernel, {run.In(0), run.In(1), run.In(2), run.Out(0), run.Out(1), run.Out(2)});
  };
}

Kernel PrepareGroupNorm(const Request& request) {
  const TensorInfo& x = request.ctx.Input(0);
  const auto& args = request.args<GroupNormArgs>();
  const int64_t batch = x.shape[0];
  Normalize kernel = NormalizeLines(request, batch * args.GroupsOf(x.shape[1]), args.epsilon);
  const int64_t parameters = request.ctx.Input(1).size();
  kernel.scale_at = kernel.bias_at = IndexerOf({batch, parameters, x.size() / (batch * parameters)}, Shape{0, 1, 0});
  return OneLaunch<3>(kernel);
}

Kernel PrepareSpatialBN(const Request& request) {
  PrepareContext& ctx = request.ctx;
  const TensorInfo& x = ctx.Input(0);
  const AxisSplit split = x.rank() == 1 ? AxisSplit{1, 1, x.size()} : SplitAtAxis(x.shape, 1);
  NormalizeChannels kernel = {CountOf(x.size()), CountOf(split.length), CountOf(split.inner),
                              request.args<SpatialBnArgs>().epsilon};
  for (int i = 0; i < ctx.num_inputs(); ++i) kernel.dtypes[i] = RequireType(ctx.Input(i).dtype, kFloats);
  ctx.AllowInPlace(0);
  return OneLaunch<5>(kernel);
}

}  // namespace

void AddNormalization(KernelTable& table) {
  table["GroupNormalization"] = table["InstanceNormalization"] = PrepareGroupNorm;
  table["LayerNormalization"] = table["RMSNormalization"] = PrepareLayerNorm;
  table["SpatialBN"] = PrepareSpatialBN;
}

}  // namespace caffe2_lite::cuda
