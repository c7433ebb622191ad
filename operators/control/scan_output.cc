#include "operators/control/scan_output.h"

#include "operators/common/bytes.h"

namespace caffe2_lite {

void ScanOutput::Append(const Tensor& tensor) {
  if (count_ == 0) element_ = InfoOf(tensor);
  C2L_CHECK(tensor.dtype() == element_.dtype && tensor.shape() == element_.shape, "a scan output is ", tensor.dtype(),
            tensor.shape(), " but was ", element_.dtype, element_.shape, " in the first iteration");
  if (count_ == stack_.shape()[0]) stack_ = CopyWithCapacity(2 * count_ + 1);
  void* const slot = AddBytes(stack_.mutable_raw_data(), count_ * tensor.size() * WidthOf(tensor.dtype()));
  CopyElements(tensor.dtype(), tensor.raw_data(), slot, tensor.size());
  ++count_;
}

Tensor ScanOutput::CopyWithCapacity(int64_t capacity) const {
  Shape shape = element_.shape;
  shape.insert(shape.begin(), capacity);
  Tensor copy = Tensor::Uninitialized(element_.dtype, shape);
  CopyElements(element_.dtype, stack_.raw_data(), copy.mutable_raw_data(), count_ * element_.size());
  return copy;
}

}  // namespace caffe2_lite
