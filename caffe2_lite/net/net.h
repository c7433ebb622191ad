// A net in memory: NetDef without protobuf. Its tensors may be views of a mapped file, which NetDef's cannot.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/net/args.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

constexpr std::string_view kNativeDomain = "caffe2_lite";

// One use of an operator. An empty input or output name is an optional one that is left out.
struct Op {
  std::string type;
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  Args args = {};
  std::string name = {};
  std::string domain = std::string(kNativeDomain);
  std::string device = {};  // "cpu" or "cuda:N", from its DeviceOption. Empty if it has none.
  int64_t version = 0;      // Of a custom operator's domain, or 0.
};

// What ONNX says about an input or an output besides its type.
struct ValueMetadata {
  std::map<std::string, std::string> props = {};
  std::string doc_string = {};
  std::string denotation = {};                          // Such as "IMAGE".
  std::vector<std::string> dimension_denotations = {};  // For each axis, or none.

  bool operator==(const ValueMetadata&) const = default;
};

// What ONNX says about a model besides its graph, under ONNX's names.
struct Metadata {
  std::map<std::string, std::string> props = {};
  std::string doc_string = {};
  std::string graph_doc_string = {};
  std::string domain = {};
  int64_t model_version = 0;
  std::string producer_name = {};
  std::string producer_version = {};
  int64_t ir_version = 0;  // Of the file that was imported.
  std::string graph_name = {};
  std::map<std::string, std::string> graph_props = {};
  std::map<std::string, ValueMetadata> values = {};  // Only those that have any.

  // Before IR version 4, ONNX made an input of every weight. So an input's default marks a weight.
  bool lists_weights() const { return ir_version > 0 && ir_version < 4; }

  bool operator==(const Metadata&) const = default;
};

// Operators run in order, and a name may be written more than once.
//
// A net that is an operator's argument is a subnet: `inputs` are its parameters and `outputs` its results, both matched
// by position. It sees the blobs of the nets around it by name, and what it writes stays inside.
struct Net {
  std::string name;
  std::vector<Op> ops = {};
  std::vector<std::string> inputs = {};     // NetDef's external_input: the model's inputs, then the weights.
  std::vector<std::string> outputs = {};    // NetDef's external_output.
  std::vector<ValueInfo> input_info = {};   // The model's own inputs, in order. May be empty in a net built by hand.
  std::vector<ValueInfo> output_info = {};  // Likewise.
  std::string device = {};                  // Where its operators run if neither they nor the Options name a GPU.
  Metadata metadata = {};                   // Only a predict net has any.
};

// A model. The init net computes the weights once; the predict net reads them by name.
struct NetPair {
  Net init;
  Net predict;
};

// The nets among its arguments.
std::vector<const Net*> SubnetsOf(const Op& op);

// The outer names that the subnets of `op` read, in order of first use.
std::vector<std::string> CapturedNames(const Op& op);

// Its inputs, but for those left out, and then its captured names.
std::vector<std::string> ReadNames(const Op& op);

// The names that `net` reads or returns before it writes them, in order of first use.
std::vector<std::string> FreeNames(const Net& net);

// The names that `net` writes, in order of first write.
std::vector<std::string> WrittenNames(const Net& net);

// The type that `declared` gives to the tensor `names[index]`, if that is float16 or bfloat16. Otherwise undefined.
DType DeclaredHalfType(const std::vector<ValueInfo>& declared, const std::vector<std::string>& names, size_t index);

// Of the tensors among the arguments, in subnets too.
size_t TensorBytes(const Net& net);

// Where an operator stands, for messages: `Conv "stem" (operator 3 of net "predict")`.
std::string Locate(const Net& net, size_t index);

}  // namespace caffe2_lite
