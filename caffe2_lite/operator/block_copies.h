#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/device/kernel.h"

namespace caffe2_lite {

// The kernel of an operator that only copies contiguous blocks of bytes, as a Concat along the first axis does. The
// planner knows it by its type. Where a block is a whole operand, it may put that operand inside the other one, so that
// the block is in its place from the start: see execution/nesting.h.
class BlockCopies {
 public:
  struct Block {
    int input;
    int64_t from;
    int output;
    int64_t to;
    int64_t bytes;
  };

  // No two blocks may overlap, in an input or in an output. An empty one is left out.
  void Add(const Block& block);
  const std::vector<Block>& blocks() const { return blocks_; }

  // Copies the blocks that are not in their place.
  void operator()(const RunContext& run) const;

 private:
  std::vector<Block> blocks_;
  std::vector<int64_t> ends_;  // Of the blocks, laid end to end.
};

}  // namespace caffe2_lite
