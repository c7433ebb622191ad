#pragma once

#include <cstddef>
#include <map>
#include <memory>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/operator/runtime.h"

namespace caffe2_lite {

class Profile;

// Working memory, on a device or on the host. Plans run one at a time, so they all share it.
class Arena {
 public:
  explicit Arena(Device* device = nullptr) : device_(device) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() { charge_.Refund(); }

  // At least `bytes`, valid until the next call. A Budget is charged for what it asks for, whatever is there already.
  std::byte* Get(size_t bytes) {
    if (device_ == nullptr && !charge_.Covers(bytes)) Recharge(bytes);
    if (memory_ == nullptr || bytes > bytes_) Grow(bytes);
    return static_cast<std::byte*>(memory_.get());
  }

 private:
  void Recharge(size_t bytes);
  void Grow(size_t bytes);

  Device* device_;
  std::shared_ptr<void> memory_;
  size_t bytes_ = 0;
  Budget::Charge charge_;
};

// What one call needs for itself while it runs a Program. Reusing it makes the next call cheaper.
class Caller {
 public:
  struct OnDevice {
    explicit OnDevice(Device& device) : arena(&device), queue(device.CreateQueue()) {}

    Arena arena;
    std::unique_ptr<DeviceQueue> queue;
  };

  explicit Caller(Runtime& runtime) : runtime_(runtime) {}

  int threads() const { return runtime_.threads; }
  Arena& arena() { return arena_; }
  OnDevice& On(Device& device) { return devices_.try_emplace(&device, device).first->second; }

  // If set, the time of each operator is added to it.
  Profile* profile = nullptr;

 private:
  Runtime& runtime_;
  Arena arena_;
  std::map<Device*, OnDevice> devices_;
};

}  // namespace caffe2_lite
