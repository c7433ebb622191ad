// Whether a node that asks for a device gets it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// Where a node runs, for people to read.
struct Placement {
  enum class Where : uint8_t {
    kUnknown,  // It depends on shapes that only running gives.
    kNowhere,  // It needs no kernel: its result is known while planning, is a view, or is not read.
    kHost,
    kDevice,
  };

  Where where = Where::kUnknown;
  std::string reason = {};  // Why it is on the host though it asked for a device, or why it does not fit the shapes.
  int copies = 0;           // Of its inputs, between the host and the device.
};

// Whether the node only works on a few integers, which had better stay on the host if they are there.
bool IsShapeArithmetic(const std::vector<Operand>& inputs, const Prepared& on_host);

// The node's kernel on its device, given what its own Prepare has settled. Otherwise nothing, with the reason.
std::optional<Prepared> PrepareOnDevice(Runtime& runtime, const Node& node, const std::vector<Operand>& inputs,
                                        const Prepared& on_host, std::string& reason);

// A constant in the device's memory. All the Plans and Programs of a model share one copy.
Tensor UploadConstant(ConstantCache& cache, Device& device, const Tensor& constant);

}  // namespace caffe2_lite
