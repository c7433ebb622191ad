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
    Fail(node.origin.location, ": ", error.what());
  }
}

Subnet SubnetCompiler::Compile(const Net& net) const {
  Subnet subnet;
  std::vector<Feed> feeds;
  feeds.reserve(net.inputs.size());
  for (const std::string& name : net.inputs) {
    feeds.push_back({name, {}, DeclaredHalfType(net.input_info, net.inputs, feeds.size())});
  }

  std::unordered_map<std::string, const Blob*> constants;
  subnet.own_inputs = static_cast<int>(node_.inputs.size() - node_.captures.size());
  int input = subnet.own_inputs;
  for (const std::string& name : node_.captures) {
    const Value& outer = node_.input(input);
    if (outer.constant) {
      constants[name] = &*outer.constant;
    } else if (std::ranges::count(net.inputs, name) == 0) {
      feeds.push_back({name, outer.rank, outer.dtype});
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
