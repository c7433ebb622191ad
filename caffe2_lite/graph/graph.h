// A net in single-assignment form, cut down to given feeds and fetches. Rewrites edit it and Plans are made from it.
#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "caffe2_lite/blob.h"
#include "caffe2_lite/graph/fact.h"
#include "caffe2_lite/net/args.h"
#include "caffe2_lite/operator/schema.h"
#include "caffe2_lite/precision.h"

namespace caffe2_lite {

class Device;
struct Node;

// One input of one node.
struct Use {
  Node* node;
  size_t input;
};

// One version of a blob. It is fed, constant, or produced by a node. Its facts hold for any sizes of the feeds.
struct Value : Fact {
  int id = 0;
  std::string name;  // For messages only.
  Node* producer = nullptr;
  std::list<Use> uses;
  std::optional<Blob> constant;
  bool fed = false;
  bool fetched = false;
  // Its type is not known, but it comes from float16 or bfloat16: through a subnet, a sequence or a custom operator.
  bool follows_halves = false;

  bool MayBeHalf() const;
  // The producer, if it is of this type and this is its first output.
  Node* ProducedBy(std::string_view type) const;
  // Whether nothing but `node` can observe this value, and it does not come from another device.
  bool IsPrivateTo(const Node& node) const;
  // Null unless it is a constant tensor.
  const Tensor* tensor() const { return constant && constant->is_tensor() ? &constant->tensor() : nullptr; }
};

// Where a node came from, for messages and profiles. A node made by a rewrite has the origin of one that it replaces.
struct Origin {
  std::string name;
  std::string location;
};

struct Node {
  const Schema* schema = nullptr;
  Args args;
  // Null where an optional one is left out. The schema's inputs are followed by one for each of `captures`.
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<std::string> captures;  // The outer names that its subnets read.
  std::unique_ptr<OperatorBase> op;
  Origin origin;
  // Where it asks to run, and how it may multiply. A node made by a rewrite has its origin's.
  Device* device = nullptr;
  Precision precision = Precision::kExact;
  bool erased = false;
  uint64_t inferred_at = 0;  // A digest of what was known of its operands when its rules last ran.

  // The Graph's bookkeeping, so that an edit costs the same however wide the node is and however many share its inputs.
  std::list<Node>::iterator position;
  std::vector<std::list<Use>::iterator> input_uses;  // Each input's entry in the `uses` of its value.
  size_t used_output = 0;                            // The output that was last seen to be used.

  const std::string& type() const { return schema->type(); }
  Value& input(int index) const { return *inputs[index]; }
  Value& output(int index = 0) const { return *outputs[index]; }
  int num_own_inputs() const { return static_cast<int>(inputs.size() - captures.size()); }
  bool MayReadHalves() const;

  // Checks the operands, lists the optional ones that are not, and builds `op` from the arguments.
  void CreateOperator();
};

// What makes a node. Trailing optional inputs need not be listed.
struct NodeSpec {
  std::string_view type;
  std::vector<Value*> inputs;
  Args args = {};
  const Node* origin = nullptr;  // By default, the node that it is put before.
  size_t outputs = 1;
};

class Graph {
 public:
  explicit Graph(Runtime& runtime) : runtime_(runtime) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Runtime& runtime() const { return runtime_; }
  // In an order in which they can run. Erased nodes stay in the list, so that iterators survive, until Sweep.
  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  const std::deque<Value>& values() const { return values_; }
  const std::vector<Value*>& feeds() const { return feeds_; }
  const std::vector<Value*>& fetches() const { return fetches_; }

  // Building.
  Value& AddValue(std::string name);
  Value& AddFeed(std::string name);
  void AddFetch(Value& value);
  // Checks the operands and the arguments, builds the operator, and links the node in at the end.
  Node& Append(Node node, const std::vector<Value*>& captured) { return Link(nodes_.end(), std::move(node), captured); }

  // Editing. Whatever an edit leaves unused is erased at once, so `uses` is always exact.
  Value& AddConstant(Blob value, std::string name = {});
  // Adds a node just before `before`, infers its facts, and returns its first output.
  Value& Insert(const Node& before, NodeSpec spec);
  // Makes `value` the result of a new node, which reads what its producer computes and then the spec's inputs. Returns
  // the former.
  Value& Interpose(Value& value, NodeSpec spec);
  void SetInput(Node& node, int input, Value& value);
  // Makes the readers and the fetches of `old` see `replacement`, which must not itself be computed from `old`.
  void Replace(Value& old, Value& replacement);
  // Replaces the first outputs of `node` with those of a new node in its place, and returns the first.
  Value& Replace(Node& node, NodeSpec spec);

  // Erases what no fetch needs, and drops erased nodes from the list.
  void Sweep();

  // The types of the nodes that have been inserted and erased since the last call.
  struct Edits {
    std::vector<const Schema*> inserted;
    std::vector<const Schema*> erased;
  };
  Edits TakeEdits() { return std::exchange(edits_, {}); }

 private:
  Node& Link(std::list<Node>::const_iterator before, Node node, const std::vector<Value*>& captured);
  void EraseIfUnused(Value& value);

  Runtime& runtime_;
  std::list<Node> nodes_;
  std::deque<Value> values_;
  std::vector<Value*> feeds_;
  std::vector<Value*> fetches_;
  std::unordered_multimap<const Value*, size_t> fetch_positions_;
  Edits edits_;
};

}  // namespace caffe2_lite
