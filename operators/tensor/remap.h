#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/operator/operator.h"
#include "operators/tensor/indexing.h"

namespace caffe2_lite {

// A copy in which each axis has its own map from output position to input position. Pad is one, and so is a Resize to
// the nearest neighbour.
class Remap {
 public:
  static constexpr int64_t kOutside = -1;

  // For an axis and a position along it in the output, the position in the input, or kOutside.
  using SourceFn = FunctionRef<int64_t(int axis, int64_t position)>;

  // Asks `source` only about the axes for which `mapped` is true, of which there must be one. The output must not be
  // empty.
  Remap(const TensorInfo& input, const Shape& output, const std::vector<bool>& mapped, SourceFn source);

  // Elements that are outside along any axis get the one at `fill`.
  void operator()(const void* from, const void* fill, void* to, int threads) const;

 private:
  // The output is made a row at a time. A row spans the last mapped axis and those after it, so it is a series of
  // slices that are contiguous in the input too.
  struct OuterAxis {
    int64_t length;
    int64_t stride;
    std::vector<int64_t> offsets;  // Empty unless the axis is mapped.
  };

  // Consecutive slices of a row that are made in the same way.
  struct Segment {
    enum class Kind : uint8_t { kFill, kCopy, kGather };
    Kind kind;
    int64_t begin;
    int64_t count;
  };

  static std::vector<Segment> Segments(const std::vector<int64_t>& offsets, int64_t slice_length);
  int64_t RowOffset(int64_t row) const;
  void MakeRow(const void* from, const void* fill, void* to) const;

  DType dtype_;
  GatherFn gather_;
  int64_t rows_ = 1;
  std::vector<OuterAxis> outer_;  // Innermost first.
  int64_t slice_length_;
  std::vector<int64_t> slice_offsets_;
  std::vector<Segment> segments_;
};

}  // namespace caffe2_lite
