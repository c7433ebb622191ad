#include "onnx_export/cut.h"

#include <memory>
#include <unordered_map>
#include <utility>

#include "caffe2_lite/net/dependencies.h"
#include "caffe2_lite/translation/unique_names.h"

namespace caffe2_lite {
namespace {

// The names that the blobs of one net go by from here on.
struct Scope {
  std::string Find(const std::string& name) const {
    if (const auto found = names.find(name); found != names.end()) return found->second;
    return outer != nullptr ? outer->Find(name) : name;
  }

  const Scope* outer = nullptr;
  std::unordered_map<std::string, std::string> names = {};
};

class Renamer {
 public:
  Renamer(const NetPair& nets, std::span<const std::string> feeds) {
    for (const std::string& name : feeds) feeds_.Insert(name);
    for (const Net* net : {&nets.init, &nets.predict}) {
      names_.Reserve(*net);
      for (const std::string& name : FreeNames(*net)) {
        if (defined_.Insert(name)) unfilled_.Insert(name);
      }
      for (const Op& op : net->ops) {
        for (const std::string& name : op.outputs) {
          defined_.Insert(name);
          ++writes_left_[name];
        }
      }
    }
  }

  // As in a Program, a feed is what a net first reads of that name, or else takes the place of its last write.
  void Add(const Net& net, Net& whole) {
    NameSet free;
    for (const std::string& name : FreeNames(net)) free.Insert(name);
    NameMap<const Op*> last_writer;
    for (const Op& op : net.ops) {
      for (const std::string& name : op.outputs) last_writer[name] = &op;
    }
    for (const Op& op : net.ops) {
      for (std::string& name : whole.ops.emplace_back(WithReads(op, top_)).outputs) {
        if (name.empty()) continue;
        const bool keeps_name = --writes_left_[name] == 0 && !feeds_.Contains(name) && !unfilled_.Contains(name);
        const bool is_cut = feeds_.Contains(name) && !free.Contains(name) && last_writer[name] == &op;
        const std::string given = std::exchange(name, keeps_name ? name : names_.New(name));
        top_.names[given] = is_cut ? given : name;
      }
    }
  }

  std::string Find(const std::string& name) const { return top_.Find(name); }

 private:
  Op WithReads(const Op& op, const Scope& scope) {
    Op renamed = op;
    for (std::string& name : renamed.inputs) name = scope.Find(name);
    for (const auto& [argument, value] : op.args) {
      if (const auto* subnet = std::get_if<std::shared_ptr<const Net>>(&value)) {
        renamed.args.Set(argument, std::make_shared<const Net>(RenameSubnet(**subnet, scope)));
      }
    }
    return renamed;
  }

  Net RenameSubnet(Net net, const Scope& outer) {
    Scope scope = {&outer};
    const auto define = [&](std::vector<std::string>& names) {
      for (std::string& name : names) {
        if (name.empty()) continue;
        const std::string given = std::exchange(name, defined_.Insert(name) ? name : names_.New(name));
        scope.names[given] = name;
      }
    };
    define(net.inputs);
    for (Op& op : net.ops) {
      op = WithReads(op, scope);
      define(op.outputs);
    }
    for (std::string& name : net.outputs) name = scope.Find(name);
    for (ValueInfo& info : net.output_info) info.name = scope.Find(info.name);
    return net;
  }

  UniqueNames names_;
  NameSet feeds_;
  NameSet defined_;
  NameSet unfilled_;  // Read before any net writes them.
  NameMap<int> writes_left_;
  Scope top_;
};

}  // namespace

Net CutModel(const NetPair& nets, std::span<const std::string> feeds, std::span<const std::string> fetches) {
  Renamer renamer(nets, feeds);
  Net whole;
  renamer.Add(nets.init, whole);
  renamer.Add(nets.predict, whole);
  for (const std::string& name : fetches) whole.outputs.push_back(renamer.Find(name));

  Net cut = {.name = nets.predict.name, .outputs = whole.outputs, .metadata = nets.predict.metadata};
  for (const size_t position : OpsNeededFor(whole, {}, whole.outputs))
    cut.ops.push_back(std::move(whole.ops[position]));
  cut.inputs = FreeNames(cut);
  return cut;
}

}  // namespace caffe2_lite
