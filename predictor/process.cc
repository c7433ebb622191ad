#include "caffe2_lite/process.h"

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/operator/custom.h"

namespace caffe2_lite {

void LoadPlugin(const std::filesystem::path& path) { LoadPlugins({&path, 1}); }

void SetInterruptHandler(void (*handler)()) { SetInterruptPoll(handler); }

}  // namespace caffe2_lite
