// How a convolution that unfolds its input keeps within bounded memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/operator/operator.h"
#include "operators/nn/window.h"

namespace caffe2_lite {

// Cuts the columns of an unfolded matrix, one for each window, into blocks that are unfolded and multiplied one at a
// time. The cut follows from the shapes alone, so the number of threads changes no sum.
class ColumnBlocks {
 public:
  // Each block reads all the weights, so it should have so many columns even if it then outgrows the cache.
  static constexpr int64_t kUsualWidth = 256;

  // `column_bytes` is the working memory that a column takes. Blocks are about `wanted_width` wide or more, as far as
  // the bound on their size allows.
  ColumnBlocks(int64_t columns, int64_t column_bytes, int64_t wanted_width);

  int64_t count() const { return count_; }
  // Of every block but the last, which may be narrower.
  int64_t width() const { return width_; }
  WindowAxis::Range operator[](int64_t block) const;

 private:
  int64_t columns_;
  int64_t width_;
  int64_t count_;
};

// Tasks that each need working memory. Either several workers take whole tasks, or one shares each among the threads.
class BlockTasks {
 public:
  // A task's room for the unfolded operand and for the result, and the product's own scratch.
  template <class T>
  struct Parts {
    T operand;
    T result;
    T scratch;
  };
  using Memory = Parts<std::byte*>;

  // Reserves the memory of at most `threads` workers.
  BlockTasks(PrepareContext& ctx, int64_t count, Parts<int64_t> bytes, int threads);

  // The body may use so many `threads` itself.
  void Run(const RunContext& run, FunctionRef<void(int64_t task, const Memory& own, int threads)> body) const;

 private:
  int64_t count_;
  // Within a worker's memory.
  int64_t result_at_;
  int64_t scratch_at_;
  int64_t worker_bytes_;
  int workers_;
  size_t memory_at_;
};

}  // namespace caffe2_lite
