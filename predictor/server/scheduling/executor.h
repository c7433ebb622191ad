#pragma once

#include "predictor/server/http/memory_pool.h"
#include "predictor/server/scheduling/call_memory.h"
#include "predictor/server/scheduling/job.h"

namespace caffe2_lite::server {

// Runs batches, and answers their jobs. Thread-safe.
class Executor {
 public:
  // Responses count against `pool`.
  Executor(MemoryPool& pool, CallMemory& memory) : pool_(pool), memory_(memory) {}

  // As one call if that is proved to give each job its own results. If not, or if that call fails, each job runs alone,
  // so none fails for another's fault.
  void Run(const Batch& batch);

 private:
  // Returns false, and has answered nobody, if the jobs must run alone.
  bool RunJoined(const Batch& batch);
  void RunAlone(Job& job);

  MemoryPool& pool_;
  CallMemory& memory_;
};

}  // namespace caffe2_lite::server
