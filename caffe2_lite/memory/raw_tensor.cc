#include "caffe2_lite/memory/raw_tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"

namespace caffe2_lite {

static_assert(std::endian::native == std::endian::little, "every stored format is little-endian");

void CheckByteCount(DType dtype, const Shape& shape, size_t size) {
  C2L_CHECK(dtype != DType::kString, "strings cannot be stored as raw bytes");
  const int64_t needed = CheckedMul(NumElements(shape), static_cast<int64_t>(DTypeSize(dtype)));
  C2L_CHECK(std::cmp_equal(needed, size), dtype, shape, " needs ", needed, " bytes but has ", size);
}

Tensor TensorFromBytes(DType dtype, Shape shape, const SharedBytes& bytes) {
  CheckByteCount(dtype, shape, bytes.size);
  const std::byte* const data = bytes.data.get();
  if (dtype != DType::kBool && IsAlignedFor(dtype, data)) return Tensor::Wrap(dtype, std::move(shape), bytes.data);

  Tensor tensor = Tensor::Uninitialized(dtype, std::move(shape));
  if (dtype == DType::kBool) {  // A stored bool may be any byte.
    std::transform(data, data + bytes.size, tensor.mutable_data<bool>(), [](std::byte b) { return b != std::byte{0}; });
  } else {
    std::memcpy(tensor.mutable_raw_data(), data, bytes.size);
  }
  return tensor;
}

}  // namespace caffe2_lite
