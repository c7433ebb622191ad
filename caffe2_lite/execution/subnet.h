// Nets inside operators: branches, loop bodies and step nets.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "caffe2_lite/execution/program.h"

namespace caffe2_lite {

// A compiled subnet. The Program's feeds are the subnet's parameters and then the captures, which are the outer blobs
// that it reads and that are not constant. Its fetches are the subnet's results.
struct Subnet {
  std::unique_ptr<const Program> program;
  std::vector<int> captures;  // For each, the input of the owning operator that carries it.
  int own_inputs = 0;         // The owning operator's inputs that come before what it captures.

  // For a DynamicOperator, which passes on its own `inputs`.
  std::vector<Blob> Run(std::vector<const Blob*> parameters, std::span<const Blob* const> inputs, Caller& caller) const;
};

class SubnetCompiler {
 public:
  // Lets the node's operator compile its subnets.
  static void CompileFor(Runtime& runtime, const Node& node);

  // Outer constants are constants inside too, so they are folded and packed once.
  Subnet Compile(const Net& net) const;

  Runtime& runtime() const { return runtime_; }
  const Node& node() const { return node_; }

 private:
  SubnetCompiler(Runtime& runtime, const Node& node) : runtime_(runtime), node_(node) {}

  Runtime& runtime_;
  const Node& node_;
};

}  // namespace caffe2_lite
