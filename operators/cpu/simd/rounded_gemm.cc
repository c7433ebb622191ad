#include "operators/cpu/simd/rounded_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "caffe2_lite/memory/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/rounded_gemm.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/dot-inl.h"
#include "operators/cpu/simd/gemm/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// A Dot sums the products of the four codes in each lane with four activations:
//
//   static constexpr int kOffset;  // It multiplies with each code less this.
//   static Ints Start(int32_t value);
//   static Ints Add(Ints sums, Ints codes, Ints activations);
//   static Ints Total(Ints sums, int32_t value);  // With the same value, which the total includes.
//   static Ints First(Ints codes, Ints activations);  // Optional: Start and Add in one.
struct WideSums {
  static constexpr int kOffset = 0;
  static HWY_INLINE Ints Start(int32_t value) { return SplatInt(value); }
  static HWY_INLINE Ints Total(Ints sums, int32_t /*value*/) { return sums; }
};

// VNNI or SDOT.
template <int kBits>
struct QuadDot : WideSums {
  static constexpr int kOffset = C2L_TARGET_IS_ARM64 && kBits == 8 ? 128 : 0;

  static HWY_INLINE Ints Add(Ints sums, Ints codes, Ints activations) {
    if constexpr (kOffset != 0) codes = hn::Xor(codes, SplatInt(static_cast<int32_t>(0x80808080)));
    return AddQuadProducts(sums, codes, activations);
  }
};

// For any codes on any processor: the even bytes and then the odd ones, as int16.
struct PairDot : WideSums {
  static HWY_INLINE Ints Add(Ints sums, Ints codes, Ints activations) {
#if HWY_TARGET == HWY_SCALAR
    for (int shift = 0; shift < 32; shift += 8)
      sums.raw += (codes.raw >> shift & 0xFF) * static_cast<int8_t>(activations.raw >> shift);
    return sums;
#else
    const Ints mask = SplatInt(0x00FF00FF);
    const auto pairs = hn::BitCast(hn::Repartition<int16_t, Tag>(), activations);
    sums =
        AddPairProducts(sums, hn::And(codes, mask), hn::BitCast(IntTag(), hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs))));
    return AddPairProducts(sums, hn::And(hn::ShiftRight<8>(codes), mask),
                           hn::BitCast(IntTag(), hn::ShiftRight<8>(pairs)));
#endif
  }
};

#if C2L_TARGET_HAS_AVX2
// Codes of 4 bits cannot saturate x86's older instruction, and a chunk's sums fit the two int16 halves of a lane.
struct NibbleDot {
  static constexpr int kOffset = 0;

  static HWY_INLINE Ints Start(int32_t /*value*/) { return SplatInt(0); }
  static HWY_INLINE Ints First(Ints codes, Ints activations) {
    Ints products;
    asm("vpmaddubsw %2, %1, %0" : "=v"(products.raw) : "v"(codes.raw), "v"(activations.raw));
    return products;
  }
  static HWY_INLINE Ints Add(Ints sums, Ints codes, Ints activations) {
    Ints products;
    // In assembly, or the compiler reorders the sums and runs out of registers.
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(sums.raw), "=&v"(products.raw)
        : "v"(codes.raw), "v"(activations.raw));
    return sums;
  }
  static HWY_INLINE Ints Total(Ints sums, int32_t value) {
    return AddPairProducts(SplatInt(value), sums, SplatInt(0x00010001));
  }
};
#else
using NibbleDot = PairDot;
#endif

// Of 16 registers, a taller tile would leave none for unpacking the codes.
constexpr int kRoundedTileRows = kRegisters == 32 ? kTileRows : 4;
// How far a GEMV prefetches. SmolLM2 decodes 5% slower with 4096, and 13% with 2048.
constexpr int64_t kPrefetchBytes = 6144;
// A block of a's rows, and their results, stay in the L2 cache while the panels pass.
constexpr int64_t kBlockBytes = kBlockFloats * sizeof(float);

// Where the first row lies, and what the float microkernel's tile says of the weights and the result.
struct RoundedTile {
  RoundedRows a;
  FloatTile rest;
};

HWY_INLINE Ints SplatWord(const int8_t* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  return SplatInt(word);
}

template <int kBits, class Dot, int kRows, int kVectors>
HWY_FLATTEN void MultiplyRoundedTile(const RoundedTile& tile, Prefetch prefetch) {
  constexpr int kPlanes = 8 / kBits;
  // If the floats do not fit the registers beside the integers, they pass through memory once for each chunk.
  constexpr bool kSpills = (2 * kRows + 2) * kVectors + 2 > kRegisters;
  if constexpr (kHasSmallCache && kRows > 1) PrefetchStridedTile<kRows, kVectors>(tile.rest);
  Vec sums[kRows][kVectors];
  StartTile(tile.rest, sums);

  const BlockScaling& scaling = tile.rest.matrix->scaling;
  TableRows<kVectors> scale_rows(scaling.scales, tile.rest.b_col, 0);
  TableRows<kVectors> zero_rows(scaling.zero_points, tile.rest.b_col, 0);
  const int32_t offset = Dot::kOffset - scaling.zero_point;
  const int64_t chunk = tile.a.chunk;
  const int64_t chunks = tile.a.chunks_per_row;
  const int64_t stride = chunks * chunk;
  const auto* b = reinterpret_cast<const int32_t*>(tile.rest.b);
  const int8_t* a = tile.a.values;
  const RoundedRows::Chunk* facts = tile.a.chunks;
  prefetch.step *= 4 * kPlanes;
  for (int64_t c = 0, left_in_block = scaling.block; c < chunks; ++c, ++facts) {
    Ints dots[kRows][kVectors];
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) dots[i][j] = Dot::Start(offset * facts[i * chunks].sum);
    }
    if constexpr (kRows == 1) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors * kLanes * 4; j += kCacheLine)
        __builtin_prefetch(scale_rows.row() + kPrefetchBytes / 4 + j);
    }

    const auto add = [](Ints sums, Ints codes, Ints values) HWY_ATTR { return Dot::Add(sums, codes, values); };
    // One row of b's words, whose first plane goes through `add_first`.
    const auto step = [&](const auto& add_first) HWY_ATTR {
      if constexpr (kRows == 1) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectors * kLanes; j += kCacheLine / 4) __builtin_prefetch(b + kPrefetchBytes / 4 + j);
      } else {
        prefetch.Next();
      }
#pragma GCC unroll 2
      for (int plane = 0; plane < kPlanes; ++plane, a += 4) {
        Ints codes[kVectors];
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) {
          codes[j] = hn::Load(IntTag(), b + (kRows > 1 && plane > 0 ? Opaque(0) : 0) + j * kLanes);
          if (plane > 0) codes[j] = hn::ShiftRight<4>(codes[j]);
          if (kPlanes > 1) codes[j] = hn::And(codes[j], SplatInt(0x0F0F0F0F));
        }
#pragma GCC unroll 8
        for (int i = 0; i < kRows; ++i) {
          const Ints activations = SplatWord(a + i * stride);
#pragma GCC unroll 4
          for (int j = 0; j < kVectors; ++j) {
            Ints& dot = dots[i][j];
            dot = plane == 0 ? add_first(dot, codes[j], activations) : add(dot, codes[j], activations);
          }
        }
      }
      b += kVectors * kLanes;
    };
    if constexpr (kRows > 1 && requires { &Dot::First; }) {
      // A chunk has two steps or four. Unrolled, a prompt is 4% faster on a Zen 3.
      static_assert(RoundedRows::kMaxChunk == 4 * 4 * kPlanes);
      step([](Ints /*sums*/, Ints codes, Ints values) HWY_ATTR { return Dot::First(codes, values); });
      step(add);
      if (chunk == RoundedRows::kMaxChunk) {
        step(add);
        step(add);
      }
    } else {
      const int8_t* const end = a + chunk;
      do {
        step(add);
      } while (a != end);
    }

    Vec products[kRows][kVectors];
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j)
        products[i][j] = hn::ConvertTo(Tag(), Dot::Total(dots[i][j], offset * facts[i * chunks].sum));
    }
    Vec factors[kVectors];
    if (zero_rows.exists()) {
      zero_rows.Load(factors);
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const Vec sum = hn::ConvertTo(Tag(), SplatInt(facts[i * chunks].sum));
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) products[i][j] = hn::NegMulAdd(factors[j], sum, products[i][j]);
      }
    }
    scale_rows.Load(factors);
    if constexpr (kSpills) asm("" : "+m"(sums));
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Vec scale = Splat(facts[i * chunks].scale);
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(products[i][j] * factors[j], scale, sums[i][j]);
    }
    if constexpr (kSpills) asm("" : "+m"(sums));

    left_in_block -= chunk;
    if (left_in_block == 0) {
      left_in_block = scaling.block;
      scale_rows.Next();
      if (zero_rows.exists()) zero_rows.Next();
    }
  }
  StoreStridedTile(tile.rest, sums);
}

template <int kBits, class Dot, int... kIndices>
constexpr auto RoundedTiles(std::integer_sequence<int, kIndices...> /*indices*/) {
  return std::array{&MultiplyRoundedTile<kBits, Dot, kIndices / kTileVectors + 1, kIndices % kTileVectors + 1>...};
}

struct RoundedGemm {
  const RoundedRows& a;
  const Gemm& rest;
};

// A tile takes the whole depth.
template <int kBits, class Dot>
class RoundedMicrokernel : public FloatResults {
 public:
  using Problem = RoundedGemm;

  // Own rows stay in their core's cache from one layer to the next, which gains 3% on two cores of a Zen 3.
  static constexpr MicrokernelTraits kTraits = {.lane_bits = kBits,
                                                .one_tile_prefetches = true,
                                                .own_rows = kHasSmallCache ? 32 : std::numeric_limits<int64_t>::max()};

  static HWY_INLINE GemmShape ShapeOf(const RoundedGemm& gemm) {
    const PackedMatrix& b = gemm.rest.b;
    return {.begin = 0,
            .end = gemm.a.rows,
            .runs = LeftMatrix::kOneRun,
            .b = b,
            .block_rows = std::max(kMinBlockRows, kBlockBytes / (b.rows + b.cols * 4)),
            .wants_wide_tasks = gemm.a.rows <= kTileRows};
  }

  static HWY_INLINE int64_t TileCount(int64_t rows, int64_t /*vectors*/) { return CeilDiv(rows, kRoundedTileRows); }

  HWY_INLINE RoundedMicrokernel(const RoundedGemm& gemm, int64_t /*begin*/, int64_t /*end*/)
      : FloatResults(gemm.rest), a_(gemm.a) {
    tile_.a = a_;
    tile_.rest.matrix = &gemm.rest.b;
  }

  HWY_INLINE void Begin(const Pass& pass) {
    BeginResults(pass, tile_.rest);
    tile_.rest.b = pass.b;
    tile_.rest.b_col = pass.col;
  }

  HWY_INLINE void MultiplyTile(int64_t row, int64_t rows, int64_t /*waiting*/, Prefetch prefetch) {
    static constexpr auto kTiles =
        RoundedTiles<kBits, Dot>(std::make_integer_sequence<int, kRoundedTileRows * kTileVectors>());
    PlaceResults(row, tile_.rest);
    tile_.a.values = a_.values + row * a_.chunks_per_row * a_.chunk;
    tile_.a.chunks = a_.chunks + row * a_.chunks_per_row;
    const float* const gate = gemm().epilogue.gate;
    if (kHasSmallCache && rows > 1 && gate != nullptr) {  // It gains 1 to 2% on a Zen 3.
      for (int64_t i = row; i < row + rows; ++i)
        PrefetchTile<1, kTileVectors>(gate + i * gemm().c_stride + tile_.rest.b_col, 0);
    }
    kTiles[(rows - 1) * kTileVectors + vectors() - 1](tile_, prefetch);
  }

 private:
  const RoundedRows& a_;
  RoundedTile tile_ = {};
};

template <int kBits, class WithoutInstruction>
void RunRounded(const RoundedGemm& gemm, int threads) {
  if constexpr (kMayHaveDot) {
    if (UsesDot()) return RunGemm<RoundedMicrokernel<kBits, QuadDot<kBits>>>(gemm, threads);
  }
  RunGemm<RoundedMicrokernel<kBits, WithoutInstruction>>(gemm, threads);
}

}  // namespace

void MultiplyRounded(const RoundedRows& a, const Gemm& gemm, int threads) {
  if (gemm.b.element == DType::kUInt4) return RunRounded<4, NibbleDot>({a, gemm}, threads);
  RunRounded<8, PairDot>({a, gemm}, threads);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyRounded);

bool TakesRoundedRows(const PackedMatrix& b, int64_t block) {
  return b.scaling.block == block && b.scaling.codebook == nullptr;
}

void Multiply(const RoundedRows& a, const Gemm& gemm, int threads) {
  HWY_DYNAMIC_DISPATCH(MultiplyRounded)(a, gemm, threads);
}

}  // namespace caffe2_lite::simd
#endif
