#include "predictor/server/scheduling/call_memory.h"

#include <algorithm>
#include <chrono>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite::server {

class CallMemory::Loan {
 public:
  Loan(CallMemory& owner, const Predictor& predictor, const RunOptions& options)
      : owner_(owner), predictor_(predictor), bytes_(options.memory) {
    constexpr std::chrono::milliseconds kCheckInterval(20);
    std::unique_lock lock(owner.mutex_);
    while (!owner.returned_.wait_for(lock, kCheckInterval, [&] { return owner.free_ >= bytes_; })) {
      C2L_CHECK(options.cancel == nullptr || !*options.cancel, ErrorCode::kCancelled, "the call was cancelled");
      C2L_CHECK(std::chrono::steady_clock::now() < options.deadline, ErrorCode::kDeadline,
                "the deadline has passed while the call waited for memory");
    }
    owner.free_ -= bytes_;
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  ~Loan() {
    predictor_.TrimMemory();  // It would keep the working memory for the next call.
    const std::scoped_lock lock(owner_.mutex_);
    owner_.free_ += bytes_;
    owner_.returned_.notify_all();
  }

 private:
  CallMemory& owner_;
  const Predictor& predictor_;
  const size_t bytes_;
};

Results CallMemory::Run(const Predictor& predictor, RunOptions options, FunctionRef<Results(const RunOptions&)> call) {
  if (predictor.options().limits.memory != 0) return call(options);
  for (options.memory = share_;; options.memory = std::min(4 * options.memory, reserve_)) {
    try {
      if (options.memory == share_) return call(options);
      const Loan loan(*this, predictor, options);
      return call(options);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kResource || options.memory >= reserve_) throw;
    }
  }
}

}  // namespace caffe2_lite::server
