// Kernels that move elements of any type.
#pragma once

#include <cstdint>

#include "operators/cuda/kernels/block.h"
#include "operators/cuda/kernels/elements.h"

namespace caffe2_lite::cuda {

// From one strided view to another. Buffers: the source, which may be null for zeros, and the target.
struct CopyView {
  Geometry geometry() const { return ElementGeometry(count); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, count, [&](uint32_t i) { Move(width, buffers[0], from(i), buffers[1], to(i)); });
  }

  uint32_t count;
  int width;
  Indexer from;
  Indexer to;
};

// Each output element is at an offset of its own in the data, moved along some axes by consecutive indices. Buffers:
// the data, the indices and the output.
struct Gather {
  static constexpr int kMaxAxes = 8;

  struct Axis {
    int32_t length;
    int32_t stride;
  };

  Geometry geometry() const { return ElementGeometry(count); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, count, [&](uint32_t i) {
      int64_t at = base(i);
      const int32_t first = first_index(i);
      for (int k = 0; k < depth; ++k) {
        const auto index = Load<int64_t>(index_type, buffers[1], first + k);
        const int64_t length = axes[k].length;
        if (index < -length || index >= length) {
          buffers.fault->Report(Fault::Kind::kIndex, index, length);
          return Move(width, nullptr, 0, buffers[2], i);
        }
        at += (index < 0 ? index + length : index) * axes[k].stride;
      }
      Move(width, buffers[0], at, buffers[2], i);
    });
  }

  uint32_t count;
  int width;
  DType index_type;
  Indexer base;
  Indexer first_index;
  int depth;
  Axis axes[kMaxAxes];
};

// Each axis may have a table from output position to input position, in which a negative one asks for the fill.
// Buffers: the input, the tables, the fill or null for zero, and the output.
struct RemapAxes {
  static constexpr int kMaxAxes = 8;

  struct Axis {
    uint32_t length;  // In the output.
    int32_t stride;   // In the input.
    int32_t table;    // Where its table begins, or -1.
  };

  Geometry geometry() const { return ElementGeometry(count); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, count, [&](uint32_t i) {
      int32_t at = 0;
      uint32_t rest = i;
      for (int k = 0; k < rank; rest /= axes[k++].length) {
        auto position = static_cast<int32_t>(rest % axes[k].length);
        if (axes[k].table >= 0) position = static_cast<const int32_t*>(buffers[1])[axes[k].table + position];
        if (position < 0) return Move(width, buffers[2], 0, buffers[3], i);
        at += position * axes[k].stride;
      }
      Move(width, buffers[0], at, buffers[3], i);
    });
  }

  uint32_t count;
  int width;
  int rank;
  Axis axes[kMaxAxes];  // The innermost first.
};

// Zeroes what is below, or above, a diagonal of each matrix. Buffers: the input and the output.
struct Triangle {
  Geometry geometry() const { return ElementGeometry(count); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, count, [&](uint32_t i) {
      const int64_t own = static_cast<int64_t>(i % cols) - i / cols % rows;
      Move(width, (upper ? own >= diagonal : own <= diagonal) ? buffers[0] : nullptr, i, buffers[1], i);
    });
  }

  uint32_t count;
  int width;
  uint32_t rows;
  uint32_t cols;
  int64_t diagonal;
  bool upper;
};

}  // namespace caffe2_lite::cuda
