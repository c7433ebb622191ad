// The one thread pool of the process.
#pragma once

#include <cstdint>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/base/machine.h"

namespace caffe2_lite {

// Calls `body(task, worker)` once for each task in [0, count) on up to `threads` threads, the caller's among them.
// `worker` is below `threads` and belongs to one thread for the whole call, so it can index scratch memory.
//
// Any number of threads may call this at once, and a body may call it again: a caller takes the pool threads that are
// idle and never waits for one that is not. The first exception from a body is rethrown. Threads start on first need.
// The caller's Budget is in force for every task, and may interrupt the loop between them.
void ParallelFor(int threads, int64_t count, FunctionRef<void(int64_t task, int worker)> body);

// Calls `body(begin, end)` on ranges that cover [0, count). Each begins at a multiple of `grain`, which should be
// enough work to pay for handing it to another thread.
void ParallelForRanges(int threads, int64_t count, int64_t grain, FunctionRef<void(int64_t begin, int64_t end)> body);

// While one lives, its thread counts as keeping a CPU busy, so the loops of other threads take one helper fewer.
class CpuClaim {
 public:
  CpuClaim();
  CpuClaim(const CpuClaim&) = delete;
  CpuClaim& operator=(const CpuClaim&) = delete;
  ~CpuClaim();
};

}  // namespace caffe2_lite
