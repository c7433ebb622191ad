#include "caffe2_lite/execution/caller.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite {

void Arena::Recharge(size_t bytes) {
  std::exchange(charge_, {}).Refund();
  charge_ = Budget::Charge(bytes);
}

// With room to spare, a sequence that grows on every call does not pay for fresh pages on every call. A device keeps
// a pool of its own, and has less to spare.
void Arena::Grow(size_t bytes) {
  constexpr size_t kMaxSpareOnDevice = size_t{64} << 20;
  const size_t limit = device_ != nullptr ? bytes + kMaxSpareOnDevice : MemoryLimit() / 8;
  const size_t roomy = std::max(bytes, std::min(bytes_ + bytes_ / 2, limit));
  memory_.reset();
  bytes_ = 0;
  memory_ = device_ != nullptr ? device_->Allocate(roomy) : AllocateUncounted(roomy);
  bytes_ = roomy;
}

}  // namespace caffe2_lite
