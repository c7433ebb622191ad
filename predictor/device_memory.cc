#include "caffe2_lite/device_memory.h"

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/device/device.h"

namespace caffe2_lite {

void CopyToDeviceMemory(const Tensor& tensor, std::string_view device, void* destination) {
  Device* const opened = OpenDevice(device);
  C2L_CHECK(opened != nullptr, "the destination must be on a GPU, not on ", Quoted(device));
  const Tensor source = tensor.To(device);
  if (source.size() == 0 || source.device_data() == destination) return;
  opened->Adopt(destination);
  opened->Copy(DeviceQueue::Direction::kWithinDevice, source.device_data(), destination, source.nbytes());
}

}  // namespace caffe2_lite
