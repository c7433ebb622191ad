#include "operators/fused/pack_weights.h"

#include <algorithm>
#include <vector>

#include "caffe2_lite/base/deferred_tensor.h"
#include "caffe2_lite/base/memory.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/thread_pool.h"
#include "operators/simd/transpose.h"

namespace caffe2_lite {
namespace {

// A block stays in the L2 cache between being read and being packed.
constexpr int64_t kBlockFloats = 64 * 1024;

// Rows [first, first + count) of one group's matrix, and as much memory again to work in.
struct RowBlock {
  const float* data;
  float* spare;
  int64_t group;
  int64_t first;
  int64_t count;
};

// Reads `w` as [groups, rows, length], in blocks of a multiple of `grain` rows.
void ForEachRowBlock(const Tensor& w, int64_t groups, int64_t rows, int64_t grain, int threads,
                     FunctionRef<void(const RowBlock&)> body) {
  if (w.size() == 0) return;
  const int64_t length = w.size() / (groups * rows);
  const int64_t step = std::min(rows, std::max<int64_t>(1, kBlockFloats / (length * grain)) * grain);
  const int64_t blocks = CeilDiv(rows, step);
  // Each read of a file takes system calls, which the small matrices of groups cannot pay for one by one.
  const Tensor source = groups > 1 && rows * length < kBlockFloats ? Transient(w) : w;
  std::vector<std::shared_ptr<void>> buffers(threads);
  ParallelFor(w.size() > kBlockFloats ? threads : 1, groups * blocks, [&](int64_t task, int worker) {
    if (buffers[worker] == nullptr) buffers[worker] = AllocateHost(2 * step * length * sizeof(float));
    auto* const buffer = static_cast<float*>(buffers[worker].get());
    const int64_t group = task / blocks;
    const int64_t first = task % blocks * step;
    const int64_t count = std::min(step, rows - first);
    ReadElements(source, (group * rows + first) * length, count * length, buffer);
    body({buffer, buffer + step * length, group, first, count});
  });
}

}  // namespace

void ForEachOutputBlock(const Tensor& w, const WeightShape& shape, int threads,
                        FunctionRef<void(const OutputBlock&)> body) {
  const int64_t depth = shape.inputs * shape.taps;
  ForEachRowBlock(w, shape.groups, shape.outputs, simd::kPackedColumnGrain, threads, [&](const RowBlock& block) {
    simd::Transpose({block.count, depth, depth, block.count}, block.data, block.spare);
    body({block.spare, block.group, block.first, block.count});
  });
}

simd::PackedMatrices PackOutputsFirst(const Tensor& w, const WeightShape& shape, int threads) {
  simd::PackedMatrices packed(shape.groups, shape.taps * shape.inputs, shape.outputs);
  if (shape.taps == 1) {
    ForEachRowBlock(w, shape.groups, shape.outputs, simd::kPackedColumnGrain, threads, [&](const RowBlock& block) {
      packed.Set(block.group, {block.data, shape.inputs, block.count, 1, shape.inputs}, 0, block.first);
    });
    return packed;
  }
  ForEachOutputBlock(w, shape, threads, [&](const OutputBlock& block) {
    for (int64_t tap = 0; tap < shape.taps; ++tap) {
      packed.Set(block.group, {block.data + tap * block.count, shape.inputs, block.count, shape.taps * block.count},
                 tap * shape.inputs, block.first);
    }
  });
  return packed;
}

simd::PackedMatrices PackInputsFirst(const Tensor& w, const WeightShape& shape, int threads) {
  const int64_t cols = shape.taps * shape.outputs;
  simd::PackedMatrices packed(1, shape.inputs, cols);
  ForEachRowBlock(w, 1, shape.inputs, 1, threads, [&](const RowBlock& block) {
    for (int64_t i = 0; shape.taps > 1 && i < block.count; ++i) {
      simd::Transpose({shape.outputs, shape.taps, shape.taps, shape.outputs}, block.data + i * cols,
                      block.spare + i * cols);
    }
    packed.Set(0, {shape.taps > 1 ? block.spare : block.data, block.count, cols, cols}, block.first);
  });
  return packed;
}

}  // namespace caffe2_lite
