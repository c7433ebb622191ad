#include "caffe2_lite/memory/stored_weight.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/element_bits.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/sub_byte.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/memory/mapping.h"
#include "caffe2_lite/memory/packed_memory.h"
#include "caffe2_lite/memory/raw_tensor.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {
namespace {

// A smaller weight costs less as a copy than deferred.
constexpr size_t kSmallestDeferredWeight = size_t{16} << 10;

// The types of which some packing may become the home.
constexpr TypeSet kPackedTypes =
    kHalfTypes | TypeSet{DType::kFloat32, DType::kInt8, DType::kUInt8, DType::kInt4, DType::kUInt4};

// Between two looks at the deadline.
constexpr int64_t kElementsPerRead = int64_t{1} << 22;

void ReadBits(const ByteRange& bytes, DType dtype, int64_t first, int64_t count, void* to) {
  const int bits = ElementBits(dtype);
  const int64_t skipped = first / 8 * 8;  // These end with a byte.
  const SharedBytes part = bytes.Slice(skipped * bits / 8, CeilDiv((first + count - skipped) * bits, 8)).Load();
  UnpackBits(reinterpret_cast<const uint8_t*>(part.data.get()), bits, dtype == DType::kInt4 || dtype == DType::kInt2,
             first - skipped, count, static_cast<uint8_t*>(to));
}

// Thread-safe. No lock is held while elements are copied, and a reader keeps the home that it began with.
class Weight {
 public:
  Weight(ByteRange bytes, DType dtype, int64_t count, bool are_bits)
      : dtype_(dtype), width_(DTypeSize(dtype)), size_(count * width_), home_{std::move(bytes), are_bits} {}

  void Read(int64_t first, int64_t count, void* to) const {
    const Home home = CurrentHome();
    if (home.unpack != nullptr) return (*home.unpack)(first, count, to);
    if (home.are_bits) return ReadBits(home.bytes, dtype_, first, count, to);
    home.bytes.Slice(first * width_, count * width_).CopyTo(to);
  }

  bool IsInItsFile() const { return CurrentHome().IsFile(); }
  std::shared_ptr<const ElementReader> unpacker() const { return CurrentHome().unpack; }

  void Detach() {
    const Home home = CurrentHome();
    if (home.IsFile()) Move({home.are_bits ? home.bytes.Load() : ToArray(), home.are_bits}, /*is_final=*/false);
  }

  void MoveToPacked(ElementReader unpack) {
    Move({{}, false, std::make_shared<const ElementReader>(std::move(unpack))}, /*is_final=*/true);
  }

  // For one who wants the elements' address.
  std::shared_ptr<const void> Pin() {
    const SharedBytes array = ToArray();
    Move({array}, /*is_final=*/true);
    return array.data;
  }

 private:
  // One or the other.
  struct Home {
    bool IsFile() const { return bytes.in_memory() == nullptr; }

    ByteRange bytes;
    bool are_bits = false;  // Elements of under 8 bits lie in them without gaps.
    std::shared_ptr<const ElementReader> unpack = {};
  };

  Home CurrentHome() const {
    const std::scoped_lock lock(mutex_);
    return home_;
  }

  void Move(Home home, bool is_final) {
    const std::scoped_lock lock(mutex_);
    if (is_final_) return;
    std::swap(home_, home);
    is_final_ = is_final;
  }

  // The array is no part of the heap, which would keep its pages when the weight moves on.
  SharedBytes ToArray() const {
    const Home home = CurrentHome();
    if (!home.IsFile() && !home.are_bits && home.unpack == nullptr) return home.bytes.Load();
    const auto array = std::static_pointer_cast<std::byte>(AllocatePacked(size_));
    const auto count = static_cast<int64_t>(size_ / width_);
    for (int64_t first = 0; first < count; first += kElementsPerRead) {
      if (first > 0) CheckInterrupt();
      Read(first, std::min(kElementsPerRead, count - first), array.get() + first * width_);
    }
    return {array, size_};
  }

  DType dtype_;
  size_t width_;
  size_t size_;
  mutable Mutex mutex_;
  Home home_;
  bool is_final_ = false;
};

struct WeightReader {
  void operator()(int64_t first, int64_t count, void* to) const { weight->Read(first, count, to); }

  std::shared_ptr<Weight> weight;
};

Weight* WeightOf(const Tensor& tensor) {
  const auto* const reader = ReaderAs<WeightReader>(tensor);
  return reader != nullptr ? reader->weight.get() : nullptr;
}

Tensor MovableTensor(DType dtype, Shape shape, const ByteRange& bytes, bool are_bits = false) {
  const auto weight = std::make_shared<Weight>(bytes, dtype, NumElements(shape), are_bits);
  return DeferredTensor(dtype, std::move(shape), WeightReader{weight}, [weight] { return weight->Pin(); });
}

}  // namespace

Tensor WeightFromBytes(DType dtype, Shape shape, const ByteRange& bytes) {
  CheckByteCount(dtype, shape, bytes.size());
  if (dtype == DType::kBool || bytes.size() < kSmallestDeferredWeight) {
    const SharedBytes loaded = bytes.Load();
    const Tensor tensor = TensorFromBytes(dtype, std::move(shape), loaded);
    return tensor.raw_data() == loaded.data.get() && IsMapped(loaded) ? tensor.Clone() : tensor;
  }
  const SharedBytes* const stored = bytes.in_memory();
  if (stored == nullptr) return MovableTensor(dtype, std::move(shape), bytes);
  const auto read = [whole = *stored, width = DTypeSize(dtype)](int64_t first, int64_t count, void* to) {
    CopyAndRelease(whole.Slice(first * width, count * width), to);
  };
  return DeferredTensor(dtype, std::move(shape), read, stored->data.get());
}

Tensor WeightFromBits(DType dtype, Shape shape, const ByteRange& bytes) {
  if (bytes.size() >= kSmallestDeferredWeight) return MovableTensor(dtype, std::move(shape), bytes, /*are_bits=*/true);
  Tensor tensor = Tensor::Uninitialized(dtype, std::move(shape));
  ReadBits(bytes, dtype, 0, tensor.size(), tensor.mutable_raw_data());
  return tensor;
}

Tensor DerivedWeight(const Tensor& result) {
  if (!kPackedTypes.Contains(result.dtype()) || result.nbytes() < kSmallestDeferredWeight ||
      ReaderOf(result) != nullptr)
    return result;
  const auto array = std::static_pointer_cast<std::byte>(AllocatePacked(result.nbytes()));
  ReadElements(result, 0, result.size(), array.get());
  return MovableTensor(result.dtype(), result.shape(), SharedBytes{array, result.nbytes()});
}

bool CanMove(const Tensor& tensor) { return WeightOf(tensor) != nullptr; }

bool IsInItsFile(const Tensor& tensor) { return CanMove(tensor) && WeightOf(tensor)->IsInItsFile(); }

void DetachFromFile(const Tensor& tensor) {
  if (Weight* const weight = WeightOf(tensor)) weight->Detach();
}

void MoveToPacked(const Tensor& tensor, ElementReader unpack) {
  if (Weight* const weight = WeightOf(tensor)) weight->MoveToPacked(std::move(unpack));
}

std::shared_ptr<const ElementReader> UnpackerOf(const Tensor& tensor) {
  return CanMove(tensor) ? WeightOf(tensor)->unpacker() : nullptr;
}

}  // namespace caffe2_lite
