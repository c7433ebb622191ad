#include "operators/cpu/tuned/pack_weights.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/transpose.h"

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

// A column of a packed matrix, and the ones after it in the same panel.
struct Columns {
  Columns(const simd::PackedMatrix& matrix, simd::PanelWidth width, int64_t col)
      : panel(col / width.whole * width.whole),
        stride(std::min(width.whole, RoundUp(matrix.cols - panel, width.vector))),
        data(matrix.data + panel * matrix.rows + col - panel) {}

  int64_t panel;  // Its first column.
  int64_t stride;
  const float* data;
};

// Calls `body(row, begin, end, to)` for the part of each row, of `length` elements, that a read wants.
template <class Body>
void ForEachRowPart(int64_t length, int64_t first, int64_t count, void* to, const Body& body) {
  for (int64_t at = first; at < first + count;) {
    const int64_t begin = at % length;
    const int64_t end = std::min(length, begin + first + count - at);
    body(at / length, begin, end, static_cast<float*>(to) + (at - first));
    at += end - begin;
  }
}

// Reads weights back from what PackOutputsFirst or PackInputsFirst made of them.
struct Unpacker {
  void operator()(int64_t first, int64_t count, void* elements) const {
    const int64_t length = (inputs_first ? shape.outputs : shape.inputs) * shape.taps;
    ForEachRowPart(length, first, count, elements, [&](int64_t row, int64_t begin, int64_t end, float* to) {
      inputs_first ? ReadInput(row, begin, end, to) : ReadOutput(row, begin, end, to);
    });
  }

  void ReadOutput(int64_t output, int64_t begin, int64_t end, float* to) const {
    const Columns column(packed[output / shape.outputs], width, output % shape.outputs);
    for (int64_t input = begin / shape.taps, tap = begin % shape.taps; begin < end; ++input, tap = 0) {
      for (; tap < shape.taps && begin < end; ++tap, ++begin)
        *to++ = column.data[(tap * shape.inputs + input) * column.stride];
    }
  }

  void ReadInput(int64_t input, int64_t begin, int64_t end, float* to) const {
    for (const simd::PackedMatrix matrix = packed[0]; begin < end;) {
      const int64_t col = begin % shape.taps * shape.outputs + begin / shape.taps;
      const Columns columns(matrix, width, col);
      const int64_t run = shape.taps > 1 ? 1 : std::min(end, columns.panel + width.whole) - col;
      to = std::copy_n(columns.data + input * columns.stride, run, to);
      begin += run;
    }
  }

  simd::PackedMatrices packed;
  WeightShape shape;
  bool inputs_first;
  simd::PanelWidth width = simd::CurrentPanelWidth();
};

// The weights' home, if that is this packing already.
std::optional<simd::PackedMatrices> FindPacked(const Tensor& w, const WeightShape& shape, bool inputs_first) {
  const std::shared_ptr<const ElementReader> reader = UnpackerOf(w);
  const Unpacker* const home = reader != nullptr ? reader->target<Unpacker>() : nullptr;
  const bool fits = home != nullptr && home->shape == shape && home->inputs_first == inputs_first &&
                    home->width.whole == simd::CurrentPanelWidth().whole;
  return fits ? std::optional(home->packed) : std::nullopt;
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
  if (const auto found = FindPacked(w, shape, /*inputs_first=*/false)) return *found;
  simd::PackedMatrices packed(shape.groups, shape.taps * shape.inputs, shape.outputs);
  if (shape.taps == 1) {
    ForEachRowBlock(w, shape.groups, shape.outputs, simd::kPackedColumnGrain, threads, [&](const RowBlock& block) {
      packed.Set(block.group, {block.data, shape.inputs, block.count, 1, shape.inputs}, 0, block.first);
    });
  } else {
    ForEachOutputBlock(w, shape, threads, [&](const OutputBlock& block) {
      for (int64_t tap = 0; tap < shape.taps; ++tap) {
        packed.Set(block.group, {block.data + tap * block.count, shape.inputs, block.count, shape.taps * block.count},
                   tap * shape.inputs, block.first);
      }
    });
  }
  MoveToPacked(w, Unpacker{packed, shape, /*inputs_first=*/false});
  return packed;
}

simd::PackedMatrices PackInputsFirst(const Tensor& w, const WeightShape& shape, int threads) {
  if (const auto found = FindPacked(w, shape, /*inputs_first=*/true)) return *found;
  const int64_t cols = shape.taps * shape.outputs;
  simd::PackedMatrices packed(1, shape.inputs, cols);
  ForEachRowBlock(w, 1, shape.inputs, 1, threads, [&](const RowBlock& block) {
    for (int64_t i = 0; shape.taps > 1 && i < block.count; ++i) {
      simd::Transpose({shape.outputs, shape.taps, shape.taps, shape.outputs}, block.data + i * cols,
                      block.spare + i * cols);
    }
    packed.Set(0, {shape.taps > 1 ? block.spare : block.data, block.count, cols, cols}, block.first);
  });
  MoveToPacked(w, Unpacker{packed, shape, /*inputs_first=*/true});
  return packed;
}

void PackWhileLoading(const Tensor& w, bool transposed, int threads) {
  if (w.dtype() != DType::kFloat32 || w.rank() != 2 || !IsInItsFile(w)) return;
  const WeightShape shape = {w.shape()[transposed ? 1 : 0], w.shape()[transposed ? 0 : 1]};
  (transposed ? PackInputsFirst : PackOutputsFirst)(w, shape, threads);
}

void MoveToPanels(const Tensor& w, const WeightShape& shape, std::shared_ptr<const float> panels, int64_t width) {
  const int64_t depth = shape.inputs * shape.taps;
  MoveToPacked(w, [panels = std::move(panels), depth, width](int64_t first, int64_t count, void* elements) {
    ForEachRowPart(depth, first, count, elements, [&](int64_t output, int64_t begin, int64_t end, float* to) {
      const float* const column = panels.get() + output / width * width * depth + output % width;
      for (int64_t k = begin; k < end; ++k) *to++ = column[k * width];
    });
  });
}

}  // namespace caffe2_lite
