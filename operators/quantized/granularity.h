// Which scale and zero point each element of a quantised tensor has.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "caffe2_lite/base/shape.h"

namespace caffe2_lite {

// Quantisation works on this many elements at a time. Its loops cover a whole chunk even if less of it is in use,
// because at -O2 the compiler vectorises only a loop whose length it knows.
constexpr int64_t kChunk = 512;
template <class T>
using Chunk = std::array<T, kChunk>;

// Maps the row-major positions of a tensor to those of its parameters. By default the tensor has just one.
class Granularity {
 public:
  Granularity() = default;
  // Throws unless `parameters` has one element, or one for each index along `axis`, or if `block_size` is positive, one
  // for each block along it.
  Granularity(ShapeView tensor, ShapeView parameters, int64_t axis, int64_t block_size = 0);

  bool is_per_tensor() const { return block_step_ == 0 && inner_step_ == 0; }

  // `count` consecutive elements, whose parameters begin at `first` and lie `step` apart, which is 0 or 1.
  struct Run {
    int64_t first;
    int64_t step;
    int64_t count;
  };
  Run RunAt(int64_t position) const;

 private:
  // The tensor is [outer, length, inner], and element (o, l, i) has the parameter
  // o * outer_step + l / block * block_step + i * inner_step.
  int64_t length_ = 1;
  int64_t inner_ = 1;
  int64_t block_ = 1;
  int64_t outer_step_ = 0;
  int64_t block_step_ = 0;
  int64_t inner_step_ = 0;
};

// Parameters laid out beside their elements, a chunk at a time.
template <class T>
class Spread {
 public:
  // Null stands for zeros.
  Spread(const Granularity& granularity, const T* parameters)
      : granularity_(granularity), parameters_(granularity.is_per_tensor() ? nullptr : parameters) {
    chunk_.fill(parameters != nullptr ? *parameters : 0);
  }

  const Chunk<T>& At(int64_t position, int64_t count) {
    for (int64_t done = 0; parameters_ != nullptr && done < count;) {
      const Granularity::Run run = granularity_.RunAt(position + done);
      const int64_t length = std::min(run.count, count - done);
      if (run.step == 0) {
        std::fill_n(&chunk_[done], length, parameters_[run.first]);
      } else {
        std::copy_n(parameters_ + run.first, length, &chunk_[done]);
      }
      done += length;
    }
    return chunk_;
  }

 private:
  Granularity granularity_;
  const T* parameters_;  // Null if the chunk never changes.
  Chunk<T> chunk_;
};

}  // namespace caffe2_lite
