#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "caffe2_lite/dtype.h"
#include "caffe2_lite/error.h"

namespace caffe2_lite {

using Shape = std::vector<int64_t>;

// A dense row-major array with value semantics. Copies are cheap: they share memory until one of them is asked for
// mutable data. So a pointer from mutable_data() may be written only until the tensor is next copied.
//
// Its elements may be on a GPU. Every accessor but device_data() then gives a copy of them on the host, made once.
class Tensor {
 public:
  // A float32 tensor of shape [0].
  Tensor() = default;

  // A tensor of zeros, or of empty strings.
  Tensor(DType dtype, Shape shape);

  // A tensor whose elements are to be written before they are read.
  static Tensor Uninitialized(DType dtype, Shape shape);

  // A copy of `values`, which must have as many elements as `shape`.
  template <class T>
  static Tensor FromValues(Shape shape, const std::vector<T>& values) {
    Tensor tensor = Uninitialized(DTypeOf<T>(), std::move(shape));
    tensor.CheckSize(values.size());
    std::copy(values.begin(), values.end(), tensor.mutable_data<T>());
    return tensor;
  }

  // A tensor over existing memory, which `data` keeps alive. The memory is never written, must not change while the
  // tensor or a copy of it lives, and must be aligned for the element type.
  static Tensor Wrap(DType dtype, Shape shape, std::shared_ptr<const void> data);

  // The same over a GPU's memory. It waits for that GPU's default stream; any other that writes the memory must have
  // finished.
  static Tensor WrapOnDevice(std::string_view device, DType dtype, Shape shape, std::shared_ptr<const void> data);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  size_t nbytes() const { return static_cast<size_t>(size_) * DTypeSize(dtype_); }

  // Typed access throws if T is not the element type.
  template <class T>
  const T* data() const {
    CheckType(DTypeOf<T>());
    return static_cast<const T*>(raw_data());
  }
  template <class T>
  T* mutable_data() {
    CheckType(DTypeOf<T>());
    return static_cast<T*>(mutable_raw_data());
  }
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  const void* raw_data() const { return memory_ == Memory::kDeferred ? Materialize() : data_.get(); }
  void* mutable_raw_data();

  // The same elements under another shape, without a copy.
  Tensor Reshaped(Shape shape) const;

  // A copy on the host that shares no memory.
  Tensor Clone() const;
  // The same on "cpu", "cuda" or "cuda:N".
  Tensor CopyTo(std::string_view device) const;

  // "cpu" or "cuda:N", and the address of the elements there.
  std::string device() const;
  const void* device_data() const;
  // The tensor itself if it is on that device, and otherwise a copy there.
  Tensor To(std::string_view device) const;

 private:
  friend struct TensorAccess;

  // A deferred tensor stays in its file, or on its GPU, until its address is asked for.
  enum class Memory : uint8_t { kOwned, kWrapped, kDeferred };

  const void* Materialize() const;
  void CheckType(DType requested) const;
  void CheckSize(size_t count) const;

  std::shared_ptr<const void> data_;
  Shape shape_ = {0};
  int64_t size_ = 0;
  DType dtype_ = DType::kFloat32;
  Memory memory_ = Memory::kOwned;

  Tensor(DType dtype, Shape shape, std::shared_ptr<const void> data, Memory memory);
};

using TensorMap = std::map<std::string, Tensor>;

}  // namespace caffe2_lite
