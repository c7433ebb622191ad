#include "predictor/editing/append.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/net/edit_subnets.h"
#include "predictor/model_files/signature.h"

namespace caffe2_lite {
namespace {

using Sources = std::map<std::string, std::string>;

constexpr std::string_view kPrefix = "head/";

// Visits every mention of a blob, in subnets too.
void EditNames(Net& net, FunctionRef<void(std::string&)> edit) {
  const auto edit_all = [&](std::vector<std::string>& names) {
    for (std::string& name : names) {
      if (!name.empty()) edit(name);
    }
  };
  edit_all(net.inputs);
  edit_all(net.outputs);
  for (ValueInfo& info : net.input_info) edit(info.name);
  for (ValueInfo& info : net.output_info) edit(info.name);
  for (Op& op : net.ops) {
    edit_all(op.inputs);
    edit_all(op.outputs);
    EditSubnets(op, [&](Net& subnet) { EditNames(subnet, edit); });
  }
}

// Gives the head's blobs and operators names that the base does not have. Returns the blobs' new names by their old.
Sources MakeDistinct(NetPair& head, const NetPair& base, const Signature& base_signature) {
  NameSet taken;
  for (Net* net : {&head.init, &head.predict}) EditNames(*net, [&](std::string& name) { taken.Insert(name); });
  Sources renamed;
  for (const std::string& name : taken.ToList()) {
    std::string& fresh = renamed[name] = name;
    if (!base_signature.HasBlob(name)) continue;
    while (base_signature.HasBlob(fresh) || !taken.Insert(fresh)) fresh.insert(0, kPrefix);
  }
  for (Net* net : {&head.init, &head.predict}) EditNames(*net, [&](std::string& name) { name = renamed.at(name); });

  NameSet operators;
  for (const Op& op : base.predict.ops) operators.Insert(op.name);
  for (Op& op : head.predict.ops) {
    while (!op.name.empty() && operators.Contains(op.name)) op.name.insert(0, kPrefix);
  }
  return renamed;
}

// The blob of the base that each connected input of the head reads.
Sources Connect(Sources sources, const Signature& base, const Signature& head) {
  const std::vector<std::string> required = head.RequiredInputs();
  for (const auto& [input, blob] : sources) {
    C2L_CHECK(head.FindInput(input) != nullptr, "the head has no input ", Quoted(input), Suggestions(input, required));
    base.CheckName(blob, "append to");
  }
  std::vector<std::string> quoted;
  for (const std::string& input : required) {
    if (base.HasBlob(input)) sources.emplace(input, input);
    quoted.push_back(Quoted(input));
  }
  C2L_CHECK(!sources.empty(), "the head would read nothing of the model; say which blob goes to ",
            quoted.empty() ? "which input" : Join(quoted, " or "));
  return sources;
}

void CheckConnection(const ValueInfo& blob, const ValueInfo& input) {
  const auto may_fit = [](const Dimension& a, const Dimension& b) { return !a.size || !b.size || a.size == b.size; };
  const bool has_types = blob.dtype != DType::kUndefined && input.dtype != DType::kUndefined;
  const bool has_shapes = blob.shape && input.shape && input.kind == Blob::Kind::kTensor;
  C2L_CHECK((!has_types || (blob.dtype == input.dtype && blob.kind == input.kind)) &&
                (!has_shapes || std::ranges::equal(*blob.shape, *input.shape, may_fit)),
            Quoted(blob.name), " is ", Describe(blob), " but the head takes ", Quoted(input.name), " as ",
            Describe(input));
}

// A net's own device is a default for its operators, which they take with them if it is a GPU.
void AppendOps(Net& from, Net& to) {
  for (Op& op : from.ops) {
    if (op.device.empty() && from.device != "cpu" && from.device != to.device) op.device = from.device;
    to.ops.push_back(std::move(op));
  }
}

// Where both models have a key with different values, the head's gets a prefix, as its blobs do.
void AppendProps(const Metadata& head, Metadata& whole) {
  for (const auto& [key, value] : head.props) {
    for (std::string name = key; whole.props.try_emplace(name, value).first->second != value;) name.insert(0, kPrefix);
  }
}

}  // namespace

NetPair AppendNets(const NetPair& base, const NetPair& head, const Sources& inputs,
                   FunctionRef<const ValueInfo&(const std::string&)> expected) {
  const Signature base_signature(base);
  const Signature head_signature(head);
  const Sources sources = Connect(inputs, base_signature, head_signature);
  for (const auto& [input, blob] : sources) CheckConnection(expected(blob), *head_signature.FindInput(input));
  NetPair added = head;
  const Sources renamed = MakeDistinct(added, base, base_signature);

  NetPair whole = base;
  NameSet connected;
  for (const auto& [input, blob] : sources) {
    whole.predict.ops.push_back({"Copy", {blob}, {renamed.at(input)}});
    connected.Insert(renamed.at(input));
  }
  for (const std::string& name : added.predict.inputs) {
    if (!connected.Contains(name)) whole.predict.inputs.push_back(name);
  }
  for (const ValueInfo& info : added.predict.input_info) {
    const bool is_weight = info.has_default && head.predict.metadata.lists_weights();
    if (!connected.Contains(info.name) && !is_weight) whole.predict.input_info.push_back(info);
  }
  AppendOps(added.init, whole.init);
  AppendOps(added.predict, whole.predict);
  whole.init.outputs.insert(whole.init.outputs.end(), added.init.outputs.begin(), added.init.outputs.end());
  std::ranges::copy(added.init.output_info, std::back_inserter(whole.init.output_info));
  whole.predict.outputs = added.predict.outputs;
  whole.predict.output_info = added.predict.output_info;
  AppendProps(head.predict.metadata, whole.predict.metadata);
  for (const auto& [name, value] : head.predict.metadata.values) {
    if (renamed.contains(name)) whole.predict.metadata.values[renamed.at(name)] = value;
  }
  return whole;
}

}  // namespace caffe2_lite
