#pragma once

#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "caffe2_lite/device/device.h"
#include "predictor/model_files/signature.h"

namespace caffe2_lite {

// A result owns its memory, but an input may be a view of the caller's. This copies what the two would share, and what
// is not on the device that it is wanted on. Two results on a device share none either, since DLPack lets a user write
// to them.
class ResultMemory {
 public:
  explicit ResultMemory(std::span<const NamedBlob> inputs);

  // Without a place, each tensor stays where it is.
  void Own(Blob& result, std::optional<Device*> place) const;

 private:
  void Add(const Blob& blob);
  bool MustCopy(const Tensor& tensor, const Device* device) const;

  std::vector<const void*> addresses_;
  mutable std::unordered_set<const void*> results_on_device_;
};

}  // namespace caffe2_lite
