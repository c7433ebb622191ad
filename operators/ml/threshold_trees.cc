#include "operators/ml/threshold_trees.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <unordered_map>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

// So the kernels can number everything in 32 bits.
constexpr int64_t kMaxCount = 1 << 28;

void CheckIndex(std::string_view what, int64_t index, int64_t count) {
  C2L_CHECK(index >= 0 && index < count, "a tree names ", what, " ", index, ", which is not in [0, ", count, ")");
}

void CheckIndices(const TreeList& trees) {
  C2L_CHECK(std::max({trees.roots.size(), trees.nodes.size(), trees.votes.size()}) < kMaxCount,
            "the trees are too large");
  C2L_CHECK(!trees.leaf_offsets.empty() && trees.leaf_offsets.front() == 0 &&
                std::ranges::is_sorted(trees.leaf_offsets) && trees.leaf_offsets.back() == std::ssize(trees.votes),
            "leaf_offsets must ascend from 0 to the number of weights, ", trees.votes.size());
  const auto check = [&](TreeList::Branch branch) {
    CheckIndex(branch.is_leaf ? "leaf" : "node", branch.index,
               branch.is_leaf ? std::ssize(trees.leaf_offsets) - 1 : std::ssize(trees.nodes));
  };
  std::ranges::for_each(trees.roots, check);
  for (const TreeList::Node& node : trees.nodes) {
    CheckIndex("feature", node.feature, kMaxCount);
    check(node.if_true);
    check(node.if_false);
  }
  for (const TreeList::Vote& vote : trees.votes) CheckIndex("target", vote.target, trees.targets);
}

// Takes away nodes that nothing leads to for as long as there are any. What is left then lies on or below a cycle.
void CheckForCycles(std::span<const TreeList::Node> nodes) {
  std::vector<int64_t> parents(nodes.size());
  for (const TreeList::Node& node : nodes) {
    for (const TreeList::Branch& child : {node.if_true, node.if_false}) {
      if (!child.is_leaf) ++parents[child.index];
    }
  }
  std::vector<int64_t> taken;
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    if (parents[i] == 0) taken.push_back(i);
  }
  for (size_t i = 0; i < taken.size(); ++i) {
    for (const TreeList::Branch& child : {nodes[taken[i]].if_true, nodes[taken[i]].if_false}) {
      if (!child.is_leaf && --parents[child.index] == 0) taken.push_back(child.index);
    }
  }
  C2L_CHECK(taken.size() == nodes.size(), "the trees have a cycle, which leads to inner node ",
            std::ranges::max_element(parents) - parents.begin());
}

}  // namespace

ThresholdTrees::ThresholdTrees(const TreeList& trees) : roots(trees.roots), nodes(trees.nodes.size()) {
  using enum TreeList::Test;
  CheckIndices(trees);
  CheckForCycles(trees.nodes);
  std::unordered_map<int64_t, uint32_t> numbers;
  for (size_t i = 0; i < trees.nodes.size(); ++i) {
    const TreeList::Node& node = trees.nodes[i];
    const auto threshold = [&](bool equal_is_high, bool nan_is_high, TreeList::Branch low, TreeList::Branch high) {
      const auto [number, is_new] = numbers.try_emplace(node.feature, columns.size());
      if (is_new) columns.push_back({static_cast<uint32_t>(node.feature)});
      const auto nearest = static_cast<float>(node.split);
      const bool nearest_is_high = nearest > node.split || (equal_is_high && nearest == node.split);
      return Node{number->second,
                  OrderedKey(nearest) - (nearest_is_high ? 1 : 0),
                  OrderedKey(node.split) - (equal_is_high ? 1 : 0),
                  nan_is_high,
                  low,
                  high};
    };
    if (std::isnan(node.split)) {
      const TreeList::Branch always = node.nan_is_true ? node.if_true : node.if_false;
      nodes[i] = threshold(false, false, always, always);  // Any key will do.
    } else if (node.test == kAtMost || node.test == kLess) {
      nodes[i] = threshold(node.test == kLess, !node.nan_is_true, node.if_true, node.if_false);
    } else if (node.test == kAtLeast || node.test == kGreater) {
      nodes[i] = threshold(node.test == kAtLeast, node.nan_is_true, node.if_false, node.if_true);
    } else {
      const TreeList::Branch equal = node.test == kEqual ? node.if_true : node.if_false;
      const TreeList::Branch unequal = node.test == kEqual ? node.if_false : node.if_true;
      nodes[i] = threshold(true, node.nan_is_true == (node.test == kEqual), unequal, {false, std::ssize(nodes)});
      nodes.push_back(threshold(false, false, equal, unequal));
    }
  }
  ChooseNanKeys();
}

// The key is just above every split at which a NaN goes high. That often suits the other nodes too: LightGBM, unless it
// was trained with NaNs, treats them as zeros.
void ThresholdTrees::ChooseNanKeys() {
  for (const Node& node : nodes) {
    if (!node.nan_is_high) continue;
    Column& column = columns[node.column];
    column.float_nan_key = std::max(column.float_nan_key, node.float_split + 1);
    column.double_nan_key = std::max(column.double_nan_key, node.double_split + 1);
  }
  std::vector<uint32_t> second_columns(columns.size());
  for (Node& node : nodes) {
    const Column first = columns[node.column];
    if (node.nan_is_high || (first.float_nan_key <= node.float_split && first.double_nan_key <= node.double_split))
      continue;
    uint32_t& second = second_columns[node.column];
    if (second == 0) {
      second = static_cast<uint32_t>(columns.size());
      columns.push_back({first.feature});
    }
    node.column = second;
  }
}

}  // namespace caffe2_lite
