#pragma once

#include <memory>

#include "caffe2_lite/device/device.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/options.h"

namespace caffe2_lite {

// Options, resolved, and what the Programs of one model or one family of workspaces share.
struct Runtime {
  explicit Runtime(const Options& options);

  std::shared_ptr<Device> device;
  int threads;
  bool optimize;
  ConstantCache cache;
};

}  // namespace caffe2_lite
