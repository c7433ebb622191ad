// Running single operators and small nets in tests.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/execution/program.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/options.h"
#include "tests/support/tensors.h"

namespace caffe2_lite {

inline const Options kPlain = {.threads = 1, .optimize = false};
inline const Options kTuned = {.threads = 1};

// A net compiled for the names, ranks and types of `feeds`, which fetches the net's outputs.
class CompiledNet {
 public:
  CompiledNet(const Net& net, const TensorMap& feeds, const TensorMap& constants = {}, const Options& options = kTuned);

  // Takes the same names as the constructor.
  std::vector<Tensor> Run(const TensorMap& feeds, bool to_host = false);

  const Program& program() const { return program_; }
  // The type of each node that is left after rewriting.
  std::vector<std::string> NodeTypes() const;
  // The type of each of those that has a kernel to run on these feeds.
  std::vector<std::string> KernelTypes(const TensorMap& feeds);

 private:
  Runtime runtime_;
  Program program_;
  Caller caller_;
};

// Runs one operator on fed inputs, of which std::nullopt is one that is left out.
using OpInputs = std::vector<std::optional<Tensor>>;
std::vector<Tensor> RunOpOutputs(int outputs, const std::string& type, const OpInputs& inputs, const Args& args = {},
                                 const Options& options = kTuned);
Tensor RunOp(const std::string& type, const OpInputs& inputs, const Args& args = {}, const Options& options = kTuned);

// The message of the Error that `action` throws. Fails the test if it throws none.
std::string ErrorOf(const std::function<void()>& action);

// Calls `body` once for each instruction set that is compiled in and that this CPU has, with that one in force.
void ForEachSimdTarget(const std::function<void()>& body);

}  // namespace caffe2_lite
