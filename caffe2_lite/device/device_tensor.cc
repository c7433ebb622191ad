#include "caffe2_lite/device/device_tensor.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite {
namespace {

using Direction = DeviceQueue::Direction;

// Enough for the pads of a tensor of rank 4.
constexpr int64_t kMaxShapeElements = 8;
constexpr int64_t kUploadElements = int64_t{1} << 20;

void UploadInParts(Device& device, const Tensor& tensor, std::byte* to) {
  const size_t width = DTypeSize(tensor.dtype());
  const std::shared_ptr<void> part = AllocateHost(std::min(tensor.size(), kUploadElements) * width);
  for (int64_t first = 0; first < tensor.size(); first += kUploadElements) {
    const int64_t count = std::min(tensor.size() - first, kUploadElements);
    ReadElements(tensor, first, count, part.get());
    device.Copy(Direction::kToDevice, part.get(), to + first * width, count * width);
  }
}

}  // namespace

Tensor DeviceTensor(Device& device, DType dtype, Shape shape, std::shared_ptr<const void> data) {
  C2L_CHECK(dtype != DType::kString, "a tensor of strings cannot be on ", device.name());
  const Residence residence = {&device, data.get()};
  auto download = [&device, data = std::move(data), width = DTypeSize(dtype)](int64_t first, int64_t count, void* to) {
    device.Copy(Direction::kToHost, static_cast<const std::byte*>(data.get()) + first * width, to, count * width);
  };
  return DeferredTensor(dtype, std::move(shape), std::move(download), nullptr, residence);
}

Tensor CopyTo(Device* device, const Tensor& tensor) {
  if (device == nullptr) return tensor.Clone();
  const std::shared_ptr<void> data = device->Allocate(tensor.nbytes());
  Tensor copy = DeviceTensor(*device, tensor.dtype(), tensor.shape(), data);
  if (const Residence source = ResidenceOf(tensor); source.device == device) {
    device->Copy(Direction::kWithinDevice, source.data, data.get(), tensor.nbytes());
  } else if (ReaderOf(tensor) == nullptr) {
    device->Copy(Direction::kToDevice, tensor.raw_data(), data.get(), tensor.nbytes());
  } else {
    UploadInParts(*device, tensor, static_cast<std::byte*>(data.get()));
  }
  return copy;
}

bool BelongsOnDevice(DType dtype, const Shape& shape) {
  constexpr TypeSet kShapeTypes = IndexTypes::With<bool>::kSet;
  const bool is_like_a_shape =
      kShapeTypes.Contains(dtype) && shape.size() <= 1 && NumElements(shape) <= kMaxShapeElements;
  return dtype != DType::kString && !is_like_a_shape;
}

}  // namespace caffe2_lite
