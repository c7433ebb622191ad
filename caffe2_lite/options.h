#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "caffe2_lite/precision.h"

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
  // True lets a GPU round the operands of float32 GEMMs and convolutions to TF32's 10 bits, which is faster.
  bool tf32 = false;

  // Shared libraries that supply custom operators. Once one is loaded, its operators serve every model of the process.
  std::vector<std::filesystem::path> plugins = {};

  Limits limits = {};

  // True promises that nobody writes to the model's files while it is loaded, so its weights may stay mapped.
  bool map_weights = false;
  // True reads an opset that is newer than the engine knows as the newest that it knows. An operator whose meaning has
  // changed since then gives a wrong result.
  bool newer_opsets = false;
  // True lets a call feed only the model's declared inputs, and no weight or intermediate blob.
  bool only_inputs = false;

  Precision precision = Precision::kExact;
  // The layers that stay exact under Precision::kFast, as globs of their operators' names or of their outputs'.
  std::vector<std::string> keep_exact = {};
};

}  // namespace caffe2_lite
