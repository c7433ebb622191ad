#include "operators/cpu/simd/transpose.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/transpose.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// Calls `body(i)` for blocks of kSize that cover [0, count), which is at least one long. The last steps back to fit,
// and so repeats some work where a tail would need code of its own.
template <int kSize, class Body>
HWY_INLINE void ForEachBlock(int64_t count, const Body& body) {
  for (int64_t i = 0; i < count; i += kSize) body(std::min(i, count - kSize));
}

// Moving the even elements before the odd ones rotates the bits of each element's index by one. After log2(kSize)
// rounds the row bits and the column bits have changed places.
template <int kSize, class T>
HWY_INLINE void TransposeTile(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  const hn::CappedTag<T, kSize> tag;
  hn::Vec<decltype(tag)> rows[kSize];
#pragma GCC unroll 16
  for (int i = 0; i < kSize; ++i) rows[i] = hn::LoadU(tag, from + i * from_stride);
  if constexpr (kSize > 1) {
#pragma GCC unroll 4
    for (int round = 0; (1 << round) < kSize; ++round) {
      hn::Vec<decltype(tag)> before[kSize];
#pragma GCC unroll 16
      for (int i = 0; i < kSize; ++i) before[i] = rows[i];
#pragma GCC unroll 8
      for (int i = 0; i < kSize / 2; ++i) {
        rows[i] = ConcatEven(tag, before[2 * i + 1], before[2 * i]);
        rows[i + kSize / 2] = ConcatOdd(tag, before[2 * i + 1], before[2 * i]);
      }
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSize; ++i) hn::StoreU(rows[i], tag, to + i * to_stride);
}

// Uses the largest square tile that fits.
template <int kSize, class T>
void TransposeTiles(const TransposeShape shape, const T* from, T* to) {
  if constexpr (kSize > 1) {
    if (std::min(shape.rows, shape.cols) < kSize) return TransposeTiles<kSize / 2>(shape, from, to);
  }
  ForEachBlock<kSize>(shape.cols, [=](int64_t col) HWY_ATTR {
    ForEachBlock<kSize>(shape.rows, [=](int64_t row) HWY_ATTR {
      TransposeTile<kSize>(from + row * shape.from_stride + col, shape.from_stride, to + col * shape.to_stride + row,
                           shape.to_stride);
    });
  });
}

template <class T>
HWY_INLINE void TransposeElements(const TransposeShape& shape, const T* from, T* to) {
  using Row = hn::CappedTag<T, 16>;
  constexpr int kSize = hn::MaxLanes(Row());
  const auto [rows, cols, from_stride, to_stride] = shape;
  // An image has three channels, which is too few for a tile.
  if (rows == 3 && to_stride == 3 && cols >= kSize) {
    ForEachBlock<kSize>(cols, [=, plane = from_stride](int64_t i) HWY_ATTR {
      hn::StoreInterleaved3(hn::LoadU(Row(), from + i), hn::LoadU(Row(), from + plane + i),
                            hn::LoadU(Row(), from + 2 * plane + i), Row(), to + 3 * i);
    });
  } else if (cols == 3 && from_stride == 3 && rows >= kSize) {
    ForEachBlock<kSize>(rows, [=, plane = to_stride](int64_t i) HWY_ATTR {
      hn::Vec<Row> channels[3];
      hn::LoadInterleaved3(Row(), from + 3 * i, channels[0], channels[1], channels[2]);
      for (int c = 0; c < 3; ++c) hn::StoreU(channels[c], Row(), to + c * plane + i);
    });
  } else {
    TransposeTiles<kSize>(shape, from, to);
  }
}

void TransposeFloats(const TransposeShape& shape, const float* from, float* to) { TransposeElements(shape, from, to); }
void TransposeBytes(const TransposeShape& shape, const uint8_t* from, uint8_t* to) {
  TransposeElements(shape, from, to);
}
void TransposeHalves(const TransposeShape& shape, const uint16_t* from, uint16_t* to) {
  TransposeElements(shape, from, to);
}
void TransposeWords(const TransposeShape& shape, const uint64_t* from, uint64_t* to) {
  TransposeElements(shape, from, to);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(TransposeFloats);
HWY_EXPORT(TransposeBytes);
HWY_EXPORT(TransposeHalves);
HWY_EXPORT(TransposeWords);

void Transpose(const TransposeShape& shape, const float* from, float* to) {
  HWY_DYNAMIC_DISPATCH(TransposeFloats)(shape, from, to);
}

void Transpose(const TransposeShape& shape, const uint8_t* from, uint8_t* to) {
  HWY_DYNAMIC_DISPATCH(TransposeBytes)(shape, from, to);
}

void Transpose(const TransposeShape& shape, const uint16_t* from, uint16_t* to) {
  HWY_DYNAMIC_DISPATCH(TransposeHalves)(shape, from, to);
}

void Transpose(const TransposeShape& shape, const uint64_t* from, uint64_t* to) {
  HWY_DYNAMIC_DISPATCH(TransposeWords)(shape, from, to);
}

}  // namespace caffe2_lite::simd
#endif
