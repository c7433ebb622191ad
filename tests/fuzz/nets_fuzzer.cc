// Runs a pair of NetDefs, native or Caffe2's, in a Predictor and in a Workspace. MutateNets describes the input.
#include <algorithm>

#include "caffe2_lite/net/tensor_proto.h"
#include "tests/fuzz/harness/attempt.h"
#include "tests/fuzz/harness/run_model.h"
#include "tests/fuzz/mutation/bytes.h"
#include "tests/fuzz/mutation/graphs.h"

namespace caffe2_lite::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Argument input;
  if (!input.ParseFromArray(data, static_cast<int>(size)) || input.nets_size() < 2) return -1;
  Workspace workspace(FuzzOptions(true));
  BlobMap feeds;
  Attempt([&] {
    for (const TensorProto& operand : input.tensors()) {
      const Tensor tensor = FromProto(operand, {});
      if (std::ranges::count(input.strings(), operand.name()) > 0) {
        feeds.emplace(operand.name(), tensor);
      } else {
        workspace.FeedBlob(operand.name(), tensor);
      }
    }
  });
  const auto load = [&](const Options& options) {
    return Predictor(input.nets(0), input.nets(1), &workspace, options);
  };
  if (RunBothWays(load, feeds)) RememberNets(AsText(data, size));
  Attempt([&] {
    for (const auto& [name, feed] : feeds) workspace.FeedBlob(name, feed);
    for (const NetDef& net : input.nets()) workspace.RunNetOnce(net);
  });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Dice dice(seed);
  return Deliver(dice.OneIn(30) ? "" : MutateNets(AsText(data, size), dice), data, size, max_size);
}

}  // namespace caffe2_lite::fuzz
