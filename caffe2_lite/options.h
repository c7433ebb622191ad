#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace caffe2_lite {

// Where and how nets run.
struct Options {
  // "cpu", "cuda" or "cuda:N". An operator with a DeviceOption of its own runs where that says.
  std::string device = "cpu";
  // The most threads that work on one call, the caller's included. 0 means one for each CPU that the process may use.
  // Results do not depend on it.
  int threads = 0;
  // False turns off the rewrites and the tuned kernels, which leaves the plain path that they are tested against.
  bool optimize = true;
  // True lets a GPU round the factors of float32 products and convolutions to TF32's 10 bits, which is faster.
  bool tf32 = false;

  // Shared libraries that supply custom operators. Once one is loaded, its operators serve every model of the process.
  std::vector<std::filesystem::path> plugins = {};
};

}  // namespace caffe2_lite
