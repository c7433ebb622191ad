#include "caffe2_lite/operator/runtime.h"

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/machine.h"
#include "caffe2_lite/operator/custom.h"
#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {

Runtime::Runtime(const Options& options, Device::Use use)
    : use(use),
      device(OpenDevice(options.device, use)),
      threads(options.threads == 0 ? AvailableCpus() : options.threads),
      optimize(options.optimize),
      tf32(options.tf32),
      precision(options.precision),
      keep_exact(options.keep_exact),
      limits(options.limits) {
  C2L_CHECK(threads >= 1 && threads <= kMaxThreads, "threads is ", threads, " but must be from 0 to ", kMaxThreads);
  LoadPlugins(options.plugins);
}

}  // namespace caffe2_lite
