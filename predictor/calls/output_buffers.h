// Results that go to the caller's own memory.
#pragma once

#include <span>
#include <string>

#include "caffe2_lite/execution/program.h"
#include "caffe2_lite/predictor.h"

namespace caffe2_lite {

// Copies the results, which have these names, to the buffers that ask for them. If one does not fit, it writes none.
void CopyToBuffers(std::span<const std::string> names, std::span<const ResultView> results,
                   std::span<OutputBuffer> buffers);

}  // namespace caffe2_lite
