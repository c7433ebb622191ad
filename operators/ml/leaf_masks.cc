#include "operators/ml/leaf_masks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <tuple>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {
namespace {

constexpr int kWordBits = 64;
constexpr uint64_t kAllBits = ~uint64_t{0};

// Cycles for a sample, from forests of 100 to 1500 trees on 10 to 200 features. A walk takes nearly as many steps as
// its tree is deep, since it waits for those beside it. A lone sample's steps also wait for the L2 cache.
constexpr double kStepCycles = 1.3;
constexpr double kLoneStepCycles = 3;
constexpr double kListCycles = 45;
constexpr double kNodeCycles = 2;
constexpr double kWordCycles = 0.4;

// A node of a tree that is unfolded, so that nothing in it is shared.
struct UnfoldedNode {
  uint32_t column;
  uint32_t word;
  uint64_t split;
  uint64_t cleared;
};

struct UnfoldedTree {
  // Appends what is below a branch. Returns false if there are too many leaves.
  bool Add(const ThresholdTrees& trees, TreeList::Branch branch, int level) {
    if (level >= kWordBits || leaves.size() == kWordBits) return false;
    if (branch.is_leaf) {
      leaves.push_back(static_cast<uint32_t>(branch.index));
      depth = std::max(depth, level);
      return true;
    }
    const ThresholdTrees::Node& node = trees.nodes[branch.index];
    const size_t first = leaves.size();
    if (!Add(trees, node.low, level + 1)) return false;
    nodes.push_back({node.column, 0, node.double_split, kAllBits >> (kWordBits - (leaves.size() - first)) << first});
    return Add(trees, node.high, level + 1);
  }

  std::vector<uint32_t> leaves;
  std::vector<UnfoldedNode> nodes;
  int depth = 0;
};

}  // namespace

// Fills blocks with one tree after another.
class LeafMasks::Builder {
 public:
  void Add(const UnfoldedTree& tree) {
    if (used_bits_ + std::ssize(tree.leaves) > kWordBits) {
      if (block_.words == kMaxWords) FinishBlock();
      ++block_.words;
      used_bits_ = 0;
    }
    const auto word = static_cast<uint16_t>(block_.words - 1);
    block_.trees.push_back(
        {word, static_cast<uint16_t>(used_bits_), static_cast<uint32_t>(block_.leaf_numbers.size())});
    block_.leaf_numbers.insert(block_.leaf_numbers.end(), tree.leaves.begin(), tree.leaves.end());
    for (const UnfoldedNode& node : tree.nodes)
      nodes_.push_back({node.column, word, node.split, node.cleared << used_bits_});
    used_bits_ += std::ssize(tree.leaves);
  }

  void FinishBlock() {
    block_.words = RoundUp(block_.words, kWordGrain);
    std::ranges::sort(nodes_, {}, [](const UnfoldedNode& node) { return std::tuple(node.column, node.split); });
    for (auto begin = nodes_.begin(); begin != nodes_.end();) {
      const auto end = std::ranges::upper_bound(begin, nodes_.end(), begin->column, {}, &UnfoldedNode::column);
      AddList({begin, end});
      begin = end;
    }
    nodes_.clear();
    const int64_t next_tree = block_.first_tree + std::ssize(block_.trees);
    blocks.push_back(std::exchange(block_, {}));
    block_.first_tree = next_tree;
  }

  std::vector<Block> blocks;
  double cycles = 0;

 private:
  void AddList(std::span<const UnfoldedNode> nodes) {
    const int64_t prefixes = std::ssize(nodes) / kPrefixStep;
    block_.lists.push_back({nodes[0].column, static_cast<uint32_t>(block_.nodes.size()),
                            static_cast<uint32_t>(block_.prefix_splits.size()), static_cast<uint32_t>(prefixes)});
    std::vector<uint64_t> words(block_.words, kAllBits);
    for (int64_t count = 0; const UnfoldedNode& node : nodes) {
      block_.nodes.push_back({node.split, ~node.cleared});
      block_.node_words.push_back(static_cast<uint8_t>(node.word));
      words[node.word] &= ~node.cleared;
      if (++count % kPrefixStep != 0) continue;
      block_.prefix_splits.push_back(node.split);
      for (int64_t at = 0; at < block_.words; at += kWordGrain)
        std::copy_n(&words[at], kWordGrain, block_.prefix_words.emplace_back().begin());
    }
    block_.nodes.push_back({kAllBits, kAllBits});
    block_.node_words.push_back(0);
    cycles += kListCycles + kNodeCycles * static_cast<double>(std::min(std::ssize(nodes), kPrefixStep)) / 2 +
              kWordCycles * static_cast<double>(prefixes > 0 ? block_.words : 0);
  }

  Block block_;
  std::vector<UnfoldedNode> nodes_;
  int64_t used_bits_ = kWordBits;
};

std::optional<LeafMasks> LeafMasks::IfFaster(const ThresholdTrees& trees) {
  Builder builder;
  double steps = 0;
  size_t nodes = 0;
  for (const TreeList::Branch& root : trees.roots) {
    UnfoldedTree tree;
    if (!tree.Add(trees, root, 0)) return {};
    // Trees that share their nodes could unfold to many times the size of the model.
    nodes += tree.nodes.size();
    if (nodes > 2 * trees.nodes.size()) return {};
    builder.Add(tree);
    steps += tree.depth;
  }
  builder.FinishBlock();
  if (builder.cycles >= kLoneStepCycles * steps) return {};
  LeafMasks masks;
  masks.blocks_ = std::move(builder.blocks);
  masks.beats_blocks_ = builder.cycles < kStepCycles * steps;
  return masks;
}

void LeafMasks::Block::FindLeaves(const uint64_t* keys, uint32_t* leaves) const {
  alignas(Words) std::array<uint64_t, kMaxWords> bits;
  std::fill_n(bits.begin(), words, kAllBits);
  // The stored prefixes of several columns are read together, which hides the wait for each.
  constexpr size_t kTogether = 8;
  for (size_t first = 0; first < lists.size(); first += kTogether) {
    const size_t count = std::min(kTogether, lists.size() - first);
    std::array<const Words*, kTogether> prefixes;
    std::array<size_t, kTogether> next_nodes;
    size_t found = 0;
    for (size_t i = 0; i < count; ++i) {
      const List& list = lists[first + i];
      const uint64_t* const splits = prefix_splits.data() + list.first_prefix;
      const uint64_t key = keys[list.column];
      size_t passed = 0;
      for (size_t left = list.prefixes; left > 0; left /= 2)
        passed += (left - left / 2) & -static_cast<size_t>(key > splits[passed + left / 2]);
      next_nodes[i] = list.first_node + passed * kPrefixStep;
      __builtin_prefetch(&nodes[next_nodes[i]]);
      if (passed > 0) prefixes[found++] = &prefix_words[(list.first_prefix + passed - 1) * (words / kWordGrain)];
    }
    for (int64_t at = 0; found > 0 && at < words; at += kWordGrain) {
      std::array<uint64_t, kWordGrain> kept;
      std::copy_n(&bits[at], kWordGrain, kept.begin());
      for (const Words* const prefix : std::span(prefixes).first(found)) {
#pragma GCC unroll 16
        for (int64_t j = 0; j < kWordGrain; ++j) kept[j] &= prefix[at / kWordGrain][j];
      }
      std::ranges::copy(kept, &bits[at]);
    }
    const Node* const all = nodes.data();
    const uint8_t* const word_of = node_words.data();
    for (size_t i = 0; i < count; ++i) {
      const uint64_t key = keys[lists[first + i].column];
      for (size_t node = next_nodes[i]; key > all[node].split; ++node) bits[word_of[node]] &= all[node].kept;
    }
  }
  const uint32_t* const numbers = leaf_numbers.data();
  for (const Tree& tree : trees) *leaves++ = numbers[tree.first_leaf + std::countr_zero(bits[tree.word] >> tree.shift)];
}

void LeafMasks::FindLeaves(const uint64_t* keys, uint32_t* leaves, int threads) const {
  ParallelForRanges(threads, std::ssize(blocks_), 2, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) blocks_[i].FindLeaves(keys, leaves + blocks_[i].first_tree);
  });
}

}  // namespace caffe2_lite
