// From nets, with their names, to a Graph.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

struct Feed {
  std::string name;
  // Promises about every value that will be fed.
  std::optional<int> rank = {};
  DType dtype = DType::kUndefined;
  bool follows_halves = false;  // As of a Value.
};

// What to promise of a feed that nothing declares: its type if that is a half, since the rewrites must know of those.
DType HalfTypeOf(const Blob& feed);

struct GraphRequest {
  const Net& net;
  std::vector<Feed> feeds;
  std::vector<std::string> fetches;
  // The value of a name that is neither fed nor computed, or null. It must not change while the Graph lives.
  std::function<const Blob*(const std::string&)> constants;
  // If given, a feed may also stand in for a blob that either net computes. The init net has already put its results in
  // `constants`; those that depend on a feed are computed again.
  const Net* init = nullptr;
  // For a subnet, the node that it is in. Its operators run on that node's device, and not on the Runtime's.
  const Node* owner = nullptr;
};

// Fills `graph` with what the fetches need. Throws if that includes a blob which has no value.
void BuildGraph(const GraphRequest& request, Graph& graph);

}  // namespace caffe2_lite
