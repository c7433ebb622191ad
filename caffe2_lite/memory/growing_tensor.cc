#include "caffe2_lite/memory/growing_tensor.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "caffe2_lite/base/half.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kMinCapacity = 16;

struct Buffer {
  Buffer(Tensor tensor, DType shown, int axis) : tensor(std::move(tensor)), shown(shown), axis(axis) {}

  bool is_wider() const { return tensor.dtype() != shown; }

  const Tensor tensor;
  const DType shown;  // The type of the tensors that lie in it.
  const int axis;
  Mutex mutex;
  std::vector<int64_t> lengths;  // Of the tensors that lie in it, in ascending order. Some may be equal.
};

// Keeps the first positions of a buffer from being written again.
class Prefix {
 public:
  // The buffer must be locked.
  Prefix(std::shared_ptr<Buffer> buffer, Shape shape, int64_t old_length)
      : buffer_(std::move(buffer)), shape_(std::move(shape)), old_length_(old_length) {
    buffer_->lengths.insert(std::ranges::upper_bound(buffer_->lengths, length()), length());
  }
  Prefix(const Prefix&) = delete;
  Prefix& operator=(const Prefix&) = delete;
  ~Prefix() {
    const std::scoped_lock lock(buffer_->mutex);
    buffer_->lengths.erase(std::ranges::find(buffer_->lengths, length()));
  }

  const std::shared_ptr<Buffer>& buffer() const { return buffer_; }
  const Shape& shape() const { return shape_; }
  int64_t length() const { return shape_[buffer_->axis]; }

  void Read(int64_t first, int64_t count, std::byte* to) const {
    const AxisSplit whole = SplitAtAxis(buffer_->tensor.shape(), buffer_->axis);
    const int64_t row = length() * whole.inner;
    const size_t width = DTypeSize(buffer_->shown);
    for (const int64_t end = first + count; first < end;) {
      const int64_t run = std::min(row - first % row, end - first);
      const int64_t offset = first / row * whole.length * whole.inner + first % row;
      if (buffer_->is_wider()) {
        FloatsToHalves(buffer_->shown, buffer_->tensor.data<float>() + offset, to, run);
      } else {
        ReadElements(buffer_->tensor, offset, run, to);
      }
      first += run;
      to += run * width;
    }
  }

  void RoundNewPositions() const {
    if (!buffer_->is_wider()) return;
    const auto [rows, capacity, inner] = SplitAtAxis(buffer_->tensor.shape(), buffer_->axis);
    std::vector<uint16_t> halves((length() - old_length_) * inner);
    for (int64_t row = 0; row < rows; ++row) {
      float* const floats = const_cast<float*>(buffer_->tensor.data<float>()) + (row * capacity + old_length_) * inner;
      FloatsToHalves(buffer_->shown, floats, halves.data(), std::ssize(halves));
      HalvesToFloats(buffer_->shown, halves.data(), floats, std::ssize(halves));
    }
  }

 private:
  std::shared_ptr<Buffer> buffer_;
  Shape shape_;
  int64_t old_length_;
};

struct PrefixReader {
  void operator()(int64_t first, int64_t count, void* to) const {
    prefix->Read(first, count, static_cast<std::byte*>(to));
  }

  std::shared_ptr<const Prefix> prefix;
};

const Prefix* PrefixOf(const Tensor& tensor) {
  const ElementReader* const reader = ReaderOf(tensor);
  const PrefixReader* const own = reader != nullptr ? reader->target<PrefixReader>() : nullptr;
  return own != nullptr && own->prefix->shape() == tensor.shape() ? own->prefix.get() : nullptr;
}

// Null unless `past` lies in a buffer of this form, with nothing behind it.
std::shared_ptr<const Prefix> ExtendInPlace(const Tensor& past, int axis, const Shape& grown, DType stored,
                                            const Shape& capacity) {
  const Prefix* const old = PrefixOf(past);
  if (old == nullptr) return nullptr;
  const std::shared_ptr<Buffer>& buffer = old->buffer();
  if (buffer->axis != axis || buffer->tensor.dtype() != stored || buffer->tensor.shape() != capacity) return nullptr;
  const std::scoped_lock lock(buffer->mutex);
  if (buffer->lengths.back() != old->length()) return nullptr;
  return std::make_shared<const Prefix>(buffer, grown, old->length());
}

std::shared_ptr<const Prefix> ExtendCopy(const Tensor& past, int axis, const Shape& grown, DType stored,
                                         const Shape& capacity) {
  Tensor copy = Tensor::Uninitialized(stored, capacity);
  const auto [rows, length, inner] = SplitAtAxis(past.shape(), axis);
  const int64_t count = length * inner;
  std::vector<uint16_t> halves(stored != past.dtype() ? count : 0);
  for (int64_t row = 0; row < rows; ++row) {
    void* const to =
        static_cast<std::byte*>(copy.mutable_raw_data()) + row * capacity[axis] * inner * DTypeSize(stored);
    ReadElements(past, row * count, count, halves.empty() ? to : halves.data());
    if (!halves.empty()) HalvesToFloats(past.dtype(), halves.data(), static_cast<float*>(to), count);
  }
  return std::make_shared<const Prefix>(std::make_shared<Buffer>(std::move(copy), past.dtype(), axis), grown, length);
}

}  // namespace

int64_t CapacityFor(int64_t length) {
  return RoundUp(length + 1, std::max(kMinCapacity, static_cast<int64_t>(std::bit_floor<uint64_t>(length) / 2)));
}

GrownTensor Grow(const Tensor& past, int axis, int64_t length, DType stored) {
  Shape grown = past.shape();
  Shape capacity = past.shape();
  grown[axis] = length;
  capacity[axis] = CapacityFor(length);
  std::shared_ptr<const Prefix> prefix = ExtendInPlace(past, axis, grown, stored, capacity);
  if (prefix == nullptr) prefix = ExtendCopy(past, axis, grown, stored, capacity);
  return {DeferredTensor(past.dtype(), std::move(grown), PrefixReader{prefix}), prefix->buffer()->tensor};
}

Tensor Shorten(const Tensor& tensor, int axis, int64_t length) {
  Shape shape = tensor.shape();
  shape[axis] = length;
  if (const Prefix* const whole = PrefixOf(tensor); whole != nullptr && whole->buffer()->axis == axis) {
    const std::scoped_lock lock(whole->buffer()->mutex);
    return DeferredTensor(tensor.dtype(), shape,
                          PrefixReader{std::make_shared<const Prefix>(whole->buffer(), shape, length)});
  }
  Tensor copy = Tensor::Uninitialized(tensor.dtype(), std::move(shape));
  const auto [rows, whole_length, inner] = SplitAtAxis(tensor.shape(), axis);
  auto* const to = static_cast<std::byte*>(copy.mutable_raw_data());
  for (int64_t row = 0; row < rows; ++row)
    ReadElements(tensor, row * whole_length * inner, length * inner,
                 to + row * length * inner * DTypeSize(copy.dtype()));
  return copy;
}

void FinishGrowing(const Tensor& grown) { PrefixOf(grown)->RoundNewPositions(); }

}  // namespace caffe2_lite
