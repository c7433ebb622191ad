#include "operators/cpu/tuned/pack_weights.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "caffe2_lite/base/half.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/operator/widen.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/converter.h"
#include "operators/cpu/simd/transpose.h"
#include "operators/cpu/tuned/pack_elements.h"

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

// Elements of any width go through the same transposes as floats, in the form that PackedMatrices::Set takes.
void ReadAsFloats(const Tensor& w, int64_t first, int64_t count, float* to, float* spare) {
  if (w.dtype() == DType::kFloat32) return ReadElements(w, first, count, to);
  ReadElements(w, first, count, spare);
  Converter(DTypeSize(w.dtype()) == 2 ? DType::kUInt16 : DType::kUInt8, DType::kFloat32)(spare, to, count, 1);
}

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
    ReadAsFloats(source, (group * rows + first) * length, count * length, buffer, buffer + step * length);
    body({buffer, buffer + step * length, group, first, count});
  });
}

// Reads weights back from what PackElements made of them.
struct Unpacker {
  void operator()(int64_t first, int64_t count, void* elements) const {
    if (dtype != packed[0].element) {
      std::vector<uint16_t> halves(count);
      Read(first, count, halves.data());
      return HalvesToFloats(packed[0].element, halves.data(), static_cast<float*>(elements), count);
    }
    switch (DTypeSize(dtype)) {
      case 4: return Read(first, count, static_cast<uint32_t*>(elements));
      case 2: return Read(first, count, static_cast<uint16_t*>(elements));
      default: return Read(first, count, static_cast<uint8_t*>(elements));
    }
  }

  template <class T>
  void Read(int64_t first, int64_t count, T* elements) const {
    const bool inputs_first = order == WeightOrder::kInputsFirst;
    const int64_t length = (inputs_first ? shape.outputs : shape.inputs) * shape.taps;
    ForEachRowPart(length, first, count, elements, [&](int64_t row, int64_t begin, int64_t end, T* to) {
      inputs_first ? ReadInput(row, begin, end, to) : ReadOutput(row, begin, end, to);
    });
  }

  template <class T>
  void ReadOutput(int64_t output, int64_t begin, int64_t end, T* to) const {
    const simd::PackedMatrix matrix = packed[output / shape.outputs];
    const simd::PackedColumn column = matrix.Column(output % shape.outputs);
    for (int64_t input = begin / shape.taps, tap = begin % shape.taps; begin < end; ++input, tap = 0) {
      for (; tap < shape.taps && begin < end; ++tap, ++begin) to = CopyLanes(column, tap * shape.inputs + input, 1, to);
    }
  }

  template <class T>
  void ReadInput(int64_t input, int64_t begin, int64_t end, T* to) const {
    const simd::PackedMatrix matrix = packed[0];
    const int64_t adjacent = matrix.layout.panel_cols;
    while (begin < end) {
      const int64_t col = begin % shape.taps * shape.outputs + begin / shape.taps;
      const int64_t run = shape.taps > 1 ? 1 : std::min(end - col, adjacent - col % adjacent);
      to = CopyLanes(matrix.Column(col), input, run, to);
      begin += run;
    }
  }

  // Copies adjacent lanes of one row.
  template <class T>
  static T* CopyLanes(const simd::PackedColumn& first, int64_t row, int64_t count, T* to) {
    return std::copy_n(reinterpret_cast<const T*>(first.data + row * first.stride), count, to);
  }

  simd::PackedMatrices packed;
  WeightShape shape;
  WeightOrder order;
  DType dtype;  // The weights' own.
};

simd::PackedMatrices PackOutputsFirst(const Tensor& w, const WeightShape& shape, int threads) {
  simd::PackedMatrices packed(shape.groups, shape.taps * shape.inputs, shape.outputs, w.dtype());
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
  simd::PackedMatrices packed(1, shape.inputs, cols, w.dtype());
  ForEachRowBlock(w, 1, shape.inputs, 1, threads, [&](const RowBlock& block) {
    for (int64_t i = 0; shape.taps > 1 && i < block.count; ++i) {
      simd::Transpose({shape.outputs, shape.taps, shape.taps, shape.outputs}, block.data + i * cols,
                      block.spare + i * cols);
    }
    packed.Set(0, {shape.taps > 1 ? block.spare : block.data, block.count, cols, cols}, block.first);
  });
  return packed;
}

// The floats as halves, if they all are. The scales of a model that was trained in 16 bits tend to be.
Tensor LosslesslyNarrowed(const Tensor& w) {
  Tensor floats = Transient(w);
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    Tensor halves = Converted(floats, dtype);
    if (std::memcmp(Converted(halves, DType::kFloat32).raw_data(), floats.raw_data(), floats.nbytes()) == 0)
      return halves;
  }
  return floats;
}

// The elements that are packed for `w`, unless it is quantised.
Tensor NarrowestForm(const Tensor& w) {
  const Tensor* const halves = HalvesOf(w);
  return halves != nullptr ? *halves : w;
}

struct GemmWeightsKey {
  using Value = simd::PackedMatrices;
  WeightShape shape;
  WeightOrder order;
};

struct Int16WeightsKey : GemmWeightsKey {};

}  // namespace

void ForEachOutputBlock(const Tensor& w, const WeightShape& shape, int threads,
                        FunctionRef<void(const OutputBlock&)> body) {
  const int64_t depth = shape.inputs * shape.taps;
  ForEachRowBlock(w, shape.groups, shape.outputs, simd::kPackedColumnGrain, threads, [&](const RowBlock& block) {
    simd::Transpose({block.count, depth, depth, block.count}, block.data, block.spare);
    body({block.spare, block.group, block.first, block.count});
  });
}

simd::PackedMatrices PackElements(const Tensor& w, const WeightShape& shape, WeightOrder order, int threads,
                                  bool narrows) {
  const std::shared_ptr<const ElementReader> reader = UnpackerOf(w);
  const Unpacker* const home = reader != nullptr ? reader->target<Unpacker>() : nullptr;
  if (home != nullptr && home->shape == shape && home->order == order &&
      home->packed[0].layout == simd::CurrentPanelLayout(home->packed[0].element)) {
    return home->packed;
  }
  const Tensor elements = narrows && w.dtype() == DType::kFloat32 ? LosslesslyNarrowed(w) : w;
  simd::PackedMatrices packed =
      (order == WeightOrder::kInputsFirst ? PackInputsFirst : PackOutputsFirst)(elements, shape, threads);
  MoveToPacked(w, Unpacker{packed, shape, order, w.dtype()});
  return packed;
}

simd::PackedMatrices PackGemmWeights(const Tensor& w, const WeightShape& shape, WeightOrder order, int threads) {
  const QuantizedMatrix* const quantized = QuantizedForm(w, shape, order);
  return quantized != nullptr ? PackQuantized(*quantized, shape, order, threads)
                              : PackElements(NarrowestForm(w), shape, order, threads);
}

std::shared_ptr<const simd::PackedMatrices> GemmWeights(const PrepareContext& ctx, const Tensor& w,
                                                        const WeightShape& shape, WeightOrder order, bool may_round) {
  const auto pack = [&] { return PackGemmWeights(w, shape, order, ctx.threads()); };
  if (!may_round || ctx.precision() == Precision::kExact)
    return ctx.cache().Get({&w}, GemmWeightsKey{shape, order}, pack);
  return ctx.cache().Get({&w}, Int16WeightsKey{{shape, order}}, [&] { return pack().WithInt16(ctx.threads()); });
}

void PackWhileLoading(const Tensor& w, bool transposed, int threads) {
  if (w.dtype() != DType::kFloat32 || w.rank() != 2) return;
  const WeightOrder order = FcWeightOrder(transposed);
  const WeightShape shape = {w.shape()[transposed ? 1 : 0], w.shape()[transposed ? 0 : 1]};
  const QuantizedMatrix* const quantized = QuantizedForm(w, shape, order);
  if (IsInItsFile(quantized != nullptr ? quantized->codes : NarrowestForm(w)))
    PackGemmWeights(w, shape, order, threads);
}

void MoveToPanels(const Tensor& w, const WeightShape& shape, std::shared_ptr<const float> panels, int64_t width) {
  const int64_t depth = shape.inputs * shape.taps;
  MoveToPacked(w, [panels = std::move(panels), depth, width](int64_t first, int64_t count, void* elements) {
    ForEachRowPart(depth, first, count, static_cast<float*>(elements),
                   [&](int64_t output, int64_t begin, int64_t end, float* to) {
                     const float* const column = panels.get() + output / width * width * depth + output % width;
                     for (int64_t k = begin; k < end; ++k) *to++ = column[k * width];
                   });
  });
}

}  // namespace caffe2_lite
