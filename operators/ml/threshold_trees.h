// Decision trees as a model lists them, and in the one form that the kernels take.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>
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

// Features are compared as unsigned integers of the same order. Both zeros have one key.
template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class T>
KeyOf<T> OrderedKey(T x) {
  constexpr int kSignBit = 8 * sizeof(T) - 1;
  const auto bits = std::bit_cast<KeyOf<T>>(x + 0);
  return bits ^ (-(bits >> kSignBit) | KeyOf<T>{1} << kSignBit);
}

// Trees in which every test is `key > split`. A test for equality takes two nodes. A NaN has a key like any number's,
// and where no one key would send it the right way at every node, its feature is read as two columns.
struct ThresholdTrees {
  // Throws on an index that is out of range, and on a cycle.
  explicit ThresholdTrees(const TreeList& trees);

  struct Column {
    template <class T>
    KeyOf<T> Key(T value) const {
      const auto nan_key = static_cast<KeyOf<T>>(sizeof(T) == sizeof(float) ? float_nan_key : double_nan_key);
      return std::isnan(value) ? nan_key : OrderedKey(value);
    }

    uint32_t feature;
    uint32_t float_nan_key = 0;
    uint64_t double_nan_key = 0;
  };
  struct Node {
    uint32_t column;
    uint32_t float_split;
    uint64_t double_split;
    bool nan_is_high;
    TreeList::Branch low;
    TreeList::Branch high;
  };

  std::vector<Column> columns;
  std::vector<TreeList::Branch> roots;
  std::vector<Node> nodes;

 private:
  void ChooseNanKeys();
};

}  // namespace caffe2_lite
