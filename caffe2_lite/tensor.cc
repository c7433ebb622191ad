#include "caffe2_lite/tensor.h"

#include <cstring>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/device/device_tensor.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite {
namespace {

std::shared_ptr<const void> AllocateElements(DType dtype, const Shape& shape) {
  const size_t bytes = ByteSize(dtype, shape);
  if (dtype != DType::kString) return AllocateHost(bytes);
  std::shared_ptr<void> block = AllocateHost(bytes);
  auto* const strings = static_cast<std::string*>(block.get());
  const size_t count = bytes / sizeof(std::string);
  std::uninitialized_default_construct_n(strings, count);
  return {strings, [block = std::move(block), count](std::string* first) {
            size_t text = 0;
            for (const std::string& string : std::span(first, count)) text += CountedString::HeapBytes(string.size());
            std::destroy_n(first, count);
            Budget::RefundText(text);
          }};
}

// What ByteSize checks, but for the memory limit, which memory that exists already does not count against.
void CheckExtent(DType dtype, const Shape& shape) {
  const int64_t count = NumElements(shape);
  CheckedMul(count, DTypeSize(dtype));
  if (count == 0) ByteSize(dtype, shape);
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<const void> data, Memory memory)
    : data_(std::move(data)), shape_(std::move(shape)), size_(NumElements(shape_)), dtype_(dtype), memory_(memory) {}

Tensor::Tensor(DType dtype, Shape shape) : Tensor(Uninitialized(dtype, std::move(shape))) {
  if (dtype != DType::kString && size_ > 0) std::memset(mutable_raw_data(), 0, nbytes());
}

Tensor Tensor::Uninitialized(DType dtype, Shape shape) {
  std::shared_ptr<const void> data = AllocateElements(dtype, shape);
  return {dtype, std::move(shape), std::move(data), Memory::kOwned};
}

Tensor Tensor::Wrap(DType dtype, Shape shape, std::shared_ptr<const void> data) {
  C2L_CHECK(DTypeSize(dtype) > 0, "a tensor needs an element type");
  C2L_CHECK(data != nullptr || NumElements(shape) == 0, "cannot wrap a null pointer as ", dtype, shape);
  C2L_CHECK(IsAlignedFor(dtype, data.get()), "the memory to wrap is not aligned for ", dtype);
  CheckExtent(dtype, shape);
  return {dtype, std::move(shape), std::move(data), Memory::kWrapped};
}

void* Tensor::mutable_raw_data() {
  if (memory_ != Memory::kOwned || data_.use_count() > 1) *this = Clone();
  return const_cast<void*>(data_.get());
}

Tensor Tensor::Reshaped(Shape shape) const {
  C2L_CHECK(NumElements(shape) == size_, "cannot reshape ", shape_, " to ", shape);
  if (size_ == 0) CheckExtent(dtype_, shape);
  return {dtype_, std::move(shape), data_, memory_};
}

Tensor Tensor::Clone() const {
  Tensor copy = Uninitialized(dtype_, shape_);
  ReadElements(*this, 0, size_, const_cast<void*>(copy.raw_data()));
  return copy;
}

Tensor Tensor::WrapOnDevice(std::string_view device, DType dtype, Shape shape, std::shared_ptr<const void> data) {
  Tensor checked = Wrap(dtype, shape, data);
  Device* const opened = OpenDevice(device);
  if (opened == nullptr) return checked;
  if (checked.size() > 0) opened->Adopt(data.get());
  const bool is_aligned = reinterpret_cast<uintptr_t>(data.get()) % kDeviceAlignment == 0;
  const Tensor wrapped = DeviceTensor(*opened, dtype, std::move(shape), std::move(data));
  return is_aligned ? wrapped : caffe2_lite::CopyTo(opened, wrapped);
}

std::string Tensor::device() const {
  const Device* const device = ResidenceOf(*this).device;
  return device != nullptr ? device->name() : "cpu";
}

const void* Tensor::device_data() const {
  const Residence residence = ResidenceOf(*this);
  return residence.device != nullptr ? residence.data : raw_data();
}

Tensor Tensor::To(std::string_view device) const {
  Device* const opened = OpenDevice(device);
  return opened == ResidenceOf(*this).device ? *this : caffe2_lite::CopyTo(opened, *this);
}

const void* Tensor::Materialize() const { return MaterializeDeferred(*this); }

void Tensor::CheckType(DType requested) const {
  C2L_CHECK(requested == dtype_, "the tensor holds ", dtype_, ", not ", requested);
}

void Tensor::CheckSize(size_t count) const {
  C2L_CHECK(count == static_cast<size_t>(size_), "shape ", shape_, " needs ", size_, " values but ", count,
            " were given");
}

Tensor Tensor::CopyTo(std::string_view device) const { return caffe2_lite::CopyTo(OpenDevice(device), *this); }

}  // namespace caffe2_lite
