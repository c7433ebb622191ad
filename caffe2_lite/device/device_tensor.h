// Tensors in a device's memory. To host code such a tensor is a deferred one, which is downloaded when its address is
// first asked for. Whatever was to write its elements has finished by the time it exists.
#pragma once

#include <cstddef>
#include <memory>

#include "caffe2_lite/device/device.h"
#include "caffe2_lite/memory/deferred_tensor.h"

namespace caffe2_lite {

// The least that vendors' libraries are sure to accept.
constexpr size_t kDeviceAlignment = 16;

// Not for strings.
Tensor DeviceTensor(Device& device, DType dtype, Shape shape, std::shared_ptr<const void> data);

// A copy that shares no memory. A deferred weight stays deferred.
Tensor CopyTo(Device* device, const Tensor& tensor);

// Whether a tensor is worth having on a device. Strings cannot be there, and a few integers are most likely a shape, an
// index or a condition, which the host needs.
bool BelongsOnDevice(DType dtype, const Shape& shape);

}  // namespace caffe2_lite
