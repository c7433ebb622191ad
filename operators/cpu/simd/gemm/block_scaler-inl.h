// The Scaler of weight-only quantised formats: it dequantises in registers, to the bits that DequantizeLinear gives.
#if defined(C2L_SIMD_GEMM_BLOCK_SCALER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_GEMM_BLOCK_SCALER_INL_H
#undef C2L_SIMD_GEMM_BLOCK_SCALER_INL_H
#else
#define C2L_SIMD_GEMM_BLOCK_SCALER_INL_H
#endif

#include <cstdint>

#include "operators/cpu/simd/gemm/float_microkernel-inl.h"
#include "operators/cpu/simd/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// For integers of kBits that were loaded without their sign. They are signed in a matrix of kSigned.
template <int kBits, DType kSigned, int kVectors>
class BlockScaler {
 public:
  HWY_INLINE explicit BlockScaler(const FloatTile& tile)
      : sign_(tile.matrix->element == kSigned ? 1 << (kBits - 1) : 0),
        pattern_(hn::BitCast(IntTag(), Splat(kRoundingShift)) + SplatInt(sign_)),
        block_(tile.matrix->scales.block),
        rows_left_(block_ - tile.b_row % block_),
        panel_floats_(tile.matrix->scales.PanelOffset(kPanelCols)),
        next_(tile.matrix->scales.data + tile.matrix->scales.PanelOffset(tile.b_col) +
              tile.b_row / block_ * 2 * kPanelCols) {
    LoadBlock();
  }

  HWY_INLINE void NextRow() {
    if (HWY_UNLIKELY(rows_left_ == 0)) {
      LoadBlock();
      rows_left_ = block_;
    }
    --rows_left_;
  }

  // One exclusive or both flips the sign and converts. The subtraction is exact.
  HWY_INLINE Vec operator()(Ints loaded, int vector) const {
    return (hn::BitCast(Tag(), hn::Xor(loaded, pattern_)) - zeros_[vector]) * scales_[vector];
  }

 private:
  HWY_INLINE void LoadBlock() {
    const Vec shift = Splat(kRoundingShift + static_cast<float>(sign_));
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) {
      const float* const at = next_ + j / kTileVectors * panel_floats_ + j % kTileVectors * kLanes;
      scales_[j] = Whole::Load(at);
      zeros_[j] = Whole::Load(at + kPanelCols) + shift;
    }
    next_ += 2 * kPanelCols;
  }

  int sign_;
  Ints pattern_;
  int64_t block_;
  int64_t rows_left_;
  int64_t panel_floats_;
  const float* next_;
  Vec scales_[kVectors];
  Vec zeros_[kVectors];
};

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
