#pragma once

#include <cstddef>
#include <memory>

#include "caffe2_lite/operator/runtime.h"

namespace caffe2_lite {

class Profile;

// What one call needs for itself while it runs a Program. Reusing it makes the next call cheaper.
class Caller {
 public:
  explicit Caller(Runtime& runtime) : runtime_(runtime), stream_(runtime.device->CreateStream()) {}

  int threads() const { return runtime_.threads; }
  Stream& stream() const { return *stream_; }

  // At least `bytes` of device memory, valid until the next call. Plans run one at a time, so they all share it.
  std::byte* Arena(size_t bytes) {
    if (arena_ == nullptr || bytes > arena_bytes_) Grow(bytes);
    return static_cast<std::byte*>(arena_.get());
  }

  // If set, the time of each operator is added to it.
  Profile* profile = nullptr;

 private:
  void Grow(size_t bytes);

  Runtime& runtime_;
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<void> arena_;
  size_t arena_bytes_ = 0;
};

}  // namespace caffe2_lite
