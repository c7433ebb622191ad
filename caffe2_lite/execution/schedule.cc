#include "caffe2_lite/execution/schedule.h"

#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

#include "caffe2_lite/base/deferred_tensor.h"
#include "caffe2_lite/operator/identity.h"
#include "caffe2_lite/operator/randomness.h"

namespace caffe2_lite {
namespace {

// Covers the axes, indices and pieces of shapes that exporters repeat in every layer.
constexpr size_t kMaxComparedBytes = 64;

// Bytes that are equal only if what was added is. A large tensor or a net is equal only to itself.
class Key {
 public:
  template <class T>
  void Add(T scalar) {
    bytes.append(reinterpret_cast<const char*>(&scalar), sizeof(scalar));
  }
  template <class T>
  void Add(const std::vector<T>& list) {
    Add(list.size());
    for (const T& element : list) Add(element);
  }
  void Add(const std::string& text) {
    Add(text.size());
    bytes += text;
  }
  void Add(const std::shared_ptr<const Net>& net) { AddAddress(net.get()); }
  void Add(const Tensor& tensor) {
    Add(tensor.dtype());
    Add(tensor.shape());
    if (tensor.dtype() == DType::kString || tensor.nbytes() > kMaxComparedBytes) return AddAddress(IdentityOf(tensor));
    bytes += std::string_view(static_cast<const char*>(tensor.raw_data()), tensor.nbytes());
  }
  void AddAddress(const void* address) { Add(reinterpret_cast<uintptr_t>(address)); }

  std::string bytes;
};

std::string KindOf(const Node& node) {
  Key key;
  key.AddAddress(node.schema);
  key.Add(node.outputs.size());
  for (const Value* output : node.outputs) key.Add(output != nullptr);
  for (const auto& [name, value] : node.args) {
    key.Add(name);
    key.Add(value.index());
    std::visit([&](const auto& held) { key.Add(held); }, value);
  }
  return std::move(key.bytes);
}

}  // namespace

Schedule::Schedule(const Graph& graph) : last_use(graph.values().size(), -1), constants(graph.values().size()) {
  std::unordered_map<std::string, int> kinds;
  for (const Node& node : graph.nodes()) {
    for (const Value* input : node.inputs) {
      if (input != nullptr) last_use[input->id] = size();
    }
    const int kind = kinds.try_emplace(KindOf(node), size()).first->second;
    traits.push_back({kind, IsRandom(node.type(), node.args), IsIdentity(*node.op)});
    nodes.push_back(&node);
  }
  for (const Value* fetch : graph.fetches()) last_use[fetch->id] = size();
  AddConstants(graph);
}

void Schedule::AddConstants(const Graph& graph) {
  std::unordered_map<std::string, const Constant*> distinct;
  for (const Value& value : graph.values()) {
    const Tensor* tensor = value.tensor();
    if (tensor == nullptr || value.uses.empty()) continue;
    Key key;
    key.Add(*tensor);
    const Constant*& constant = distinct[key.bytes];
    if (constant == nullptr) constant = &distinct_constants_.emplace_back(Constant{InfoOf(*tensor), *tensor});
    constants[value.id] = constant;
  }
}

}  // namespace caffe2_lite
