#pragma once

#include <string>

namespace caffe2_lite {

// Where and how nets run.
struct Options {
  // "cpu", "cuda" or "cuda:N".
  std::string device = "cpu";
  // The most threads that work on one call, the caller's included. 0 means one for each CPU that the process may use.
  // Results do not depend on it.
  int threads = 0;
  // False turns off the rewrites and the tuned kernels, which leaves the plain path that they are tested against.
  bool optimize = true;
};

}  // namespace caffe2_lite
