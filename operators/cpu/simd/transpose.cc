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

#if HWY_TARGET != HWY_SCALAR
// Four floats of every fourth row.
template <class D>
HWY_INLINE hn::Vec<D> LoadQuads(D tag, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, LoadQuads(half, from + hn::MaxLanes(half) * stride, stride), LoadQuads(half, from, stride));
  }
}

// For floats the loads put each 128-bit block in its place, which leaves only the cheap shuffles within blocks.
template <int kSize>
  requires(kSize >= 4)
HWY_INLINE void TransposeTile(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const hn::CappedTag<float, kSize> tag;
#pragma GCC unroll 4
  for (int col = 0; col < kSize; col += 4) {
    hn::Vec<decltype(tag)> rows[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) rows[i] = LoadQuads(tag, from + i * from_stride + col, from_stride);
    const auto store = [&](int first, auto even_rows, auto odd_rows) HWY_ATTR {
      hn::StoreU(hn::InterleaveLower(tag, even_rows, odd_rows), tag, to + first * to_stride);
      hn::StoreU(hn::InterleaveUpper(tag, even_rows, odd_rows), tag, to + (first + 1) * to_stride);
    };
    store(col, hn::InterleaveLower(tag, rows[0], rows[2]), hn::InterleaveLower(tag, rows[1], rows[3]));
    store(col + 2, hn::InterleaveUpper(tag, rows[0], rows[2]), hn::InterleaveUpper(tag, rows[1], rows[3]));
  }
}
#endif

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

// For the two to four channels of an image or a complex number, which are too few for a tile. Returns false if the
// matrix is no such thing.
template <int kChannels, class T>
HWY_INLINE bool TransposeChannels(const TransposeShape& shape, const T* from, T* to) {
  using Row = hn::CappedTag<T, 16>;
  constexpr int kSize = hn::MaxLanes(Row());
  if (shape.rows == kChannels && shape.to_stride == kChannels && shape.cols >= kSize) {
    ForEachBlock<kSize>(shape.cols, [=, plane = shape.from_stride](int64_t i) HWY_ATTR {
      const auto channel = [&](int c) HWY_ATTR { return hn::LoadU(Row(), from + c * plane + i); };
      T* const pixels = to + kChannels * i;
      if constexpr (kChannels == 2) hn::StoreInterleaved2(channel(0), channel(1), Row(), pixels);
      if constexpr (kChannels == 3) hn::StoreInterleaved3(channel(0), channel(1), channel(2), Row(), pixels);
      if constexpr (kChannels == 4)
        hn::StoreInterleaved4(channel(0), channel(1), channel(2), channel(3), Row(), pixels);
    });
    return true;
  }
  if (shape.cols != kChannels || shape.from_stride != kChannels || shape.rows < kSize) return false;
  ForEachBlock<kSize>(shape.rows, [=, plane = shape.to_stride](int64_t i) HWY_ATTR {
    hn::Vec<Row> v[kChannels];
    const T* const pixels = from + kChannels * i;
    if constexpr (kChannels == 2) hn::LoadInterleaved2(Row(), pixels, v[0], v[1]);
    if constexpr (kChannels == 3) hn::LoadInterleaved3(Row(), pixels, v[0], v[1], v[2]);
    if constexpr (kChannels == 4) hn::LoadInterleaved4(Row(), pixels, v[0], v[1], v[2], v[3]);
#pragma GCC unroll 4
    for (int c = 0; c < kChannels; ++c) hn::StoreU(v[c], Row(), to + c * plane + i);
  });
  return true;
}

template <class T>
HWY_INLINE void TransposeElements(const TransposeShape& shape, const T* from, T* to) {
  if (TransposeChannels<2>(shape, from, to) || TransposeChannels<3>(shape, from, to) ||
      TransposeChannels<4>(shape, from, to)) {
    return;
  }
  TransposeTiles<hn::MaxLanes(hn::CappedTag<T, 16>())>(shape, from, to);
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
