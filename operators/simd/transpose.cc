#include "operators/simd/transpose.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/simd/transpose.cc"
#include <hwy/foreach_target.h>

#include "operators/simd/vector-inl.h"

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
template <int kSize>
HWY_INLINE void TransposeTile(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const hn::CappedTag<float, kSize> tag;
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
template <int kSize>
void TransposeTiles(const TransposeShape shape, const float* from, float* to) {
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

void Transpose(const TransposeShape& shape, const float* from, float* to) {
  const auto [rows, cols, from_stride, to_stride] = shape;
  // An image has three channels, which is too few for a tile.
  if (rows == 3 && to_stride == 3 && cols >= kLanes) {
    ForEachBlock<kLanes>(cols, [=, plane = from_stride](int64_t i) HWY_ATTR {
      hn::StoreInterleaved3(Whole::Load(from + i), Whole::Load(from + plane + i), Whole::Load(from + 2 * plane + i),
                            Tag(), to + 3 * i);
    });
  } else if (cols == 3 && from_stride == 3 && rows >= kLanes) {
    ForEachBlock<kLanes>(rows, [=, plane = to_stride](int64_t i) HWY_ATTR {
      Vec channels[3];
      hn::LoadInterleaved3(Tag(), from + 3 * i, channels[0], channels[1], channels[2]);
      for (int c = 0; c < 3; ++c) Whole::Store(channels[c], to + c * plane + i);
    });
  } else {
    TransposeTiles<kLanes>(shape, from, to);
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(Transpose);

void Transpose(const TransposeShape& shape, const float* from, float* to) {
  HWY_DYNAMIC_DISPATCH(Transpose)(shape, from, to);
}

}  // namespace caffe2_lite::simd
#endif
