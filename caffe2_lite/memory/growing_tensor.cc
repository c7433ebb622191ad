#include "caffe2_lite/memory/growing_tensor.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kMinCapacity = 16;

struct Buffer {
  Buffer(Tensor tensor, int axis) : tensor(std::move(tensor)), axis(axis) {}

  const Tensor tensor;
  const int axis;
  Mutex mutex;
  std::vector<int64_t> lengths;  // Of the tensors that lie in it, in ascending order.
};

// Keeps the first positions of a buffer from being written again.
class Prefix {
 public:
  // The buffer must be locked, and hold nothing as long.
  Prefix(std::shared_ptr<Buffer> buffer, Shape shape) : buffer_(std::move(buffer)), shape_(std::move(shape)) {
    buffer_->lengths.push_back(length());
  }
  Prefix(const Prefix&) = delete;
  Prefix& operator=(const Prefix&) = delete;
  ~Prefix() {
    const std::scoped_lock lock(buffer_->mutex);
    std::erase(buffer_->lengths, length());
  }

  const std::shared_ptr<Buffer>& buffer() const { return buffer_; }
  const Shape& shape() const { return shape_; }
  int64_t length() const { return shape_[buffer_->axis]; }

  void Read(int64_t first, int64_t count, std::byte* to) const {
    const AxisSplit whole = SplitAtAxis(buffer_->tensor.shape(), buffer_->axis);
    const int64_t row = length() * whole.inner;
    const size_t width = DTypeSize(buffer_->tensor.dtype());
    for (const int64_t end = first + count; first < end;) {
      const int64_t run = std::min(row - first % row, end - first);
      ReadElements(buffer_->tensor, first / row * whole.length * whole.inner + first % row, run, to);
      first += run;
      to += run * width;
    }
  }

 private:
  std::shared_ptr<Buffer> buffer_;
  Shape shape_;
};

struct PrefixReader {
  void operator()(int64_t first, int64_t count, void* to) const {
    prefix->Read(first, count, static_cast<std::byte*>(to));
  }

  std::shared_ptr<const Prefix> prefix;
};

// Null unless `past` lies in a buffer of this shape, with nothing behind it.
std::shared_ptr<const Prefix> ExtendInPlace(const Tensor& past, int axis, const Shape& grown, const Shape& capacity) {
  const ElementReader* const reader = ReaderOf(past);
  const PrefixReader* const old = reader != nullptr ? reader->target<PrefixReader>() : nullptr;
  if (old == nullptr || old->prefix->shape() != past.shape()) return nullptr;
  const std::shared_ptr<Buffer>& buffer = old->prefix->buffer();
  if (buffer->axis != axis || buffer->tensor.shape() != capacity) return nullptr;
  const std::scoped_lock lock(buffer->mutex);
  return buffer->lengths.back() == old->prefix->length() ? std::make_shared<const Prefix>(buffer, grown) : nullptr;
}

std::shared_ptr<const Prefix> ExtendCopy(const Tensor& past, int axis, const Shape& grown, const Shape& capacity) {
  Tensor copy = Tensor::Uninitialized(past.dtype(), capacity);
  const auto [rows, length, inner] = SplitAtAxis(past.shape(), axis);
  const size_t pitch = capacity[axis] * inner * DTypeSize(past.dtype());
  auto* const to = static_cast<std::byte*>(copy.mutable_raw_data());
  for (int64_t row = 0; row < rows; ++row) ReadElements(past, row * length * inner, length * inner, to + row * pitch);
  return std::make_shared<const Prefix>(std::make_shared<Buffer>(std::move(copy), axis), grown);
}

}  // namespace

int64_t CapacityFor(int64_t length) {
  return RoundUp(length, std::max(kMinCapacity, static_cast<int64_t>(std::bit_floor<uint64_t>(length) / 2)));
}

GrownTensor Grow(const Tensor& past, int axis, int64_t length) {
  Shape grown = past.shape();
  Shape capacity = past.shape();
  grown[axis] = length;
  capacity[axis] = CapacityFor(length);
  std::shared_ptr<const Prefix> prefix = ExtendInPlace(past, axis, grown, capacity);
  if (prefix == nullptr) prefix = ExtendCopy(past, axis, grown, capacity);
  return {DeferredTensor(past.dtype(), std::move(grown), PrefixReader{prefix}), prefix->buffer()->tensor};
}

}  // namespace caffe2_lite
