#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "operators/cuda/runtime/status.h"

namespace caffe2_lite::cuda {

// The CUDA graphs of one stream. Work is launched as it is the first time, which lets the libraries load and allocate
// what they need; captured the second time; and replayed from then on. The GPU must be current.
class GraphCache {
 public:
  explicit GraphCache(cudaStream_t stream) : stream_(stream) {}

  // `launch` queues the work, and returns how many launches that took.
  void Run(std::span<const uintptr_t> key, FunctionRef<int64_t()> launch);

  void Clear() { entries_.clear(); }

 private:
  using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  struct Entry {
    std::vector<uintptr_t> key;
    int captures_left;
    Executable graph = {};
  };

  // Null if it fails. Nothing has been queued either way.
  Executable Capture(FunctionRef<int64_t()> launch) const;

  cudaStream_t stream_;
  std::list<Entry> entries_;  // The most recently used first.
};

}  // namespace caffe2_lite::cuda
