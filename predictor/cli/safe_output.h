#pragma once

namespace caffe2_lite::cli {

// From now on, whatever goes to std::cout, std::cerr or the log has its control codes escaped, but for line ends. That
// holds for a pipe too, which often ends on a terminal. It starts glog.
void EscapeAllOutput(const char* program);

}  // namespace caffe2_lite::cli
