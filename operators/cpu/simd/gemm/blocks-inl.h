// Reading the panels of block-quantised weights, for both kinds of activations. packed_matrix.h has their layout.
#if defined(C2L_SIMD_GEMM_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_GEMM_BLOCKS_INL_H
#undef C2L_SIMD_GEMM_BLOCKS_INL_H
#else
#define C2L_SIMD_GEMM_BLOCKS_INL_H
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "caffe2_lite/base/half-inl.h"
#include "operators/cpu/simd/gemm/float_microkernel-inl.h"
#include "operators/cpu/simd/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

using WordTag = hn::Rebind<uint32_t, Tag>;
using Words = hn::Vec<WordTag>;

// Walks down the scales or the zero points of a tile, which may be several panels wide.
template <int kVectors>
class TableRows {
 public:
  HWY_INLINE TableRows(const BlockTable& table, int64_t col, int64_t block)
      : type_(table.type),
        row_bytes_(kRowVectors * kLanes * table.width),
        panel_bytes_(table.PanelOffset(kPanelCols)),
        row_(table.data == nullptr ? nullptr : table.data + table.PanelOffset(col) + block * row_bytes_) {}

  HWY_INLINE bool exists() const { return row_ != nullptr; }
  HWY_INLINE const std::byte* row() const { return row_; }
  HWY_INLINE void Next() { row_ += row_bytes_; }

  HWY_INLINE void Load(Vec (&to)[kVectors]) const {
    namespace halves = caffe2_lite::HWY_NAMESPACE;
    switch (type_) {
      case DType::kBFloat16: return LoadEach<uint16_t>(to, [](auto* at) HWY_ATTR { return halves::LoadBFloat16(at); });
      case DType::kFloat16: return LoadEach<uint16_t>(to, [](auto* at) HWY_ATTR { return halves::LoadFloat16(at); });
      case DType::kUInt8:
        return LoadEach<uint8_t>(to, [](auto* at) HWY_ATTR { return hn::ConvertTo(Tag(), LoadBytes(Whole(), at)); });
      default: return LoadEach<float>(to, [](auto* at) HWY_ATTR { return Whole::Load(at); });
    }
  }

 private:
  static constexpr int kRowVectors = std::min(kVectors, kTileVectors);

  template <class T>
  HWY_INLINE void LoadEach(Vec (&to)[kVectors], const auto& load) const {
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j)
      to[j] = load(reinterpret_cast<const T*>(row_ + j / kRowVectors * panel_bytes_) + j % kRowVectors * kLanes);
  }

  DType type_;
  int64_t row_bytes_;
  int64_t panel_bytes_;
  const std::byte* row_;
};

// The Rows of a float microkernel's format. It dequantises in registers, to the bits that DequantizeLinear gives. A
// Decoder is made from the matrix, and turns the low bits of each lane into a float.
template <int kBits, class Decoder, int kVectors>
class BlockRows {
 public:
  HWY_INLINE explicit BlockRows(const FloatTile& tile)
      : decode_(*tile.matrix),
        panel_bytes_(tile.panel_bytes),
        words_(tile.matrix->data + tile.matrix->PanelOffset(tile.b_col) + tile.b_row / kPerWord * kWordRowBytes),
        in_word_(tile.b_row % kPerWord),
        block_(tile.matrix->scaling.block),
        rows_left_(block_ - tile.b_row % block_),
        zero_point_(static_cast<float>(tile.matrix->scaling.zero_point)),
        scale_rows_(tile.matrix->scaling.scales, tile.b_col, tile.b_row / block_),
        zero_rows_(tile.matrix->scaling.zero_points, tile.b_col, tile.b_row / block_) {
    LoadBlock();
  }

  HWY_INLINE void Next() {
    if (HWY_UNLIKELY(in_word_ == kPerWord)) {
      in_word_ = 0;
      words_ += kWordRowBytes;
    }
    shift_ = hn::Set(WordTag(), kCodeShifts[in_word_++]);
    if (HWY_UNLIKELY(rows_left_ == 0)) {
      LoadBlock();
      rows_left_ = block_;
    }
    --rows_left_;
  }

  HWY_INLINE Vec operator()(int j) const {
    const auto* const row = reinterpret_cast<const uint32_t*>(words_ + j / kRowVectors * panel_bytes_);
    const Vec value = decode_(hn::Load(WordTag(), row + j % kRowVectors * kLanes) >> shift_);
    if constexpr (Decoder::kNeedsZeroPoint) return (value - zeros_[j]) * scales_[j];
    return value * scales_[j];
  }

 private:
  static constexpr int kPerWord = 32 / kBits;
  static constexpr int kRowVectors = std::min(kVectors, kTileVectors);
  static constexpr int64_t kWordRowBytes = kRowVectors * kLanes * sizeof(uint32_t);

  HWY_INLINE void LoadBlock() {
    scale_rows_.Load(scales_);
    scale_rows_.Next();
    if constexpr (!Decoder::kNeedsZeroPoint) return;
    if (zero_rows_.exists()) {
      zero_rows_.Load(zeros_);
      zero_rows_.Next();
    } else {
#pragma GCC unroll 16
      for (Vec& zero : zeros_) zero = Splat(zero_point_);
    }
  }

  Decoder decode_;
  Words shift_ = hn::Zero(WordTag());
  Vec scales_[kVectors];
  Vec zeros_[kVectors];
  int64_t panel_bytes_;
  const std::byte* words_;
  int64_t in_word_;
  int64_t block_;
  int64_t rows_left_;
  float zero_point_;
  TableRows<kVectors> scale_rows_;
  TableRows<kVectors> zero_rows_;
};

// A code as the number that it is.
template <int kBits>
struct IntegerDecoder {
  static constexpr bool kNeedsZeroPoint = true;

  HWY_INLINE explicit IntegerDecoder(const PackedMatrix& /*matrix*/) {}

  HWY_INLINE Vec operator()(Words codes) const {
#if C2L_TARGET_HAS_AVX512
    if constexpr (kBits == 4) return Vec{_mm512_maskz_permutexvar_ps(0xFFFF, codes.raw, hn::Iota(Tag(), 0).raw)};
#endif
    return hn::ConvertTo(Tag(), hn::And(hn::BitCast(IntTag(), codes), SplatInt((1 << kBits) - 1)));
  }
};

template <int kBits, class Decoder>
struct BlockFormat {
  static constexpr int kLaneBits = kBits;
  static constexpr int64_t kMinTilesToKeep = 2;
  static constexpr int kGemvPanels = 2;
  template <int kVectors>
  using Rows = BlockRows<kBits, Decoder, kVectors>;
};

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
