#include "caffe2_lite/execution/schedule.h"

#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/operator/identity.h"
#include "caffe2_lite/operator/randomness.h"
#include "caffe2_lite/operator/state_writer.h"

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
  key.Add(node.precision);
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

Schedule::Schedule(const Graph& graph) : last_use(graph.values().size(), -1) {
  std::unordered_map<std::string, int> kinds;
  std::vector<int> sources(graph.values().size(), -1);
  const auto next_port = [&] { return static_cast<int>(ports.size()); };
  for (const Node& node : graph.nodes()) {
    const int first_input = next_port();
    for (const Value* input : node.inputs) {
      const bool is_read = node.schema->ReadsValueOf(next_port() - first_input);
      ports.push_back(input != nullptr ? Port{input, nullptr, sources[input->id], -1, is_read} : Port{});
      if (input != nullptr) last_use[input->id] = size();
    }
    const int first_output = next_port();
    for (const Value* output : node.outputs) {
      if (output != nullptr) sources[output->id] = next_port();
      ports.push_back({output});
    }
    entries.push_back({&node, kinds.try_emplace(KindOf(node), size()).first->second, first_input, first_output,
                       next_port(), node.schema->is_dynamic(), IsRandom(node.type(), node.args), IsIdentity(*node.op),
                       WritesState(*node.op), node.device});
  }
  for (int i = size() - 1; i >= 0; --i) {
    entries[i].next_device = entries[i].device != nullptr ? entries[i].device : DeviceFrom(i + 1);
  }
  for (const Value* fetch : graph.fetches()) last_use[fetch->id] = size();
  CompletePorts();
}

void Schedule::CompletePorts() {
  std::unordered_map<std::string, const Constant*> distinct;
  for (Port& port : ports) {
    if (port.value == nullptr) continue;
    port.id = port.value->id;
    port.last_use = last_use[port.id];
    const Tensor* tensor = port.value->tensor();
    if (tensor == nullptr) continue;
    Key key;
    key.Add(*tensor);
    const Constant*& constant = distinct[key.bytes];
    if (constant == nullptr) constant = &distinct_constants_.emplace_back(Constant{InfoOf(*tensor), *tensor});
    port.constant = constant;
  }
}

}  // namespace caffe2_lite
