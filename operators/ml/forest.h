// Decision trees, laid out to be walked without branches.
#pragma once

#include <cstdint>
#include <vector>

namespace caffe2_lite {

// Trees as a model lists them. They may share nodes and leaves.
struct TreeList {
  // Numbered as in ONNX.
  enum class Test : uint8_t { kAtMost, kLess, kAtLeast, kGreater, kEqual, kUnequal };

  struct Branch {
    bool is_leaf;
    int64_t index;
  };
  struct Node {
    Test test;
    bool nan_is_true;
    int64_t feature;
    double split;
    Branch if_true;
    Branch if_false;
  };
  struct Vote {
    int64_t target;
    double weight;
  };

  std::vector<Branch> roots;
  std::vector<Node> nodes;
  std::vector<Vote> votes;
  std::vector<int64_t> leaf_offsets;  // Leaf i casts the votes from offset i up to offset i + 1.
  int64_t targets = 0;
};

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

  // Fills scores[samples, targets] from x[samples, stride], which is float or double. A sample's votes count in the
  // order of the trees, whichever samples come with it. A target without any scores 0.
  template <class T>
  void Score(const T* x, int64_t samples, int64_t stride, double* scores) const;

 private:
  // The two children of a node lie side by side, so a step is `next + (false_if >> outcome & 1)`, where the outcome of
  // comparing the feature with the split is one of four. A leaf is its own `next` whatever the outcome.
  struct Slot {
    double split;  // In a leaf, the bits of its Votes.
    uint32_t feature : 28;
    uint32_t false_if : 4;
    uint32_t next;
  };
  struct Votes {
    uint32_t begin;
    uint32_t end;
  };

  bool is_additive() const { return aggregate_ == Aggregate::kAverage || aggregate_ == Aggregate::kSum; }
  // Appends the slot for a node or leaf.
  void Place(const TreeList& trees, TreeList::Branch branch);
  void Count(const Slot& leaf, double* scores) const;

  std::vector<Slot> slots_;
  std::vector<TreeList::Vote> votes_;
  int64_t trees_;
  int64_t targets_;
  int64_t features_ = 1;
  Aggregate aggregate_;
};

}  // namespace caffe2_lite
