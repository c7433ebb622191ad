#include "caffe2_lite/execution/subnet.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace caffe2_lite {

std::vector<Blob> Subnet::Run(std::vector<const Blob*> parameters, std::span<const Blob* const> inputs,
                              Caller& caller) const {
  for (const int input : captures) parameters.push_back(inputs[input]);
  return program->Run(parameters, caller);
}

void SubnetCompiler::CompileFor(Runtime& runtime, const Node& node) {
  SubnetCompiler compiler(runtime, node);
  try {
    node.op->CompileSubnets(compiler);
  } catch (const Error& error) {
    Fail(node.origin.location, ": ", error);
  }
}

Subnet SubnetCompiler::Compile(const Net& net) const {
  Subnet subnet;
  std::vector<Feed> feeds;
  feeds.reserve(net.inputs.size());
  subnet.own_inputs = static_cast<int>(node_.inputs.size() - node_.captures.size());
  const bool reads_halves = node_.MayReadHalves();
  for (const std::string& name : net.inputs) {
    DType half_type = DeclaredHalfType(net.input_info, net.inputs, feeds.size());
    // The last parameters of a body begin as the last inputs of its operator, or as slices of them.
    const int64_t source = subnet.own_inputs - std::ssize(net.inputs) + std::ssize(feeds);
    const Value* const first = source >= 0 ? node_.inputs[source] : nullptr;
    if (first != nullptr && kHalfTypes.Contains(first->dtype)) half_type = first->dtype;
    feeds.push_back({name, {}, half_type, reads_halves});
  }

  std::unordered_map<std::string, const Blob*> constants;
  int input = subnet.own_inputs;
  for (const std::string& name : node_.captures) {
    const Value& outer = node_.input(input);
    if (outer.constant) {
      constants[name] = &*outer.constant;
    } else if (std::ranges::count(net.inputs, name) == 0) {
      feeds.push_back({name, outer.rank, outer.dtype, outer.follows_halves});
      subnet.captures.push_back(input);
    }
    ++input;
  }
  const auto find_constant = [&](const std::string& name) { return constants[name]; };
  subnet.program = std::make_unique<Program>(
      runtime_, GraphRequest{net, std::move(feeds), net.outputs, find_constant, nullptr, &node_});
  return subnet;
}

}  // namespace caffe2_lite
