#include "predictor/calls/result_memory.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/device/device_tensor.h"

namespace caffe2_lite {

ResultMemory::ResultMemory(std::span<const NamedBlob> inputs) {
  addresses_.reserve(inputs.size());
  for (const NamedBlob& input : inputs) Add(input.blob);
  std::ranges::sort(addresses_);
}

void ResultMemory::Own(Blob& result, std::optional<Device*> place) const {
  if (result.is_tensor()) {
    const Tensor& tensor = result.tensor();
    Device* const device = tensor.dtype() == DType::kString ? nullptr : place ? *place : ResidenceOf(tensor).device;
    if (MustCopy(tensor, device) || (device != nullptr && !results_on_device_.insert(IdentityOf(tensor)).second))
      result = CopyTo(device, tensor);
  } else if (result.kind() == Blob::Kind::kMap) {
    const auto& [keys, values] = result.map();
    if (MustCopy(keys, nullptr) || MustCopy(values, nullptr)) result = Blob(Blob::Map{keys.Clone(), values.Clone()});
  } else if (result.kind() == Blob::Kind::kSequence) {
    Blob::Sequence elements = result.sequence();
    for (Blob& element : elements) Own(element, place);
    result = Blob(std::move(elements));
  }
}

void ResultMemory::Add(const Blob& blob) {
  if (blob.is_tensor()) {
    addresses_.push_back(IdentityOf(blob.tensor()));
  } else if (blob.kind() == Blob::Kind::kMap) {
    addresses_.push_back(IdentityOf(blob.map().keys));
    addresses_.push_back(IdentityOf(blob.map().values));
  } else if (blob.kind() == Blob::Kind::kSequence) {
    for (const Blob& element : blob.sequence()) Add(element);
  }
}

bool ResultMemory::MustCopy(const Tensor& tensor, const Device* device) const {
  return ResidenceOf(tensor).device != device || std::ranges::binary_search(addresses_, IdentityOf(tensor));
}

}  // namespace caffe2_lite
