// cuBLAS's products. Their arguments go as they are to OpenBLAS's column-major interface.
#include <cblas.h>
#include <cublas_v2.h>

#include "tests/operators/cuda/simulator/floats.h"

using caffe2_lite::simulator::Demand;
using caffe2_lite::simulator::FloatArray;
namespace simulator = caffe2_lite::simulator;

struct cublasContext {
  int gpu;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

namespace {

constexpr cublasStatus_t kFailure = CUBLAS_STATUS_INTERNAL_ERROR;

// A matrix of each product in a batch, which is [rows, cols] after `op`.
struct Matrices {
  int64_t stored_rows() const { return op == CUBLAS_OP_N ? rows : cols; }
  int64_t stored_cols() const { return op == CUBLAS_OP_N ? cols : rows; }
  CBLAS_TRANSPOSE transpose() const { return op == CUBLAS_OP_N ? CblasNoTrans : CblasTrans; }
  FloatArray At(int gpu, int index) const {
    return {gpu, type == CUDA_R_16F, address, (stored_cols() - 1) * leading + stored_rows(), index * stride};
  }

  const void* address;
  cudaDataType type;
  cublasOperation_t op;
  int rows;
  int cols;
  int leading;
  int64_t stride;
};

cublasStatus_t Multiply(cublasHandle_t handle, const Matrices& a, const Matrices& b, const Matrices& c, int count,
                        const void* alpha, const void* beta, cublasComputeType_t compute) {
  for (const Matrices* matrices : {&a, &b, &c}) {
    if (matrices->leading < matrices->stored_rows() || matrices->type != c.type) return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (compute != CUBLAS_COMPUTE_32F && (compute != CUBLAS_COMPUTE_32F_FAST_TF32 || c.type != CUDA_R_32F)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  Demand(count == 1 || c.stride >= int64_t{c.leading} * c.cols, "the results of a batch must not overlap");
  Demand(handle->workspace != nullptr, "cuBLAS needs a workspace, set after its stream, or it allocates in graphs");
  simulator::TheCounts().tf32_calls += compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? 1 : 0;
  simulator::EnqueueLaunch(handle->stream, [=, state = *handle, alpha = *static_cast<const float*>(alpha),
                                            beta = *static_cast<const float*>(beta)] {
    simulator::Backing(state.gpu, state.workspace, state.workspace_bytes);
    for (int i = 0; i < count; ++i) {
      std::vector<float> result = c.At(state.gpu, i).Read();
      cblas_sgemm(CblasColMajor, a.transpose(), b.transpose(), c.rows, c.cols, a.cols, alpha,
                  a.At(state.gpu, i).Read().data(), a.leading, b.At(state.gpu, i).Read().data(), b.leading, beta,
                  result.data(), c.leading);
      c.At(state.gpu, i).Write(result);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the vendor's names are in another style.

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  C2L_SIMULATED(kFailure);
  *handle = new cublasContext{simulator::CurrentGpu()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  C2L_SIMULATED(kFailure);
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  C2L_SIMULATED(kFailure);
  *handle = {handle->gpu, stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  C2L_SIMULATED(kFailure);
  *handle = {handle->gpu, handle->stream, workspace, bytes};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t mode) {
  C2L_SIMULATED(kFailure);
  Demand((mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_DEFAULT_MATH,
         "TF32 is asked for by call");
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                            const void* alpha, const void* a, cudaDataType a_type, int lda, const void* b,
                            cudaDataType b_type, int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  C2L_SIMULATED(kFailure);
  return Multiply(handle, {a, a_type, op_a, m, k, lda, 0}, {b, b_type, op_b, k, n, ldb, 0},
                  {c, c_type, CUBLAS_OP_N, m, n, ldc, 0}, 1, alpha, beta, compute);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                                          int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
                                          long long a_stride, const void* b, cudaDataType b_type, int ldb,
                                          long long b_stride, const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_stride, int count, cublasComputeType_t compute,
                                          cublasGemmAlgo_t /*algorithm*/) {
  C2L_SIMULATED(kFailure);
  return Multiply(handle, {a, a_type, op_a, m, k, lda, a_stride}, {b, b_type, op_b, k, n, ldb, b_stride},
                  {c, c_type, CUBLAS_OP_N, m, n, ldc, c_stride}, count, alpha, beta, compute);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
