#include "predictor/calls/caller_pool.h"

#include <exception>

namespace caffe2_lite {

CallerPool::Loan::Loan(CallerPool& pool, Runtime& runtime)
    : pool_(pool), has_device_(runtime.device != nullptr), exceptions_(std::uncaught_exceptions()) {
  if (const std::scoped_lock lock(pool.mutex_); !pool.idle_.empty()) {
    borrowed_.splice(borrowed_.begin(), pool.idle_, pool.idle_.begin());
  }
  if (borrowed_.empty()) borrowed_.emplace_back(runtime);
}

CallerPool::Loan::~Loan() {
  if (has_device_ && std::uncaught_exceptions() > exceptions_) return;
  const std::scoped_lock lock(pool_.mutex_);
  pool_.idle_.splice(pool_.idle_.begin(), borrowed_);
}

void CallerPool::Clear() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
}

}  // namespace caffe2_lite
