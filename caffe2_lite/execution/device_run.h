#pragma once

#include <span>
#include <vector>

#include "caffe2_lite/execution/plan.h"

namespace caffe2_lite {

// Runs a Plan that has a device, waits for it, and returns its buffers. `bases` comes with the host's arena and the
// inputs. With `to_host` the buffers that the device wrote are downloaded.
std::vector<Tensor> RunOnDevice(const Plan& plan, std::span<void*> bases, Caller& caller, bool to_host);

}  // namespace caffe2_lite
