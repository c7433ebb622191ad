// Checking what CUDA, cuBLAS and cuDNN return, and owning their handles.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite::cuda {

// Empty for success. It takes the runtime's record of the error with it, which another library would otherwise find.
std::string Complaint(cudaError_t status);
std::string Complaint(cublasStatus_t status);
std::string Complaint(cudnnStatus_t status);

template <class Status>
void CheckStatus(Status status, std::string_view call) {
  C2L_CHECK(status == Status{}, ErrorCode::kInternal, call.substr(0, call.find('(')), " failed: ", Complaint(status));
}

// Where nothing can be thrown. The runtime may be gone before a static Predictor is, which is no fault.
template <class Status>
void WarnOfStatus(Status status) noexcept {
  if constexpr (std::is_same_v<Status, cudaError_t>) {
    if (status == cudaErrorCudartUnloading) return;
  }
  if (status != Status{}) Warn(StrCat("while tidying up on a GPU: ", Complaint(status)));
}

template <auto kDestroy>
struct Destroyer {
  template <class Object>
  void operator()(Object* object) const {
    WarnOfStatus(kDestroy(object));
  }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

// Makes a GPU the thread's current one for as long as it lives. The previous one is put back only if the process uses
// it, since making it current would take memory on it.
class CurrentGpu {
 public:
  explicit CurrentGpu(int number);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

 private:
  int number_;
  int previous_ = 0;
};

// Calls `release` with that GPU current, and only warns if it cannot be.
template <class Release>
void ReleaseOn(int gpu, const Release& release) noexcept {
  int ignored = 0;
  if (cudaGetDevice(&ignored) == cudaErrorCudartUnloading) return;
  try {
    const CurrentGpu current(gpu);
    release();
  } catch (const Error& error) {
    Warn(StrCat("while tidying up on a GPU: ", error.what()));
  }
}

}  // namespace caffe2_lite::cuda

// Throws Error, with the function's name, unless the call succeeds.
#define C2L_CUDA(call) ::caffe2_lite::cuda::CheckStatus(call, #call)
