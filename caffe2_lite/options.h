#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace caffe2_lite {

// What one load, or one call, may take. Passing a limit is an error that names it. docs/limits.md has the details.
struct Limits {
  // The bytes of tensors and working memory that it may hold at once. 0 means all that the machine or the cgroup has.
  size_t memory = 0;
  // 0 means no limit.
  std::chrono::milliseconds time = {};
  // How deep subgraphs, and calls of functions, may lie inside each other. At most 256.
  int nesting = 32;
  // The memory that the expanded calls of a model's functions may take. The default allows half a million nodes.
  size_t function_bytes = size_t{256} << 20;
  // The axes of a tensor.
  int rank = 64;
  // What the compressed entries of one archive may inflate to.
  size_t inflated_bytes = size_t{16} << 30;
};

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

  Limits limits = {};
};

}  // namespace caffe2_lite
