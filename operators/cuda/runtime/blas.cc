#include "operators/cuda/runtime/blas.h"

#include "operators/cuda/runtime/queue.h"

namespace caffe2_lite::cuda {

// cuBLAS is column-major, and so sees every matrix transposed. It is asked for C' = B' * A'.
void Gemm::operator()(const RunContext& run, const void* a, const void* b, void* c, const Batch& batch) const {
  const float alpha = 1;
  const float beta = adds ? 1 : 0;
  const cudaDataType type = dtype == DType::kFloat32 ? CUDA_R_32F : CUDA_R_16F;
  const cublasComputeType_t compute = tf32 && type == CUDA_R_32F ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const cublasOperation_t op_a = trans_a ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t op_b = trans_b ? CUBLAS_OP_T : CUBLAS_OP_N;
  const auto rows = static_cast<int>(m);
  const auto cols = static_cast<int>(n);
  const auto depth = static_cast<int>(k);
  const int lda = trans_a ? rows : depth;
  const int ldb = trans_b ? depth : cols;
  cublasHandle_t handle = GpuQueue::Of(run).Blas();
  if (batch.count == 1) {
    C2L_CUDA(cublasGemmEx(handle, op_b, op_a, cols, rows, depth, &alpha, b, type, ldb, a, type, lda, &beta, c, type,
                          cols, compute, CUBLAS_GEMM_DEFAULT));
  } else {
    C2L_CUDA(cublasGemmStridedBatchedEx(handle, op_b, op_a, cols, rows, depth, &alpha, b, type, ldb, batch.b_stride, a,
                                        type, lda, batch.a_stride, &beta, c, type, cols, m * n,
                                        static_cast<int>(batch.count), compute, CUBLAS_GEMM_DEFAULT));
  }
}

}  // namespace caffe2_lite::cuda
