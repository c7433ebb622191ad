// Compares a GPU, real or simulated, with the plain path on the CPU.
#pragma once

#include <string>
#include <vector>

#include "tests/support/run.h"

namespace caffe2_lite {

inline const Options kCuda = {.device = "cuda", .threads = 1};

// Skips itself where there is no GPU.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override;
};

struct GpuCase {
  std::vector<Op> ops;
  TensorMap feeds;
  TensorMap constants = {};
  std::vector<std::string> outputs = {"y"};
  double tolerance = 2e-5;
  std::vector<std::string> on_cpu = {};  // The types of the nodes that must run on the CPU. No others may.
};

// Runs with and without rewrites. Each runs three times, so that it is launched, captured and replayed, with the same
// bits each time. Returns the types of the rewritten nodes.
std::vector<std::string> ExpectGpuAgrees(const GpuCase& given);

// The same for one operator on fed inputs, of which std::nullopt is one that is left out.
void ExpectOpAgrees(const std::string& type, const OpInputs& inputs, const Args& args = {}, int outputs = 1);

Tensor As(DType dtype, const Tensor& tensor);
// Uniform in [low, high].
Tensor RandomInts(DType dtype, const Shape& shape, int64_t low, int64_t high);
Tensor List(const Shape& values);

}  // namespace caffe2_lite
