#include "operators/ml/forest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

// Slots hold feature numbers of 28 bits, and twice as many slots as nodes must be numbered in 32.
constexpr int64_t kMaxCount = 1 << 28;

// The walks that advance together. Each step waits for two loads, so a lone walk leaves the processor idle.
constexpr int kLanes = 8;

uint32_t Outcome(double value, double split) { return (value <= split ? 1 : 0) | (value >= split ? 2 : 0); }

// A bit for each Outcome.
enum : uint8_t { kIfNaN = 1, kIfLess = 2, kIfGreater = 4, kIfEqual = 8 };

uint32_t FalseOutcomes(const TreeList::Node& node) {
  constexpr std::array<uint8_t, 6> kByTest = {kIfGreater,         kIfGreater | kIfEqual, kIfLess,
                                              kIfLess | kIfEqual, kIfLess | kIfGreater,  kIfEqual};
  return kByTest[static_cast<size_t>(node.test)] | (node.nan_is_true ? 0 : kIfNaN);
}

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

// The roots come first, and then the children of each node in turn. A node that two others share is in two slots,
// which lead to the same children.
Forest::Forest(TreeList trees, Aggregate aggregate)
    : trees_(std::ssize(trees.roots)), targets_(trees.targets), aggregate_(aggregate) {
  CheckIndices(trees);
  CheckForCycles(trees.nodes);
  slots_.reserve(trees_ + 2 * trees.nodes.size());
  for (const TreeList::Branch& root : trees.roots) Place(trees, root);
  for (const TreeList::Node& node : trees.nodes) {
    Place(trees, node.if_true);
    Place(trees, node.if_false);
    features_ = std::max(features_, node.feature + 1);
  }
  votes_ = std::move(trees.votes);
}

void Forest::Place(const TreeList& trees, TreeList::Branch branch) {
  if (branch.is_leaf) {
    const Votes votes = {static_cast<uint32_t>(trees.leaf_offsets[branch.index]),
                         static_cast<uint32_t>(trees.leaf_offsets[branch.index + 1])};
    slots_.push_back({std::bit_cast<double>(votes), 0, 0, static_cast<uint32_t>(slots_.size())});
  } else {
    const TreeList::Node& node = trees.nodes[branch.index];
    slots_.push_back({node.split, static_cast<uint32_t>(node.feature), FalseOutcomes(node),
                      static_cast<uint32_t>(trees_ + 2 * branch.index)});
  }
}

void Forest::Count(const Slot& leaf, double* scores) const {
  const auto [begin, end] = std::bit_cast<Votes>(leaf.split);
  for (const auto& [target, weight] : std::span(votes_.data() + begin, end - begin)) {
    if (is_additive()) {
      scores[target] += weight;
    } else {
      scores[target] =
          aggregate_ == Aggregate::kMin ? std::fmin(scores[target], weight) : std::fmax(scores[target], weight);
    }
  }
}

// All samples go through one tree before the next, so that it stays in the cache. With few samples, the lanes of a
// group are in different trees.
template <class T>
void Forest::Score(const T* x, int64_t samples, int64_t stride, double* scores) const {
  const std::span all(scores, samples * targets_);
  std::ranges::fill(all, is_additive() ? 0 : std::numeric_limits<double>::quiet_NaN());
  const Slot* const slots = slots_.data();
  uint32_t tree = 0;
  int64_t sample = 0;
  for (int64_t left = trees_ * samples; left > 0; left -= kLanes) {
    std::array<uint32_t, kLanes> at;
    std::array<int64_t, kLanes> sample_of;
    std::array<const T*, kLanes> features;
    for (int lane = 0; lane < kLanes; ++lane) {
      at[lane] = tree;
      sample_of[lane] = sample;
      features[lane] = x + sample * stride;
      if (lane + 1 >= left) continue;  // Spare lanes repeat the last walk.
      if (++sample == samples) sample = 0;
      if (sample == 0) ++tree;
    }
    for (uint32_t moved = 1; moved != 0;) {
      moved = 0;
#pragma GCC unroll kLanes
      for (int lane = 0; lane < kLanes; ++lane) {
        const Slot& slot = slots[at[lane]];
        const uint32_t next = slot.next + ((slot.false_if >> Outcome(features[lane][slot.feature], slot.split)) & 1);
        moved |= next ^ std::exchange(at[lane], next);
      }
    }
    for (int lane = 0; lane < kLanes && lane < left; ++lane)
      Count(slots[at[lane]], scores + sample_of[lane] * targets_);
  }
  for (double& score : all) {
    if (aggregate_ == Aggregate::kAverage && trees_ > 0) score /= static_cast<double>(trees_);
    if (!is_additive() && std::isnan(score)) score = 0;
  }
}

template void Forest::Score(const float*, int64_t, int64_t, double*) const;
template void Forest::Score(const double*, int64_t, int64_t, double*) const;

}  // namespace caffe2_lite
