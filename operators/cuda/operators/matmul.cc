// FC and BatchMatMul, on cuBLAS.
#include "operators/nn/matmul.h"

#include <utility>

#include "operators/common/bytes.h"
#include "operators/common/strided_loop.h"
#include "operators/cuda/operators/elementwise.h"
#include "operators/cuda/operators/views.h"
#include "operators/cuda/runtime/blas.h"

namespace caffe2_lite::cuda {
namespace {

Kernel PrepareFC(const Request& request) {
  const FcArgs& args = request.args<FcArgs>();
  const PrepareContext& ctx = request.ctx;
  const DType dtype = RequireSameFloats(ctx);
  const FcShape shape(ctx, args.axis, args.transposed);
  Gemm gemm = {dtype, AllowsTf32(ctx), shape.m, shape.n, shape.k, false, !args.transposed};
  // In float16 the bias comes first, so that the sum is rounded once.
  if (dtype == DType::kFloat16 && ctx.HasInput(2)) {
    gemm.adds = true;
    return [gemm, spread = CopyBetween(dtype, {shape.m, shape.n}, {{0, 1}}, {{shape.n, 1}})](const RunContext& run) {
      Launch(run, spread, {run.In(2), run.Out(0)});
      gemm(run, run.In(0), run.In(1), run.Out(0), {});
    };
  }
  return [gemm, add_bias = BiasAdder({dtype, {shape.m, shape.n}}, 1)](const RunContext& run) {
    gemm(run, run.In(0), run.In(1), run.Out(0), {});
    add_bias(run, run.In(2), run.Out(0));
  };
}

// The batch axes that both operands cross evenly make one call. Any others are a loop around it.
Kernel PrepareBatchMatMul(const Request& request) {
  const PrepareContext& ctx = request.ctx;
  const DType dtype = RequireSameFloats(ctx);
  const bool trans_a = request.args<MatMulArgs>().trans_a && ctx.Input(0).rank() > 1;
  const bool trans_b = request.args<MatMulArgs>().trans_b && ctx.Input(1).rank() > 1;
  const MatMulShape shape(Upright(ctx.Input(0).shape, trans_a), Upright(ctx.Input(1).shape, trans_b));
  Gemm gemm = {dtype, AllowsTf32(ctx), shape.m, shape.n, shape.k, trans_a, trans_b};
  if (NumElements(shape.b_batch) == 1 && !trans_a) {  // A's matrices are then the rows of one.
    gemm.m *= NumElements(shape.batch);
    return [gemm](const RunContext& run) { gemm(run, run.In(0), run.In(1), run.Out(0), {}); };
  }
  const StridedLoop batch(shape.batch,
                          {BroadcastStrides(shape.a_batch, shape.batch), BroadcastStrides(shape.b_batch, shape.batch)});
  return [gemm, batch](const RunContext& run) {
    const int64_t a_size = gemm.m * gemm.k;
    const int64_t b_size = gemm.k * gemm.n;
    const int64_t width = WidthOf(gemm.dtype);
    batch.ForEachRow(0, batch.size(), [&](int64_t position, int64_t count, const StridedLoop::Offsets& offsets) {
      gemm(run, AddBytes(run.In(0), offsets[0] * a_size * width), AddBytes(run.In(1), offsets[1] * b_size * width),
           AddBytes(run.Out(0), position * gemm.m * gemm.n * width),
           {count, batch.steps()[0] * a_size, batch.steps()[1] * b_size});
    });
  };
}

}  // namespace

void AddMatMul(KernelTable& table) {
  table["BatchMatMul"] = PrepareBatchMatMul;
  table["FC"] = table["FCTransposed"] = PrepareFC;
}

}  // namespace caffe2_lite::cuda
