#pragma once

#include <deque>
#include <vector>

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// A Graph's nodes by position, and all else that planning needs to know of it whatever the shapes.
struct Schedule {
  struct Traits {
    int kind;  // Nodes of one kind have the same type, arguments and outputs.
    bool is_random;
    bool is_identity;
  };

  struct Constant {
    TensorInfo info;
    Tensor tensor;
  };

  explicit Schedule(const Graph& graph);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  int size() const { return static_cast<int>(nodes.size()); }

  // By position.
  std::vector<const Node*> nodes;
  std::vector<Traits> traits;

  // By value id.
  std::vector<int> last_use;               // The position of its last reader, size() if fetched, -1 if unused.
  std::vector<const Constant*> constants;  // Null unless it is a constant tensor. Equal small ones are one object.

 private:
  void AddConstants(const Graph& graph);

  std::deque<Constant> distinct_constants_;
};

}  // namespace caffe2_lite
