// What GroupedMatMul shares with its tuned twin. Each row of X is multiplied by the matrices that its indices choose.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "caffe2_lite/operator/operator.h"
#include "caffe2_lite/operator/schema.h"

namespace caffe2_lite {

struct GroupedMatMulArgs {
  enum Input : uint8_t { kX, kWeights, kIndices, kBias };

  explicit GroupedMatMulArgs(const Args& args) : transposed(args.Int("transB", 0) != 0) {}

  // Checks the inputs and sets the output, which is [rows, choices, N].
  void ShapeOutput(PrepareContext& ctx) const;
  void Sizes(SizeContext& ctx) const;

  bool transposed;  // W is [groups, N, K], and not [groups, K, N].
};

// Sorts the choices by group, so that all the rows of a group go through its matrix together. A choice is a position in
// the indices, and so a row of the result.
class ChoicesByGroup {
 public:
  explicit ChoicesByGroup(PrepareContext& ctx);

  // Throws if an index names no group.
  void Sort(const RunContext& run) const;

  // These two follow Sort. The second is a part of the first.
  std::span<const int64_t> All(const RunContext& run) const;
  std::span<const int64_t> Of(const RunContext& run, int64_t group) const;

  int64_t groups() const { return groups_; }
  int64_t size() const { return choices_; }
  // The row of X.
  int64_t RowOf(int64_t choice) const { return choice / choices_per_row_; }

 private:
  int64_t GroupOf(const RunContext& run, int64_t choice) const;

  bool has_wide_indices_;
  int64_t groups_;
  int64_t choices_;
  int64_t choices_per_row_;
  // Scratch memory.
  size_t ends_;  // For each group, where its choices end in the order.
  size_t order_;
};

}  // namespace caffe2_lite
