// Keeps calls that run at once from taking more memory than there is, without refusing one that would fit alone.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/predictor.h"

namespace caffe2_lite::server {

// Each call has a share for certain. One that needs more runs again with four times as much, which it borrows from a
// reserve and may have to wait for. Thread-safe.
class CallMemory {
 public:
  CallMemory(size_t share, size_t reserve) : share_(share), reserve_(reserve), free_(reserve) {}

  // A Predictor that has a memory limit of its own keeps it.
  Results Run(const Predictor& predictor, RunOptions options, FunctionRef<Results(const RunOptions&)> call);

 private:
  class Loan;

  const size_t share_;
  const size_t reserve_;
  std::mutex mutex_;
  std::condition_variable returned_;
  size_t free_;
};

}  // namespace caffe2_lite::server
