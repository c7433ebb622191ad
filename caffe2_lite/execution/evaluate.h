// Preparing and running a single node. Errors leave here with the node's location and its inputs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// Throws `error` again, with the node's location and its inputs, each described by the matching entry of `inputs`.
[[noreturn]] void FailAt(const Node& node, const Error& error, std::span<const std::string> inputs);
[[noreturn]] void FailAt(const Node& node, const Error& error, std::span<const Operand> inputs);
[[noreturn]] void FailAt(const Node& node, const Error& error, std::span<const Blob* const> inputs);

// Runs the node's shape rule, which gives its kernel for the host.
Prepared PrepareNode(Runtime& runtime, const Node& node, const std::vector<Operand>& inputs);

// Runs a prepared node at once, outside any Plan. Every input's value must be known.
std::vector<Blob> RunPrepared(const Node& node, const Prepared& prepared, std::span<const Operand> inputs,
                              Caller& caller);

// Runs any node at once, on the host. An output that was left out comes back empty.
std::vector<Blob> Evaluate(Runtime& runtime, const Node& node, std::span<const Blob* const> inputs, Caller& caller);

}  // namespace caffe2_lite
