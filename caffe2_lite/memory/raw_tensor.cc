#include "caffe2_lite/memory/raw_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"

namespace caffe2_lite {

static_assert(std::endian::native == std::endian::little, "every stored format is little-endian");

namespace {

// Whether each byte is 0 or 1.
bool AreBools(const std::byte* data, size_t size) {
  // At -O2 the compiler vectorises only a loop whose length it knows.
  constexpr size_t kBlock = 64;
  std::array<std::byte, kBlock> seen = {};
  size_t end = size;
  // From the back, so that the front is in the cache for whoever reads next.
  for (; end >= kBlock; end -= kBlock) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kBlock; ++i) seen[i] |= data[end - kBlock + i];
  }
  const auto is_bool = [](std::byte byte) { return byte <= std::byte{1}; };
  return std::all_of(data, data + end, is_bool) && std::ranges::all_of(seen, is_bool);
}

}  // namespace

void CheckByteCount(DType dtype, const Shape& shape, size_t size) {
  C2L_CHECK(dtype != DType::kString, "strings cannot be stored as raw bytes");
  const int64_t needed = CheckedMul(NumElements(shape), static_cast<int64_t>(DTypeSize(dtype)));
  C2L_CHECK(std::cmp_equal(needed, size), dtype, shape, " needs ", needed, " bytes but has ", size);
}

Tensor TensorFromBytes(DType dtype, Shape shape, const SharedBytes& bytes) {
  CheckByteCount(dtype, shape, bytes.size);
  const std::byte* const data = bytes.data.get();
  const bool can_share = dtype == DType::kBool ? AreBools(data, bytes.size) : IsAlignedFor(dtype, data);
  if (can_share) return Tensor::Wrap(dtype, std::move(shape), bytes.data);

  Tensor tensor = Tensor::Uninitialized(dtype, std::move(shape));
  if (dtype == DType::kBool) {  // A stored bool may be any byte.
    std::transform(data, data + bytes.size, tensor.mutable_data<bool>(), [](std::byte b) { return b != std::byte{0}; });
  } else {
    std::memcpy(tensor.mutable_raw_data(), data, bytes.size);
  }
  return tensor;
}

}  // namespace caffe2_lite
