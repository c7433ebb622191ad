// A bound on the memory that many requests hold together. It only counts, and allocates nothing.
#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite::server {

class MemoryPool {
 public:
  explicit MemoryPool(size_t limit) : limit_(limit) {}

  size_t used() const { return used_; }

 private:
  friend class Reservation;

  const size_t limit_;
  std::atomic<size_t> used_ = 0;
};

// A part of a pool, which goes back when this is destroyed.
class Reservation {
 public:
  Reservation() = default;
  explicit Reservation(MemoryPool& pool) : pool_(&pool) {}
  Reservation(Reservation&& other) noexcept : pool_(other.pool_), bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() { Set(0); }

  size_t bytes() const { return bytes_; }

  // Throws, and stays as it is, if the pool would pass its limit.
  void Grow(size_t bytes) {
    size_t used = pool_->used_;
    do {
      C2L_CHECK(bytes <= pool_->limit_ && used <= pool_->limit_ - bytes, ErrorCode::kResource, bytes,
                " bytes, beside the ", used, " that clients hold, exceed the server's limit of ", pool_->limit_);
    } while (!pool_->used_.compare_exchange_weak(used, used + bytes));
    bytes_ += bytes;
  }

  // For memory that exists already, and so may take the pool past its limit.
  void Set(size_t bytes) {
    if (bytes != bytes_) pool_->used_ += bytes - bytes_;  // It wraps around to subtract.
    bytes_ = bytes;
  }

 private:
  MemoryPool* pool_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace caffe2_lite::server
