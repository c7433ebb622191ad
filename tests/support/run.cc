#include "tests/support/run.h"

#define HWY_WANT_AVX3_DL  // As integer_channelwise.cc does.
#include <hwy/targets.h>

#include <map>
#include <utility>

#include "caffe2_lite/execution/profile.h"
#include "operators/cpu/tuned/elementwise_chain.h"

namespace caffe2_lite {
namespace {

Program Compile(Runtime& runtime, const Net& net, const TensorMap& feeds, const TensorMap& constants) {
  std::vector<Feed> fed;
  for (const auto& [name, tensor] : feeds) fed.push_back({name, tensor.rank(), tensor.dtype()});
  const std::map<std::string, Blob> blobs(constants.begin(), constants.end());
  const auto find = [&](const std::string& name) { return blobs.contains(name) ? &blobs.at(name) : nullptr; };
  return {runtime, {net, std::move(fed), net.outputs, find}};
}

}  // namespace

CompiledNet::CompiledNet(const Net& net, const TensorMap& feeds, const TensorMap& constants, const Options& options)
    : runtime_(options), program_(Compile(runtime_, net, feeds, constants)), caller_(runtime_) {}

std::vector<Tensor> CompiledNet::Run(const TensorMap& feeds, bool to_host) {
  std::vector<Blob> blobs;
  blobs.reserve(feeds.size());
  std::vector<const Blob*> pointers;
  for (const auto& [_, tensor] : feeds) pointers.push_back(&blobs.emplace_back(tensor));
  std::vector<Tensor> results;
  for (const Blob& blob : program_.Run(pointers, caller_, to_host)) results.push_back(blob.tensor());
  return results;
}

std::vector<std::string> CompiledNet::NodeTypes() const {
  std::vector<std::string> types;
  for (const Node& node : program_.graph().nodes()) {
    // Nearly any element-wise operator that a rewrite leaves ends up in a chain on the CPU, so its links are listed.
    if (node.device == nullptr && node.type() == "ElementwiseChain") {
      for (const ChainLink& link : LinksOf(node.args)) types.push_back(link.type);
    } else {
      types.push_back(node.type());
    }
  }
  return types;
}

std::vector<std::string> CompiledNet::KernelTypes(const TensorMap& feeds) {
  Profile profile;
  caller_.profile = &profile;
  Run(feeds);
  caller_.profile = nullptr;
  std::vector<std::string> types;
  for (const Profile::Entry& entry : profile.entries()) types.push_back(entry.type);
  return types;
}

std::vector<Tensor> RunOpOutputs(int outputs, const std::string& type, const OpInputs& inputs, const Args& args,
                                 const Options& options) {
  Op op = {.type = type, .args = args};
  TensorMap feeds;
  for (const std::optional<Tensor>& input : inputs) {
    op.inputs.push_back(input ? StrCat("x", op.inputs.size()) : "");
    if (input) feeds[op.inputs.back()] = *input;
  }
  for (int i = 0; i < outputs; ++i) op.outputs.push_back(StrCat("y", i));
  return CompiledNet({.name = "test", .ops = {op}, .outputs = op.outputs}, feeds, {}, options).Run(feeds);
}

Tensor RunOp(const std::string& type, const OpInputs& inputs, const Args& args, const Options& options) {
  return RunOpOutputs(1, type, inputs, args, options)[0];
}

std::string ErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  ADD_FAILURE() << "no Error was thrown";
  return {};
}

void ForEachSimdTarget(const std::function<void()>& body) {
  struct Restore {
    ~Restore() { hwy::SetSupportedTargetsForTest(0); }
  };
  const int64_t supported = hwy::SupportedTargets();
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    const Restore restore;
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(supported & ~(target - 1));  // Most files lack AVX3_DL, and take the next.
    body();
  }
}

}  // namespace caffe2_lite
