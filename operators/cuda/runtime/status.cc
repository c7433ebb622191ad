#include "operators/cuda/runtime/status.h"

#include <cuda.h>

namespace caffe2_lite::cuda {
namespace {

// Through the runtime, so that the library loads where there is no driver. Null if that fails.
decltype(&cuDevicePrimaryCtxGetState) FindContextQuery() {
  constexpr const char* kName = "cuDevicePrimaryCtxGetState";
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  WarnOfStatus(cudaGetDriverEntryPointByVersion(kName, &function, 12000, cudaEnableDefault, nullptr));
#else
  WarnOfStatus(cudaGetDriverEntryPoint(kName, &function, cudaEnableDefault, nullptr));
#endif
  return reinterpret_cast<decltype(&cuDevicePrimaryCtxGetState)>(function);
}

// True when in doubt.
bool IsInUse(int gpu) {
  static const auto query = FindContextQuery();
  unsigned flags = 0;
  int is_active = 0;
  return query == nullptr || query(gpu, &flags, &is_active) != CUDA_SUCCESS || is_active != 0;
}

}  // namespace

std::string Complaint(cudaError_t status) {
  if (status == cudaSuccess) return {};
  static_cast<void>(cudaGetLastError());
  return StrCat(cudaGetErrorString(status), " (", cudaGetErrorName(status), ")");
}

std::string Complaint(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return {};
  static_cast<void>(cudaGetLastError());
  return StrCat(cublasGetStatusString(status), " (", cublasGetStatusName(status), ")");
}

std::string Complaint(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return {};
  static_cast<void>(cudaGetLastError());
  return cudnnGetErrorString(status);
}

CurrentGpu::CurrentGpu(int number) : number_(number) {
  C2L_CUDA(cudaGetDevice(&previous_));
  C2L_CUDA(cudaSetDevice(number));  // Even if it is the same: a new thread has no context yet.
}

CurrentGpu::~CurrentGpu() {
  if (previous_ != number_ && IsInUse(previous_)) WarnOfStatus(cudaSetDevice(previous_));
}

}  // namespace caffe2_lite::cuda
