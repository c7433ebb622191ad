#include "onnx_import/trees_by_id.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/net/list_argument.h"

namespace caffe2_lite {
namespace {

// In the order of TreeEnsemble's numbers.
constexpr std::array<std::string_view, 6> kModes = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                    "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
constexpr std::string_view kLeaf = "LEAF";

int64_t ModeNumber(const std::string& mode) {
  const auto* found = std::ranges::find(kModes, mode);
  C2L_CHECK(found != kModes.end(), "nodes_modes holds ", Quoted(mode), ", which is no mode");
  return found - kModes.begin();
}

// The list `name`, or the tensor that may stand for it.
std::vector<double> Reals(const Args& attributes, const std::string& name) {
  const Tensor list = OptionalListArgument(attributes, {name, name + "_as_tensor"}).value_or(Tensor());
  if (list.size() == 0) return {};
  if (list.dtype() == DType::kFloat64) return {list.data<double>(), list.data<double>() + list.size()};
  C2L_CHECK(list.dtype() == DType::kFloat32, name, " is ", list.dtype(), " but must be float32 or float64");
  return {list.data<float>(), list.data<float>() + list.size()};
}

template <class T>
std::vector<T> OfLength(std::string_view name, std::vector<T> list, size_t length) {
  C2L_CHECK(list.size() == length, name, " has ", list.size(), " elements but must have ", length);
  return list;
}

std::vector<int64_t> IntsOfLength(const Args& attributes, const std::string& name, size_t length) {
  return OfLength(name, attributes.Ints(name), length);
}

// The entries of the attributes `nodes_*`.
class Nodes {
 public:
  explicit Nodes(const Args& attributes)
      : modes_(attributes.Strings("nodes_modes")), trees_(IntsOfLength(attributes, "nodes_treeids", size())) {
    const std::vector<int64_t> ids = IntsOfLength(attributes, "nodes_nodeids", size());
    int64_t inner = 0;
    for (size_t i = 0; i < size(); ++i) {
      numbers_.push_back(IsLeaf(i) ? leaves_++ : inner++);
      by_id_.emplace_back(trees_[i], ids[i], i);
    }
    if (!std::ranges::is_sorted(by_id_)) std::ranges::sort(by_id_);
    const auto twice = std::ranges::adjacent_find(by_id_, {}, IdOf);
    C2L_CHECK(twice == by_id_.end(), "tree ", IdOf(*twice).first, " has two nodes with the id ", IdOf(*twice).second);
  }

  size_t size() const { return modes_.size(); }
  int64_t leaves() const { return leaves_; }
  const std::string& Mode(size_t entry) const { return modes_[entry]; }
  int64_t Tree(size_t entry) const { return trees_[entry]; }
  bool IsLeaf(size_t entry) const { return modes_[entry] == kLeaf; }
  // Among the leaves, or among the inner nodes.
  int64_t Number(size_t entry) const { return numbers_[entry]; }

  size_t Find(int64_t tree, int64_t id) const {
    const auto found = std::ranges::lower_bound(by_id_, std::pair(tree, id), {}, IdOf);
    C2L_CHECK(found != by_id_.end() && IdOf(*found) == std::pair(tree, id), "tree ", tree, " has no node with the id ",
              id);
    return std::get<2>(*found);
  }

  // The elements of a list that belong to inner nodes.
  template <class T>
  std::vector<T> Inner(std::string_view name, std::vector<T> list) const {
    std::vector<T> inner;
    list = OfLength(name, std::move(list), size());
    for (size_t i = 0; i < size(); ++i) {
      if (!IsLeaf(i)) inner.push_back(list[i]);
    }
    return inner;
  }

  // Sets the two arguments with which TreeEnsemble names these entries.
  void SetBranches(std::span<const size_t> entries, const char* numbers_name, const char* leafs_name,
                   Args& args) const {
    std::vector<int64_t> numbers;
    std::vector<int64_t> is_leaf;
    for (const size_t entry : entries) {
      numbers.push_back(Number(entry));
      is_leaf.push_back(IsLeaf(entry) ? 1 : 0);
    }
    args.Set(numbers_name, std::move(numbers));
    args.Set(leafs_name, std::move(is_leaf));
  }

 private:
  using Entry = std::tuple<int64_t, int64_t, size_t>;
  static std::pair<int64_t, int64_t> IdOf(const Entry& entry) { return {std::get<0>(entry), std::get<1>(entry)}; }

  std::vector<std::string> modes_;
  std::vector<int64_t> trees_;
  std::vector<int64_t> numbers_;
  std::vector<Entry> by_id_;  // Tree, id and entry, sorted.
  int64_t leaves_ = 0;
};

// The entry of one child of each inner node.
std::vector<size_t> Children(const Nodes& nodes, const Args& attributes, const std::string& name) {
  const std::vector<int64_t> ids = IntsOfLength(attributes, name, nodes.size());
  std::vector<size_t> children;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!nodes.IsLeaf(i)) children.push_back(nodes.Find(nodes.Tree(i), ids[i]));
  }
  return children;
}

// A tree's root is the first of its nodes that is no child. If all are, there is a cycle, which TreeEnsemble refuses.
std::vector<size_t> Roots(const Nodes& nodes, std::span<const size_t> if_true, std::span<const size_t> if_false) {
  std::vector<bool> is_child(nodes.size());
  for (size_t i = 0; i < if_true.size(); ++i) is_child[if_true[i]] = is_child[if_false[i]] = true;
  std::vector<size_t> roots;
  std::set<int64_t> rooted;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!is_child[i] && rooted.insert(nodes.Tree(i)).second) roots.push_back(i);
  }
  return roots;
}

Args ReadStructure(const Nodes& nodes, const Args& attributes) {
  std::vector<int64_t> modes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!nodes.IsLeaf(i)) modes.push_back(ModeNumber(nodes.Mode(i)));
  }
  Args args = {{"nodes_modes", std::move(modes)},
               {"nodes_splits", ListTensor(nodes.Inner("nodes_values", Reals(attributes, "nodes_values")))},
               {"nodes_featureids", nodes.Inner("nodes_featureids", attributes.Ints("nodes_featureids"))}};
  if (const char* name = "nodes_missing_value_tracks_true"; !attributes.Ints(name).empty()) {
    args.Set(name, nodes.Inner(name, attributes.Ints(name)));
  }
  const std::vector<size_t> if_true = Children(nodes, attributes, "nodes_truenodeids");
  const std::vector<size_t> if_false = Children(nodes, attributes, "nodes_falsenodeids");
  nodes.SetBranches(if_true, "nodes_truenodeids", "nodes_trueleafs", args);
  nodes.SetBranches(if_false, "nodes_falsenodeids", "nodes_falseleafs", args);
  nodes.SetBranches(Roots(nodes, if_true, if_false), "tree_roots", "tree_leafs", args);
  return args;
}

// Groups the votes by leaf. Old converters also gave weights to inner nodes, where no walk ends.
void ReadVotes(const Nodes& nodes, const Args& attributes, const std::string& prefix, TreesById& trees) {
  const std::vector<int64_t> targets = attributes.Ints(prefix + "_ids");
  const std::vector<int64_t> tree_ids = IntsOfLength(attributes, prefix + "_treeids", targets.size());
  const std::vector<int64_t> node_ids = IntsOfLength(attributes, prefix + "_nodeids", targets.size());
  const auto weights = OfLength(prefix + "_weights", Reals(attributes, prefix + "_weights"), targets.size());

  std::vector<std::pair<int64_t, size_t>> by_leaf;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (const size_t entry = nodes.Find(tree_ids[i], node_ids[i]); nodes.IsLeaf(entry)) {
      by_leaf.emplace_back(nodes.Number(entry), i);
    }
  }
  if (!std::ranges::is_sorted(by_leaf)) std::ranges::sort(by_leaf);
  std::vector<int64_t> offsets(nodes.leaves() + 1);
  for (const auto& [leaf, vote] : by_leaf) {
    ++offsets[leaf + 1];
    trees.targets.push_back(targets[vote]);
    trees.weights.push_back(weights[vote]);
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  trees.structure.Set("leaf_offsets", std::move(offsets));
}

}  // namespace

Args TreesById::ToArgs(int64_t target_count) const {
  Args args = structure;
  args.Set("n_targets", target_count);
  args.Set("leaf_targetids", targets);
  args.Set("leaf_weights", ListTensor(weights));
  args.Set("base_values", ListTensor(base_values));
  return args;
}

TreesById ReadTreesById(const Args& attributes, const std::string& prefix) {
  Reals(attributes, "nodes_hitrates");  // A hint for speed, of no use to a walk without branches.
  const Nodes nodes(attributes);
  TreesById trees = {ReadStructure(nodes, attributes), {}, {}, Reals(attributes, "base_values")};
  ReadVotes(nodes, attributes, prefix, trees);
  return trees;
}

}  // namespace caffe2_lite
