#include "operators/ml/forest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {
namespace {

// A tree is fetched once for a group of samples, whose keys should stay in the L2 cache.
constexpr int64_t kMaxGroup = 256;
constexpr int64_t kGroupKeys = 32 * 1024;
// The walks of one sample that pay for another thread.
constexpr int64_t kTreesPerTask = 256;

}  // namespace

// The roots come first, and then the children of each node in turn. A node that two others share is in two slots,
// which lead to the same children.
Forest::Forest(TreeList trees, Aggregate aggregate)
    : trees_(std::ssize(trees.roots)), targets_(trees.targets), aggregate_(aggregate) {
  ThresholdTrees thresholds(trees);
  double_splits_.resize(RoundUp(trees_, 2) + 2 * thresholds.nodes.size());
  words_.resize(WordOf(double_splits_.size()));
  for (int64_t tree = 0; tree < trees_; ++tree) Place(thresholds, thresholds.roots[tree], tree);
  for (size_t slot = RoundUp(trees_, 2); const ThresholdTrees::Node& node : thresholds.nodes) {
    Place(thresholds, node.low, slot++);
    Place(thresholds, node.high, slot++);
  }
  masks_ = LeafMasks::IfFaster(thresholds);
  columns_ = std::move(thresholds.columns);
  for (const ThresholdTrees::Column& column : columns_) features_ = std::max<int64_t>(features_, column.feature + 1);

  const auto is_not_one_vote = [](int64_t begin, int64_t end) { return end != begin + 1; };
  if (!is_additive() || std::ranges::adjacent_find(trees.leaf_offsets, is_not_one_vote) != trees.leaf_offsets.end())
    leaf_offsets_.assign(trees.leaf_offsets.begin(), trees.leaf_offsets.end());
  votes_ = std::move(trees.votes);
}

void Forest::Place(const ThresholdTrees& trees, TreeList::Branch branch, size_t slot) {
  uint32_t* const words = &words_[WordOf(slot)];
  if (branch.is_leaf) {
    words[kFloatSplit] = static_cast<uint32_t>(branch.index);
    words[kNext] = WordOf(slot);
  } else {
    const ThresholdTrees::Node& node = trees.nodes[branch.index];
    words[kFloatSplit] = node.float_split;
    words[kKey] = (node.column + 1) * kLanes;
    words[kNext] = WordOf(RoundUp(trees_, 2) + 2 * branch.index);
    double_splits_[slot] = node.double_split;
  }
}

int64_t Forest::GroupSize(int64_t samples) const {
  if (samples < kLanes) return std::max<int64_t>(samples, 1);
  const int64_t most = std::clamp<int64_t>(kGroupKeys / keys_per_block() * kLanes, kLanes, kMaxGroup);
  return RoundUp(CeilDiv(samples, CeilDiv(samples, most)), kLanes);
}

// The keys, and then the leaves of one sample.
int64_t Forest::ScratchBytes(int64_t samples) const {
  const int64_t keys = CeilDiv(samples, kLanes) * keys_per_block();
  return RoundUp(keys * int64_t{sizeof(uint64_t)} + (trees_ + kLanes) * int64_t{sizeof(uint32_t)}, 64);
}

template <class T>
void Forest::LoadKeys(const T* sample, KeyOf<T>* keys) const {
  *keys = 0;
  for (const ThresholdTrees::Column& column : columns_) *(keys += kLanes) = column.Key(sample[column.feature]);
}

// Inlined, it would not have the registers that it needs.
template <int kKeyStep, class Key>
[[gnu::noinline]] void Forest::Walk(const Key* keys, size_t first, size_t last, uint32_t* leaves) const {
  const uint32_t* const words = words_.data();
  const uint64_t* const double_splits = double_splits_.data();
  std::array<uint32_t, kLanes> at;
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) at[lane] = WordOf(kKeyStep == 0 ? std::min(first + lane, last) : first);
  const auto field = [&](int lane, Field name) { return words[size_t{at[lane]} + name]; };
  for (uint32_t any_key = 1; any_key != 0;) {
#pragma GCC unroll 16
    for (int i = 0; i < 2 * kLanes; ++i) {
      const int lane = i % kLanes;
      const Key split = sizeof(Key) == sizeof(float) ? field(lane, kFloatSplit) : double_splits[SlotAt(at[lane])];
      at[lane] = field(lane, kNext) + (keys[size_t{field(lane, kKey)} + lane * kKeyStep] > split ? 1U : 0U);
    }
    any_key = 0;
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) any_key |= field(lane, kKey);
  }
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) leaves[lane] = field(lane, kFloatSplit);
}

[[gnu::always_inline]] inline void Forest::Count(uint32_t leaf, double* scores) const {
  if (leaf_offsets_.empty()) {
    scores[votes_[leaf].target] += votes_[leaf].weight;
    return;
  }
  const std::span votes(votes_.data() + leaf_offsets_[leaf], votes_.data() + leaf_offsets_[leaf + 1]);
  if (is_additive()) {
    for (const auto& [target, weight] : votes) scores[target] += weight;
    return;
  }
  for (const auto& [target, weight] : votes) {
    scores[target] =
        aggregate_ == Aggregate::kMin ? std::fmin(scores[target], weight) : std::fmax(scores[target], weight);
  }
}

void Forest::CountAll(std::span<const uint32_t> leaves, double* scores) const {
  if (targets_ > 1 || !leaf_offsets_.empty()) {
    for (const uint32_t leaf : leaves) Count(leaf, scores);
    return;
  }
  double sum = *scores;  // In memory, each addition would wait for the last to be stored.
  for (const uint32_t leaf : leaves) sum += votes_[leaf].weight;
  *scores = sum;
}

// All blocks go through one tree before the next, so that it stays in the cache.
template <class T>
void Forest::ScoreBlocks(const T* x, int64_t blocks, int64_t stride, double* scores, KeyOf<T>* keys) const {
  const int64_t block_keys = keys_per_block();
  const int64_t targets = targets_;
  for (int64_t i = 0; i < blocks * kLanes; ++i) LoadKeys(x + i * stride, keys + i / kLanes * block_keys + i % kLanes);
  for (int64_t tree = 0; tree < trees_; ++tree) {
    std::array<uint32_t, kMaxGroup> leaves;
    for (int64_t block = 0; block < blocks; ++block)
      Walk<1>(keys + block * block_keys, tree, tree, &leaves[block * kLanes]);
    if (targets == 1 && leaf_offsets_.empty()) {
      const TreeList::Vote* const votes = votes_.data();
      for (int64_t i = 0; i < blocks * kLanes; ++i) scores[i] += votes[leaves[i]].weight;
    } else {
      for (int64_t i = 0; i < blocks * kLanes; ++i) Count(leaves[i], scores + i * targets);
    }
  }
}

template <class T>
void Forest::FindLeaves(const T* sample, uint32_t* leaves, std::byte* scratch, int threads) const {
  if (masks_) {
    auto* const keys = reinterpret_cast<uint64_t*>(scratch);
    for (size_t i = 0; i < columns_.size(); ++i) keys[i] = columns_[i].Key<double>(sample[columns_[i].feature]);
    return masks_->FindLeaves(keys, leaves, threads);
  }
  auto* const keys = reinterpret_cast<KeyOf<T>*>(scratch);
  LoadKeys(sample, keys);
  ParallelForRanges(threads, trees_, kTreesPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t tree = begin; tree < end; tree += kLanes) Walk<0>(keys, tree, end - 1, leaves + tree);
  });
}

template <class T>
void Forest::Score(const T* x, int64_t samples, int64_t stride, double* scores, std::byte* scratch, int threads) const {
  const std::span all(scores, samples * targets_);
  std::ranges::fill(all, is_additive() ? 0 : std::numeric_limits<double>::quiet_NaN());
  const int64_t blocks = masks_ && masks_->beats_blocks() ? 0 : samples / kLanes;
  if (blocks > 0) ScoreBlocks(x, blocks, stride, scores, reinterpret_cast<KeyOf<T>*>(scratch));
  auto* const leaves = reinterpret_cast<uint32_t*>(scratch + keys_per_block() * sizeof(uint64_t));
  for (int64_t i = blocks * kLanes; i < samples; ++i) {
    FindLeaves(x + i * stride, leaves, scratch, threads);
    CountAll({leaves, static_cast<size_t>(trees_)}, scores + i * targets_);
  }
  for (double& score : all) {
    if (aggregate_ == Aggregate::kAverage && trees_ > 0) score /= static_cast<double>(trees_);
    if (!is_additive() && std::isnan(score)) score = 0;
  }
}

template void Forest::Score(const float*, int64_t, int64_t, double*, std::byte*, int) const;
template void Forest::Score(const double*, int64_t, int64_t, double*, std::byte*, int) const;

}  // namespace caffe2_lite
