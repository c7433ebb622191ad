// Decision trees, laid out to be walked without branches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "operators/ml/leaf_masks.h"
#include "operators/ml/threshold_trees.h"

namespace caffe2_lite {

class Forest {
 public:
  // Numbered as in ONNX.
  enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };

  // Throws on an index that is out of range, and on a cycle.
  Forest(TreeList trees, Aggregate aggregate);

  int64_t trees() const { return trees_; }
  int64_t targets() const { return targets_; }
  // The fewest that a sample must have.
  int64_t features() const { return features_; }

  // How many of so many samples should be scored together. It is at least one.
  int64_t GroupSize(int64_t samples) const;
  // It is a multiple of a cache line.
  int64_t ScratchBytes(int64_t samples) const;

  // Fills scores[samples, targets] from x[samples, stride], which is float or double, for no more samples than a
  // GroupSize. A sample's votes count in the order of the trees, whichever samples come with it. A target without any
  // scores 0.
  template <class T>
  void Score(const T* x, int64_t samples, int64_t stride, double* scores, std::byte* scratch, int threads) const;

 private:
  // The walks that advance together. Each step waits for two loads, so a lone walk leaves the processor idle.
  static constexpr int kLanes = 8;

  // A node or leaf has a slot of three words. Two slots are interleaved, so the children of a node begin at
  // neighbouring words, and a step is `next + (keys[key] > split)`. The keys of kLanes samples are interleaved too, and
  // begin with a column of zeros. A leaf reads that, and so stays its own `next`. In place of a split it has its
  // number.
  enum Field : uint8_t { kFloatSplit = 0, kKey = 2, kNext = 4, kPairWords = 6 };
  // The first word of a slot, and the slot that begins at a word.
  static uint32_t WordOf(size_t slot) { return static_cast<uint32_t>(slot / 2 * kPairWords + slot % 2); }
  static uint32_t SlotAt(uint32_t word) { return word / (kPairWords / 2) + word % 2; }

  bool is_additive() const { return aggregate_ == Aggregate::kAverage || aggregate_ == Aggregate::kSum; }
  int64_t keys_per_block() const { return (std::ssize(columns_) + 1) * kLanes; }
  void Place(const ThresholdTrees& trees, TreeList::Branch branch, size_t slot);

  template <class T>
  void LoadKeys(const T* sample, KeyOf<T>* keys) const;
  // With a kKeyStep of 1, the lanes are the samples of a block in tree `first`. With 0 they are one sample in the trees
  // from `first` on, and spare ones repeat `last`.
  template <int kKeyStep, class Key>
  void Walk(const Key* keys, size_t first, size_t last, uint32_t* leaves) const;
  template <class T>
  void ScoreBlocks(const T* x, int64_t blocks, int64_t stride, double* scores, KeyOf<T>* keys) const;
  template <class T>
  void FindLeaves(const T* sample, uint32_t* leaves, std::byte* scratch, int threads) const;

  void Count(uint32_t leaf, double* scores) const;
  void CountAll(std::span<const uint32_t> leaves, double* scores) const;

  std::vector<ThresholdTrees::Column> columns_;
  std::vector<uint32_t> words_;
  std::vector<uint64_t> double_splits_;  // One for each slot.
  std::optional<LeafMasks> masks_;       // Where they beat the walks.
  std::vector<TreeList::Vote> votes_;
  std::vector<uint32_t> leaf_offsets_;  // Empty if leaf i just adds vote i.
  int64_t trees_;
  int64_t targets_;
  int64_t features_ = 1;
  Aggregate aggregate_;
};

}  // namespace caffe2_lite
