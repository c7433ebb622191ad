// The loop nest under broadcasting, strided copies and reductions.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "caffe2_lite/base/shape.h"

namespace caffe2_lite {

// The fewest elements that are worth handing to another thread when each costs about a cycle.
constexpr int64_t kElementsPerTask = 1 << 15;

// Walks a shape in row-major order and keeps track of where each of a few operands is. Axes of size 1 are dropped and
// neighbours that every operand crosses evenly are merged, so the rows are as long as they can be.
class StridedLoop {
 public:
  static constexpr int kMaxOperands = 3;
  using Offsets = std::array<int64_t, kMaxOperands>;

  struct Axis {
    int64_t length;
    Offsets strides;
  };

  // `strides` has a list for each operand. A stride may be zero or negative.
  StridedLoop(ShapeView shape, const std::vector<Shape>& strides);

  int64_t size() const { return size_; }
  // What is left after merging, outermost first. There is at least one.
  std::span<const Axis> axes() const { return axes_; }
  // The strides along a row.
  const Offsets& steps() const { return axes_.back().strides; }

  // Calls `visit(position, count, offsets)` for each row, or part of one, in the positions [begin, end).
  template <class Visitor>
  void ForEachRow(int64_t begin, int64_t end, const Visitor& visit) const {
    if (begin >= end) return;
    const Axis row = axes_.back();
    Cursor cursor;
    int64_t column = Seek(begin, cursor);
    for (int64_t position = begin; position < end; column = 0) {
      const int64_t count = std::min(row.length - column, end - position);
      visit(position, count, Moved(cursor.offsets, row.strides, column));
      position += count;
      NextRow(cursor);
    }
  }

 private:
  // The start of a row. Every axis at least doubles the size, so an int64_t size leaves fewer than 64 of them.
  struct Cursor {
    std::array<int64_t, 64> index;
    Offsets offsets;
  };

  static Offsets Moved(const Offsets& from, const Offsets& strides, int64_t by) {
    return {from[0] + by * strides[0], from[1] + by * strides[1], from[2] + by * strides[2]};
  }

  // Puts the cursor on the row that holds `position`, and returns the column.
  int64_t Seek(int64_t position, Cursor& cursor) const;

  void NextRow(Cursor& cursor) const {
    for (size_t i = axes_.size() - 1; i-- > 0;) {
      const Axis& axis = axes_[i];
      if (++cursor.index[i] < axis.length) {
        cursor.offsets = Moved(cursor.offsets, axis.strides, 1);
        return;
      }
      cursor.index[i] = 0;
      cursor.offsets = Moved(cursor.offsets, axis.strides, 1 - axis.length);
    }
  }

  int64_t size_;
  std::vector<Axis> axes_;
};

}  // namespace caffe2_lite
