#pragma once

#include <deque>
#include <span>
#include <vector>

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// A Graph's nodes by position, and all else that planning needs to know of it whatever the shapes. Planning follows a
// run, which has emptied the caches, so this lies in flat arrays in the order in which it is read.
struct Schedule {
  struct Constant {
    TensorInfo info;
    Tensor tensor;
  };

  // One input or output of one node.
  struct Port {
    const Value* value = nullptr;        // Null if it is left out.
    const Constant* constant = nullptr;  // For a constant tensor. Equal small ones are one object.
    int source = -1;                     // For an input that a node computes, the index of that output's port.
    int last_use = -1;
    bool is_read_while_preparing = false;
    int id = -1;  // The value's.
  };

  struct Entry {
    const Node* node;
    int kind;  // Nodes of one kind have the same type, arguments and outputs.
    // Indices of ports.
    int first_input;
    int first_output;
    int end;
    bool is_dynamic;
    bool is_random;
    bool is_identity;
    bool writes_state;
    Device* device;
    Device* next_device = nullptr;  // The first that a node from this one on asks for.
  };

  explicit Schedule(const Graph& graph);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  int size() const { return static_cast<int>(entries.size()); }
  std::span<const Port> InputsOf(const Entry& entry) const {
    return std::span(ports).subspan(entry.first_input, entry.first_output - entry.first_input);
  }
  std::span<const Port> OutputsOf(const Entry& entry) const {
    return std::span(ports).subspan(entry.first_output, entry.end - entry.first_output);
  }
  Device* DeviceFrom(int position) const { return position < size() ? entries[position].next_device : nullptr; }

  std::vector<Entry> entries;
  std::vector<Port> ports;
  std::vector<int> last_use;  // By value id: the position of its last reader, size() if fetched, -1 if unused.

 private:
  void CompletePorts();

  std::deque<Constant> distinct_constants_;
};

}  // namespace caffe2_lite
