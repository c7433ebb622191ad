// The products of a float convolution that unfolds its input a block of windows at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/operator/operator.h"
#include "operators/nn/column_blocks.h"
#include "operators/nn/product.h"

namespace caffe2_lite {

// Several products of one size, each cut into blocks of columns, with the working memory for those.
template <class T>
class BlockProducts {
 public:
  struct Needs {
    bool is_in_order = false;    // The blocks of one product may not run at once.
    bool prefers_whole = false;  // The right operand exists already, so that only a block of it must be copied.
    int64_t right_operands = 1;  // That a block has room for, one after another.
  };

  struct Block {
    // Multiplies into dense memory.
    void Multiply(const T* a, const T* b, T* c) const { product(a, b, c, scratch, threads); }

    // Multiplies into the block's columns of the whole result. `bias` has an element for each row, or is null.
    void MultiplyInto(const T* a, const T* b, const T* bias, T* whole) const {
      T* const dense = product.n == all_columns ? whole : result;
      Multiply(a, b, dense);
      for (int64_t row = 0; row < product.m; ++row) {
        T* const from = dense + row * product.n;
        if (bias != nullptr) std::for_each_n(from, product.n, [shift = bias[row]](T& value) { value += shift; });
        if (dense != whole) std::copy_n(from, product.n, whole + row * all_columns + columns.begin);
      }
    }

    WindowAxis::Range columns;
    int64_t all_columns;
    Product product;
    // Room for the block's right operand and for its result.
    T* right;
    T* result;
    std::byte* scratch;
    int threads;
  };

  BlockProducts(PrepareContext& ctx, const Product& whole, int64_t count, Needs needs)
      : whole_(whole),
        blocks_(whole.n, CheckedMul(CheckedAdd(whole.m, CheckedMul(whole.k, needs.right_operands)), sizeof(T)),
                needs.prefers_whole ? whole.n : WidthFor(whole)),
        blocks_per_task_(needs.is_in_order ? std::max<int64_t>(blocks_.count(), 1) : 1),
        tasks_(ctx, CheckedMul(count, blocks_.count() / blocks_per_task_),
               {BytesOf(whole.k * needs.right_operands), BytesOf(whole.m), Narrowed(blocks_.width()).ScratchBytes()},
               ctx.threads()) {}

  const ColumnBlocks& blocks() const { return blocks_; }

  void ForEach(const RunContext& run, FunctionRef<void(int64_t product, const Block& block)> visit) const {
    tasks_.Run(run, [&](int64_t task, const BlockTasks::Memory& own, int threads) {
      for (int64_t i = task * blocks_per_task_; i < (task + 1) * blocks_per_task_; ++i) {
        CheckInterrupt();
        const WindowAxis::Range columns = blocks_[i % blocks_.count()];
        visit(i / blocks_.count(), {columns, whole_.n, Narrowed(columns.size()), reinterpret_cast<T*>(own.operand),
                                    reinterpret_cast<T*>(own.result), own.scratch, threads});
      }
    });
  }

 private:
  // BLAS also packs the weights again for each block.
  static int64_t WidthFor(const Product& product) {
    return ColumnBlocks::kUsualWidth * (product.tuned && product.dtype == DType::kFloat32 ? 1 : 4);
  }

  int64_t BytesOf(int64_t rows) const { return NumElements({{rows, blocks_.width(), sizeof(T)}}); }

  Product Narrowed(int64_t columns) const {
    Product part = whole_;
    part.n = columns;
    return part;
  }

  Product whole_;
  ColumnBlocks blocks_;
  int64_t blocks_per_task_;
  BlockTasks tasks_;
};

}  // namespace caffe2_lite
