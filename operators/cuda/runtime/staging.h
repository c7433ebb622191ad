#pragma once

#include <cstddef>
#include <vector>

#include "operators/cuda/runtime/status.h"

namespace caffe2_lite::cuda {

// Copies between ordinary host memory and a GPU, through pinned memory and in the order of one stream. The GPU must be
// current.
class Staging {
 public:
  explicit Staging(cudaStream_t stream) : stream_(stream) {}

  void Upload(const void* from, void* to, size_t bytes);
  // `to` is written by the next Finish.
  void Download(const void* from, void* to, size_t bytes);

  // Waits for the stream.
  void Finish();
  // Drops the downloads. The stream must be waited for before the next copy.
  void Forget();

 private:
  struct Arrival {
    const std::byte* from;
    std::byte* to;
    size_t bytes;
  };

  // Pinned memory that no queued copy uses.
  std::byte* Take(size_t bytes);

  cudaStream_t stream_;
  Owned<void*, cudaFreeHost> pinned_;
  size_t used_ = 0;
  std::vector<Arrival> arrivals_;
};

}  // namespace caffe2_lite::cuda
