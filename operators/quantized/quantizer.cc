#include "operators/quantized/quantizer.h"

#include <limits>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/strided_loop.h"

namespace caffe2_lite {
namespace {

template <class Limits>
std::optional<Limits> IntegerLimits(DType dtype) {
  switch (dtype) {
    case DType::kInt2: return Limits{-2, 1};
    case DType::kUInt2: return Limits{0, 3};
    case DType::kInt4: return Limits{-8, 7};
    case DType::kUInt4: return Limits{0, 15};
    case DType::kInt8: return Limits{-128, 127};
    case DType::kUInt8: return Limits{0, 255};
    case DType::kInt16: return Limits{-32768, 32767};
    case DType::kUInt16: return Limits{0, 65535};
    default: return std::nullopt;
  }
}

// To nearest, ties to even. The sum has no bits left for a fraction. Unlike nearbyint this vectorises on any processor.
// A value too large for it comes out inexact but still large.
template <class T>
T Round(T value) {
  constexpr T kShift = T{1.5} / std::numeric_limits<T>::epsilon();
  return (value + kShift) - kShift;
}

}  // namespace

template <class T>
Quantizer<T>::Quantizer(DType to, bool saturate)
    : limits_(IntegerLimits<Limits>(to)),
      width_(WidthOf(to)),
      store_(limits_ ? DType::kInt32 : DTypeOf<T>(), to, {.saturate = saturate}) {}

template <class T>
void Quantizer<T>::operator()(Chunk<T>& values, const Chunk<T>& zero_points, int64_t count, void* y,
                              int64_t position) const {
  y = AddBytes(y, position * width_);
  if (!limits_) {
    for (int64_t i = 0; i < count; ++i) values[i] += zero_points[i];
    return store_(values.data(), y, count, /*threads=*/1);
  }
  const auto [low, high] = *limits_;
  Chunk<T> clamped;
  for (int64_t i = 0; i < kChunk; ++i) {
    const T shifted = Round(values[i]) + zero_points[i];
    const T raised = shifted > low ? shifted : low;  // NaN too becomes `low`.
    clamped[i] = raised < high ? raised : high;
  }
  Chunk<int32_t> integers;
  for (int64_t i = 0; i < kChunk; ++i) integers[i] = static_cast<int32_t>(clamped[i]);
  store_(integers.data(), y, count, /*threads=*/1);
}

template class Quantizer<float>;
template class Quantizer<double>;

Requantizer::Requantizer(DType sums, DType to, int64_t rows, int64_t columns)
    : load_(sums, DType::kFloat32),
      quantize_(to),
      size_(CheckedMul(rows, columns)),
      by_row_(Shape{rows, columns}, Shape{rows}, 0),
      by_column_(Shape{rows, columns}, Shape{columns}, 1) {}

void Requantizer::operator()(const void* sums, const Parameters& parameters, void* y, int threads) const {
  ParallelForRanges(threads, size_, kElementsPerTask, [&](int64_t begin, int64_t end) {
    Spread rows(parameters.rows.varies ? by_row_ : Granularity(), parameters.rows.values);
    Spread columns(parameters.columns.varies ? by_column_ : Granularity(), parameters.columns.values);
    Spread zero_points({}, &parameters.zero_point);
    const float scale = parameters.scale;
    Chunk<float> values = {};
    for (int64_t at = begin; at < end; at += kChunk) {
      const int64_t count = std::min(kChunk, end - at);
      load_(AddBytes(sums, at * WidthOf(DType::kInt32)), values.data(), count, /*threads=*/1);
      const Chunk<float>& row = rows.At(at, count);
      const Chunk<float>& column = columns.At(at, count);
      for (int64_t i = 0; i < kChunk; ++i) values[i] *= row[i] * column[i] / scale;
      quantize_(values, zero_points.At(at, count), count, y, at);
    }
  });
}

}  // namespace caffe2_lite
