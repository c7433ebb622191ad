// An ONNX model in memory: ModelProto without protobuf, with its tensors read and each node's opset looked up.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "caffe2_lite/net/args.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

// Those of ONNX 1.24.
constexpr int64_t kNewestIrVersion = 14;
constexpr int64_t kNewestOpset = 29;

struct OnnxGraph;

struct OnnxAttribute {
  // In a function's body: the value of the caller's attribute of this name.
  struct Reference {
    std::string name;
  };
  // A type that no operator here takes.
  struct Unsupported {
    std::string type;
  };
  using Graph = std::shared_ptr<const OnnxGraph>;

  std::string name;
  std::variant<ArgValue, Graph, Reference, Unsupported> value;
};

struct OnnxNode {
  std::string type;
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  std::vector<OnnxAttribute> attributes = {};
  std::string name = {};
  std::string domain = {};  // Empty for "ai.onnx".
  std::string overload = {};
  std::optional<int64_t> opset = {};  // Absent if the model does not import the domain.
};

struct OnnxGraph {
  std::string name;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<std::pair<std::string, Tensor>> initializers;
  std::vector<OnnxNode> nodes;
};

struct OnnxFunction {
  struct Id {
    std::string domain;
    std::string name;
    std::string overload;

    auto operator<=>(const Id&) const = default;
  };

  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> attributes;  // Those without a default.
  std::vector<OnnxAttribute> defaults;
  std::vector<OnnxNode> nodes;
};

struct OnnxModel {
  OnnxGraph graph;
  std::map<OnnxFunction::Id, OnnxFunction> functions;
  Metadata metadata = {};
};

std::vector<const OnnxGraph*> SubgraphsOf(const OnnxNode& node);

// The names that `graph` itself defines: inputs, initializers and the outputs of its nodes. They may repeat.
std::vector<std::string_view> DefinedNames(const OnnxGraph& graph);

// For messages: `Conv "stem"`, or `Conv writing "y"` for a node without a name.
std::string Describe(const OnnxNode& node);

// Throws if subgraphs nest this deep.
void CheckNesting(int depth);

}  // namespace caffe2_lite
