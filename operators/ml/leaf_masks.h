// Finds the leaves of many small trees on few features without walking them, in the manner of QuickScorer.
//
// A tree has a bit for each leaf, from low to high. A node whose key is above its split clears the bits of the leaves
// on its low side, and the lowest bit that stays is the leaf of the walk. The nodes of each column are sorted by split,
// so a key passes a prefix of them. The joint effect of every kPrefixStep-th prefix is stored, so a column costs a
// search, one pass over the bits and a few single nodes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "operators/ml/threshold_trees.h"

namespace caffe2_lite {

class LeafMasks {
 public:
  // Nothing if a tree has more than 64 leaves, or if walking one sample would be faster.
  static std::optional<LeafMasks> IfFaster(const ThresholdTrees& trees);

  // Whether it is also faster than walking many samples together.
  bool beats_blocks() const { return beats_blocks_; }

  // `keys` has a key of float64 for each column, and `leaves` gets one for each tree.
  void FindLeaves(const uint64_t* keys, uint32_t* leaves, int threads) const;

 private:
  class Builder;

  static constexpr int64_t kPrefixStep = 32;
  // A stored prefix takes this many words at most, and so 64 bytes for each node.
  static constexpr int64_t kMaxWords = 256;
  // Words are combined this many at a time.
  static constexpr int64_t kWordGrain = 16;

  struct alignas(64) Words : std::array<uint64_t, kWordGrain> {};
  struct Node {
    uint64_t split;
    uint64_t kept;  // The bits that it leaves in its word.
  };
  // The nodes of one column. One whose split no key is above follows the last.
  struct List {
    uint32_t column;
    uint32_t first_node;
    uint32_t first_prefix;
    uint32_t prefixes;
  };
  struct Tree {
    uint16_t word;
    uint16_t shift;
    uint32_t first_leaf;
  };
  // Consecutive trees, each within one word.
  struct Block {
    void FindLeaves(const uint64_t* keys, uint32_t* leaves) const;

    int64_t first_tree = 0;
    int64_t words = 0;
    std::vector<Tree> trees;
    std::vector<uint32_t> leaf_numbers;
    std::vector<List> lists;
    std::vector<Node> nodes;
    std::vector<uint8_t> node_words;
    std::vector<uint64_t> prefix_splits;  // That of the last node of each prefix.
    std::vector<Words> prefix_words;
  };

  std::vector<Block> blocks_;
  bool beats_blocks_ = false;
};

}  // namespace caffe2_lite
