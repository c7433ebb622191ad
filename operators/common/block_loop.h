// The loop nest under all element-wise operators.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "operators/common/row.h"

namespace caffe2_lite {

// Applies a list of element-wise functions over one shape, a block at a time, so that what passes between them stays in
// the first-level cache.
//
// A block is a part of a row or, where broadcasting leaves only short rows, several whole ones. An operand that is then
// neither contiguous nor a single element is first spread out in a buffer. The next block reuses that buffer if it
// needs the same elements, so an operand with one number for each of a few channels is spread only once.
class BlockLoop {
 public:
  static constexpr int kTemporary = -1;

  // A tensor that broadcasts to the loop's shape, or a result that only later steps read.
  struct Operand {
    DType dtype;
    ShapeView shape;
    int address;  // Its index among the addresses of a run, or kTemporary.
  };

  struct Step {
    ElementFunction function;
    int arity;
    std::array<int, Row::kMaxInputs> inputs;  // Operands, by index.
    int output;
  };

  // An output has the loop's shape, but for leading ones. At most a few dozen temporaries may be needed at a time, and
  // none may hold strings.
  BlockLoop(ShapeView shape, std::span<const Operand> operands, std::vector<Step> steps);

  // The last step's output may lie where an input of the same type and size does.
  void operator()(const void* const* addresses, int threads) const;

 private:
  // Where a step finds an operand's block.
  enum class Access : uint8_t { kContiguous, kRepeated, kSpread, kBuffer };

  struct Slot {
    int address;
    int width;
    Access access = Access::kBuffer;
    int buffer = 0;
  };

  class Walk;

  void MergeAxes(ShapeView shape, std::span<const Operand> operands);
  int AssignTemporaries();
  void ChooseBlocks(int temporaries, bool can_spread);
  // How a slot would be read in blocks that span the axes from `axis` on.
  Access AccessFrom(int slot, int axis) const;
  int rank() const { return static_cast<int>(lengths_.size()); }
  const int64_t* StridesOf(int slot) const { return &strides_[slot * row_of_strides_]; }

  std::vector<Step> steps_;
  std::vector<Slot> slots_;
  Shape lengths_;  // Without the axes of size 1, and with neighbours merged where every operand crosses them evenly.
  Shape strides_;  // For each slot, a row that begins with its stride along each axis.
  int row_of_strides_;

  // A block has up to `span_` positions of the axis `split_`, and all of each later axis, which are `inner_` elements.
  int split_ = 0;
  int64_t span_ = 1;
  int64_t inner_ = 1;
  int64_t blocks_ = 0;
  int64_t blocks_per_task_ = 1;
  int64_t buffer_bytes_ = 0;  // Of each buffer.
  bool pays_for_threads_ = false;
};

}  // namespace caffe2_lite
