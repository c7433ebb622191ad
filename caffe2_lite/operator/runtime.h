#pragma once

#include <string>
#include <vector>

#include "caffe2_lite/device/device.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/options.h"

namespace caffe2_lite {

// Options, resolved, and what the Programs of one model or one family of workspaces share.
struct Runtime {
  explicit Runtime(const Options& options, Device::Use use = Device::Use::kRunning);

  // The same as `shared`, but whatever it finds in or adds to that one's cache stays there while it lives.
  explicit Runtime(Runtime* shared)
      : use(shared->use),
        device(shared->device),
        threads(shared->threads),
        optimize(shared->optimize),
        tf32(shared->tf32),
        precision(shared->precision),
        keep_exact(shared->keep_exact),
        limits(shared->limits),
        cache(&shared->cache) {}

  Device::Use use;
  Device* device;
  int threads;
  bool optimize;
  bool tf32;
  Precision precision;
  std::vector<std::string> keep_exact;
  Limits limits;
  ConstantCache cache;
  // What an operator keeps from one call to the next, in whichever Program. It stays as long as the Runtime does.
  ConstantCache lasting{&cache};
};

}  // namespace caffe2_lite
