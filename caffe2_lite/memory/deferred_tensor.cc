#include "caffe2_lite/memory/deferred_tensor.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {
namespace {

// What a deferred tensor points at in place of its elements.
struct Deferred {
  Deferred(ElementReader reader, const std::byte* bytes, Residence place)
      : read(std::move(reader)), stored(bytes), residence(place) {}

  ElementReader read;
  const std::byte* stored;
  Residence residence;
  ArrayMaker make_array;

  mutable std::atomic<const void*> elements = nullptr;  // Null until they have been asked for.
  mutable Mutex mutex;
  mutable std::shared_ptr<const void> array;
};

std::shared_ptr<const void> CopyOf(const Tensor& tensor, const ElementReader& read) {
  const std::shared_ptr<void> copy = AllocateHost(tensor.nbytes());
  read(0, tensor.size(), copy.get());
  return copy;
}

}  // namespace

struct TensorAccess {
  using Memory = Tensor::Memory;

  static const void* PointerOf(const Tensor& tensor) { return tensor.data_.get(); }

  static const Deferred* DeferredOf(const Tensor& tensor) {
    return tensor.memory_ == Memory::kDeferred ? static_cast<const Deferred*>(PointerOf(tensor)) : nullptr;
  }

  static Tensor Make(DType dtype, Shape shape, std::shared_ptr<const void> pointer, Memory memory) {
    return {dtype, std::move(shape), std::move(pointer), memory};
  }
};

const void* MaterializeDeferred(const Tensor& tensor) {
  const Deferred& deferred = *TensorAccess::DeferredOf(tensor);
  if (const void* elements = deferred.elements) return elements;
  const std::scoped_lock lock(deferred.mutex);
  if (deferred.elements == nullptr) {
    deferred.array = deferred.make_array ? deferred.make_array() : CopyOf(tensor, deferred.read);
    deferred.elements = deferred.array.get();
  }
  return deferred.elements;
}

Tensor DeferredTensor(DType dtype, Shape shape, ElementReader read, const std::byte* stored, Residence residence) {
  auto deferred = std::make_shared<const Deferred>(std::move(read), stored, residence);
  if (IsAlignedFor(dtype, stored)) deferred->elements = stored;
  return TensorAccess::Make(dtype, std::move(shape), std::move(deferred), TensorAccess::Memory::kDeferred);
}

Tensor DeferredTensor(DType dtype, Shape shape, ElementReader read, ArrayMaker make_array) {
  auto deferred = std::make_shared<Deferred>(std::move(read), nullptr, Residence{});
  deferred->make_array = std::move(make_array);
  return TensorAccess::Make(dtype, std::move(shape), std::move(deferred), TensorAccess::Memory::kDeferred);
}

Residence ResidenceOf(const Tensor& tensor) {
  const Deferred* deferred = TensorAccess::DeferredOf(tensor);
  return deferred != nullptr ? deferred->residence : Residence{};
}

void ReadElements(const Tensor& tensor, int64_t first, int64_t count, void* to) {
  if (count == 0) return;
  if (const Deferred* deferred = TensorAccess::DeferredOf(tensor)) return deferred->read(first, count, to);
  const auto* const bytes = static_cast<const std::byte*>(tensor.raw_data());
  CopyElements(tensor.dtype(), bytes + first * DTypeSize(tensor.dtype()), to, count);
}

const std::byte* StoredBytes(const Tensor& tensor) {
  const Deferred* deferred = TensorAccess::DeferredOf(tensor);
  return deferred != nullptr ? deferred->stored : nullptr;
}

const ElementReader* ReaderOf(const Tensor& tensor) {
  const Deferred* deferred = TensorAccess::DeferredOf(tensor);
  return deferred != nullptr ? &deferred->read : nullptr;
}

Tensor Transient(const Tensor& tensor) { return TensorAccess::DeferredOf(tensor) != nullptr ? tensor.Clone() : tensor; }

const void* IdentityOf(const Tensor& tensor) { return TensorAccess::PointerOf(tensor); }

Tensor KeepingAlive(const std::shared_ptr<const Tensor>& tensor) {
  using Memory = TensorAccess::Memory;
  const Memory memory = TensorAccess::DeferredOf(*tensor) != nullptr ? Memory::kDeferred : Memory::kWrapped;
  return TensorAccess::Make(tensor->dtype(), tensor->shape(), {tensor, IdentityOf(*tensor)}, memory);
}

}  // namespace caffe2_lite
