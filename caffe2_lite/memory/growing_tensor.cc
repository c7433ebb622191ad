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
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kMinCapacity = 16;
// glibc reuses blocks of this size, where it would map and clear fresh pages for those over 32 MiB.
constexpr int64_t kBlockBytes = 24 << 20;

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

Shape ShapeAt(const Growth& growth, int64_t length) {
  Shape shape = growth.past->shape();
  shape[growth.axis] = length;
  return shape;
}

int64_t BufferBytes(const Growth& growth) {
  return RoundUp(static_cast<int64_t>(ByteSize(growth.stored, ShapeAt(growth, CapacityFor(growth.length)))),
                 kAlignment);
}

// Null unless the past lies in a buffer of the right form, with nothing behind it.
std::shared_ptr<const Prefix> ExtendInPlace(const Growth& growth) {
  const Prefix* const old = PrefixOf(*growth.past);
  if (old == nullptr) return nullptr;
  const std::shared_ptr<Buffer>& buffer = old->buffer();
  if (buffer->axis != growth.axis || buffer->tensor.dtype() != growth.stored ||
      buffer->tensor.shape()[growth.axis] != CapacityFor(growth.length)) {
    return nullptr;
  }
  const std::scoped_lock lock(buffer->mutex);
  if (buffer->lengths.back() != old->length()) return nullptr;
  return std::make_shared<const Prefix>(buffer, ShapeAt(growth, growth.length), old->length());
}

std::shared_ptr<const Prefix> ExtendCopy(const Growth& growth, const std::shared_ptr<std::byte>& memory) {
  const Tensor& past = *growth.past;
  const int64_t capacity = CapacityFor(growth.length);
  const auto [rows, length, inner] = SplitAtAxis(past.shape(), growth.axis);
  const int64_t count = length * inner;
  std::vector<uint16_t> halves(growth.stored != past.dtype() ? count : 0);
  for (int64_t row = 0; row < rows; ++row) {
    void* const to = memory.get() + row * capacity * inner * DTypeSize(growth.stored);
    ReadElements(past, row * count, count, halves.empty() ? to : halves.data());
    if (!halves.empty()) HalvesToFloats(past.dtype(), halves.data(), static_cast<float*>(to), count);
  }
  Tensor buffer = Tensor::Wrap(growth.stored, ShapeAt(growth, capacity), memory);
  return std::make_shared<const Prefix>(std::make_shared<Buffer>(std::move(buffer), past.dtype(), growth.axis),
                                        ShapeAt(growth, growth.length), length);
}

}  // namespace

int64_t CapacityFor(int64_t length) {
  return RoundUp(length + 1, std::max(kMinCapacity, static_cast<int64_t>(std::bit_floor<uint64_t>(length) / 2)));
}

std::vector<GrownTensor> Grow(std::span<const Growth> growths) {
  std::vector<std::shared_ptr<const Prefix>> prefixes;
  prefixes.reserve(growths.size());
  int64_t bytes = 0;
  for (const Growth& growth : growths) {
    if (prefixes.emplace_back(ExtendInPlace(growth)) == nullptr) bytes = CheckedAdd(bytes, BufferBytes(growth));
  }
  std::shared_ptr<void> block;
  int64_t size = 0;
  int64_t used = 0;
  std::vector<GrownTensor> grown;
  grown.reserve(growths.size());
  for (size_t i = 0; i < growths.size(); ++i) {
    if (prefixes[i] == nullptr) {
      const int64_t wanted = BufferBytes(growths[i]);
      if (block == nullptr || used + wanted > size) {
        size = std::min(bytes, wanted * std::max<int64_t>(1, kBlockBytes / std::max<int64_t>(wanted, 1)));
        block = AllocateHost(size);
        used = 0;
      }
      prefixes[i] = ExtendCopy(growths[i], {block, static_cast<std::byte*>(block.get()) + used});
      used += wanted;
      bytes -= wanted;
    }
    grown.push_back({DeferredTensor(growths[i].past->dtype(), prefixes[i]->shape(), PrefixReader{prefixes[i]}),
                     prefixes[i]->buffer()->tensor});
  }
  return grown;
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
