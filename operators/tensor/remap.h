#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/operator/operator.h"
#include "operators/common/row_copier.h"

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
  Remap(const TensorInfo& input, const Shape& output, const std::vector<bool>& mapped, SourceFn source, bool tuned);

  // Elements that are outside along any axis get the one at `fill`.
  void operator()(const void* from, const void* fill, void* to, int threads) const;

 private:
  // The output is made of rows. A row spans the last mapped axis and those after it, so it is a series of
  // slices that are contiguous in the input too.
  struct OuterAxis {
    int64_t OffsetOf(int64_t position) const { return offsets.empty() ? position * stride : offsets[position]; }

    int64_t length;
    int64_t stride;
    std::vector<int64_t> offsets;  // Empty unless the axis is mapped.
  };

  // Consecutive slices of a row that are made in the same way, and for a batch of rows at a time.
  struct Segment {
    enum class Kind : uint8_t { kFill, kCopy, kRepeat, kGather };
    Kind kind;
    int64_t begin;
    int64_t count;
  };

  struct Batch;

  int64_t row_length() const { return std::ssize(slice_offsets_) * slices_.length(); }
  void FindSegments();
  // Whether the row is an enlargement by a whole factor, which it then keeps in `repeats_`.
  bool FindRepeats();
  // The offset in the input of a row-major position among these axes, or kOutside.
  static int64_t OffsetAlong(std::span<const OuterAxis> axes, int64_t position);
  void MakeRows(int64_t begin, int64_t end, const void* from, const void* fill, void* to) const;
  void MakeSegment(const Segment& segment, const Batch& rows, const void* from, const void* fill, void* to) const;

  DType dtype_;
  bool tuned_;
  RowCopier slices_;
  int64_t rows_ = 1;
  std::vector<OuterAxis> outer_;  // Innermost first. There is at least one.
  std::vector<int64_t> slice_offsets_;
  std::vector<Segment> segments_;
  int64_t repeats_ = 1;
};

}  // namespace caffe2_lite
