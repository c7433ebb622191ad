#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace caffe2_lite {

// An uninitialised array of trivial values that stays off the heap when it is short.
template <class T, size_t kInline = 256>
class SmallBuffer {
 public:
  explicit SmallBuffer(size_t size) : heap_(size > kInline ? size : 0), size_(size) {}

  T* data() { return size_ > kInline ? heap_.data() : inline_.data(); }
  T& operator[](size_t index) { return data()[index]; }
  std::span<T> span() { return {data(), size_}; }

 private:
  std::array<T, kInline> inline_;
  std::vector<T> heap_;
  size_t size_;
};

}  // namespace caffe2_lite
