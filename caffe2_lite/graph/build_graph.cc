#include "caffe2_lite/graph/build_graph.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/graph/exact_layers.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/runtime.h"

namespace caffe2_lite {
namespace {

class Builder {
 public:
  Builder(const GraphRequest& request, Graph& graph) : request_(request), graph_(graph) {}

  void Build() {
    for (const Feed& feed : request_.feeds) {
      Value& value = graph_.AddFeed(feed.name);
      value.rank = feed.rank;
      value.dtype = feed.dtype;
      value.follows_halves = feed.follows_halves;
      C2L_CHECK(feeds_.emplace(feed.name, &value).second, Quoted(feed.name), " is fed twice");
      bindings_[feed.name] = &value;
    }
    if (request_.init != nullptr) AddInitNet(*request_.init);
    AddNet(request_.net, request_.init != nullptr ? CutsOf(request_.net) : NameSet{});
    for (const std::string& name : request_.fetches) graph_.AddFetch(Read(name));
    graph_.Sweep();
    CheckNothingIsMissing();
  }

 private:
  // The fed names that stand in for a result of `net`, and not for one of its inputs.
  NameSet CutsOf(const Net& net) const {
    NameSet inputs;
    for (const std::string& name : FreeNames(net)) inputs.Insert(name);
    NameSet cuts;
    for (const Feed& feed : request_.feeds) {
      if (!inputs.Contains(feed.name)) cuts.Insert(feed.name);
    }
    return cuts;
  }

  void AddInitNet(const Net& init) {
    const NameSet cuts = CutsOf(init);
    const std::vector<std::string> written = WrittenNames(init);
    const auto is_fed = [&](const std::string& name) { return feeds_.contains(name); };
    if (std::ranges::none_of(written, is_fed) && cuts.size() == feeds_.size()) return;

    AddNet(init, cuts);
    std::unordered_set<const Value*> affected;
    const auto is_affected = [&](const Value* value) {
      return value != nullptr && (value->fed || affected.contains(value));
    };
    for (const Node& node : graph_.nodes()) {
      if (std::ranges::any_of(node.inputs, is_affected)) affected.insert(node.outputs.begin(), node.outputs.end());
    }
    // Forgetting a name makes the predict net read it from `constants`.
    for (const std::string& name : written) {
      if (!is_affected(bindings_[name])) bindings_[name] = nullptr;
    }
  }

  // The last write of each name in `cuts` gives way to the feed of that name.
  void AddNet(const Net& net, const NameSet& cuts) {
    std::unordered_map<std::string_view, size_t> last_write;
    for (size_t i = 0; i < net.ops.size(); ++i) {
      for (const std::string& name : net.ops[i].outputs) {
        if (cuts.Contains(name)) last_write[name] = i;
      }
    }
    const std::vector<bool> is_exact =
        MayRound(net) ? KeptExact(net, graph_.runtime().keep_exact) : std::vector<bool>(net.ops.size(), true);
    for (size_t i = 0; i < net.ops.size(); ++i) {
      AddOp(net, i, is_exact[i] ? Precision::kExact : Precision::kFast);
      for (const std::string& name : net.ops[i].outputs) {
        if (cuts.Contains(name) && last_write[name] == i) bindings_[name] = feeds_.at(name);
      }
    }
  }

  // Weights are computed exactly: by a model's init net, and by a workspace's net that is fed nothing.
  bool MayRound(const Net& net) const {
    if (request_.owner != nullptr) return request_.owner->precision == Precision::kFast;
    const bool computes_weights = request_.init != nullptr ? &net == request_.init : request_.feeds.empty();
    return graph_.runtime().precision == Precision::kFast && !computes_weights;
  }

  void AddOp(const Net& net, size_t index, Precision precision) {
    const Op& op = net.ops[index];
    Node node;
    node.origin = {op.name.empty() && !op.outputs.empty() ? op.outputs[0] : op.name, Locate(net, index)};
    try {
      node.schema = &Registry::Global().SchemaOf(op);
      C2L_CHECK(std::ranges::count(op.outputs, "") < std::ssize(op.outputs), "the operator has no output");
      node.device = DeviceOf(op, net);
    } catch (const Error& error) {
      Fail(node.origin.location, ": ", error);
    }
    node.precision = precision;
    node.args = op.args;
    node.captures = CapturedNames(op);
    std::vector<Value*> captured;
    captured.reserve(node.captures.size());
    for (const std::string& name : op.inputs) node.inputs.push_back(name.empty() ? nullptr : &Read(name));
    for (const std::string& name : node.captures) captured.push_back(&Read(name));
    for (const std::string& name : op.outputs) {
      node.outputs.push_back(name.empty() ? nullptr : &graph_.AddValue(name));
      if (!name.empty()) bindings_[name] = node.outputs.back();
    }
    graph_.Append(std::move(node), captured);
  }

  Device* DeviceOf(const Op& op, const Net& net) const {
    const Runtime& runtime = graph_.runtime();
    if (!op.device.empty()) return OpenDevice(op.device, runtime.use);
    Device* const outer = request_.owner != nullptr ? request_.owner->device : runtime.device;
    return outer == nullptr && !net.device.empty() ? OpenDevice(net.device, runtime.use) : outer;
  }

  // A name with no source gets a value with none, which is an error only if a fetch turns out to need it.
  Value& Read(const std::string& name) {
    Value*& value = bindings_[name];
    if (value == nullptr) {
      const Blob* constant = request_.constants(name);
      value = constant != nullptr ? &graph_.AddConstant(*constant, name) : &graph_.AddValue(name);
    }
    return *value;
  }

  void CheckNothingIsMissing() const {
    std::vector<std::string> problems;
    for (const Value& value : graph_.values()) {
      if (value.fed || value.constant || value.producer != nullptr) continue;
      if (!value.uses.empty()) {
        problems.push_back(
            StrCat(Quoted(value.name), " was not fed, and ", value.uses.front().node->origin.location, " reads it"));
      } else if (value.fetched) {
        problems.push_back(StrCat(Quoted(value.name), " is to be fetched, but was not fed and no operator writes it"));
      }
    }
    C2L_CHECK(problems.empty(), Join(problems, "\n"));
  }

  const GraphRequest& request_;
  Graph& graph_;
  std::unordered_map<std::string, Value*> feeds_;
  NameMap<Value*> bindings_;  // The current version of each name, or null.
};

}  // namespace

DType HalfTypeOf(const Blob& feed) {
  return feed.is_tensor() && kHalfTypes.Contains(feed.tensor().dtype()) ? feed.tensor().dtype() : DType::kUndefined;
}

void BuildGraph(const GraphRequest& request, Graph& graph) { Builder(request, graph).Build(); }

}  // namespace caffe2_lite
