// Tensors whose elements are not in memory until somebody asks for their address.
//
// Most weights are wanted only in a packed form. So a large one is deferred as it is loaded, and so is what a rewrite
// derives from it, and packing streams the elements through the cache with ReadElements. To all other code it is an
// ordinary Tensor: the first raw_data() makes an aligned array, which then lives as long as the tensor does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

class Device;

// Where a tensor's elements lie if they are in a device's memory.
struct Residence {
  Device* device = nullptr;
  const void* data = nullptr;
};

// Writes `count` elements, from the one at row-major position `first` on. Any number of threads may call it at once.
using ElementReader = std::function<void(int64_t first, int64_t count, void* to)>;

// Not for strings. `stored`, if given, is where the elements' bytes lie for as long as `read` lives, at any alignment.
Tensor DeferredTensor(DType dtype, Shape shape, ElementReader read, const std::byte* stored = nullptr,
                      Residence residence = {});

// The same for one who may have the elements as an aligned array already. The first raw_data() keeps what it gives.
using ArrayMaker = std::function<std::shared_ptr<const void>()>;
Tensor DeferredTensor(DType dtype, Shape shape, ElementReader read, ArrayMaker make_array);

// The raw_data() of a tensor that is deferred.
const void* MaterializeDeferred(const Tensor& tensor);

Residence ResidenceOf(const Tensor& tensor);

// Copies elements of any tensor, and leaves a deferred one deferred.
void ReadElements(const Tensor& tensor, int64_t first, int64_t count, void* to);

// The bytes of a deferred tensor, if they lie anywhere. They may be misaligned. Null for any other tensor.
const std::byte* StoredBytes(const Tensor& tensor);

// What a deferred tensor was made with. Null for any other tensor.
const ElementReader* ReaderOf(const Tensor& tensor);

// The same if it is a Reader, and otherwise null.
template <class Reader>
const Reader* ReaderAs(const Tensor& tensor) {
  const ElementReader* const reader = ReaderOf(tensor);
  return reader != nullptr ? reader->target<Reader>() : nullptr;
}

// The same elements in memory, which the original does not keep if it is deferred.
Tensor Transient(const Tensor& tensor);

// An address that two live tensors have in common if they share their elements. It is not for reading.
const void* IdentityOf(const Tensor& tensor);

// `*tensor`, as a copy that keeps the pointer's owner alive.
Tensor KeepingAlive(const std::shared_ptr<const Tensor>& tensor);

}  // namespace caffe2_lite
