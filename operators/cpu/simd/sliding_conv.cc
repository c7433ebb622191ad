#include "operators/cpu/simd/sliding_conv.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/sliding_conv.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

constexpr int kPixels = SlidingConv::kBlockPixels;
constexpr int64_t kChannelBlock = SlidingConv::kChannelBlock;

// How a vector of output channels finds input `member` of their groups. Each of these loads those inputs, given the
// address of the vector's first channel, which is channel `c`, in a pixel.
struct OwnChannel {
  static constexpr int kMaxTaps = 7;  // Their weights and the sums fill 16 registers.
  HWY_INLINE OwnChannel(int64_t /*group*/, int64_t /*member*/) {}
  HWY_INLINE Vec operator()(auto lanes, const float* x, int64_t /*c*/) const { return InRegister(lanes.Load(x)); }
};

struct GroupsInVector {
  static constexpr int kMaxTaps = 3;
  HWY_INLINE GroupsInVector(int64_t group, int64_t member)
      : lanes_read(hn::And(hn::Iota(Ints(), 0), hn::Set(Ints(), -group)) + hn::Set(Ints(), member)) {}
  HWY_INLINE Vec operator()(auto lanes, const float* x, int64_t /*c*/) const {
    return hn::TableLookupLanes(lanes.Load(x), hn::IndicesFromVec(Tag(), lanes_read));
  }

  using Ints = hn::RebindToSigned<Tag>;
  hn::Vec<Ints> lanes_read;
};

struct VectorInGroup {
  static constexpr int kMaxTaps = 3;
  HWY_INLINE Vec operator()(auto /*lanes*/, const float* x, int64_t c) const {
    return InRegister(Splat(x[member - (kLanes < kChannelBlock ? c & (group - 1) : 0)]));
  }

  int64_t group;
  int64_t member;
};

// kVectors vectors of channels from `c` on, in one column of blocks. A row of taps is taken in pieces of kTaps, and
// what is left of it a tap at a time.
template <class Inputs, int kTaps, int kStride, int kVectors, class Lanes>
class Column {
 public:
  HWY_INLINE Column(const SlidingConv& conv, const SlidingConv::Block& block, int64_t c, Lanes lanes)
      : conv_(conv), block_(block), c_(c), lanes_(lanes), step_(conv.dilation * conv.x_step) {}

  HWY_INLINE void Convolve(int64_t line) const {
    Sums sums;
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) {
      const Vec bias = conv_.epilogue.bias != nullptr ? lanes_.Load(conv_.epilogue.bias + c_ + v * kLanes) : Splat(0);
#pragma GCC unroll 8
      for (auto& pixel : sums) pixel[v] = bias;
    }
    int64_t tap = 0;
    for (; tap + kTaps <= conv_.row_taps; tap += kTaps) AddPieces<kTaps>(conv_.lines[line], tap, sums);
    for (; tap < conv_.row_taps; ++tap) AddPieces<1>(conv_.lines[line], tap, sums);
    Store(sums, (line * conv_.line_outputs + block_.output) * conv_.y_step + c_);
  }

 private:
  using Sums = Vec[kPixels][kVectors];

  // Adds the taps [tap, tap + kCount) of each row.
  template <int kCount>
  HWY_INLINE void AddPieces(std::span<const WindowRow> rows, int64_t tap, Sums& sums) const {
    const auto below = [&](int64_t input) { return (int64_t{1} << std::clamp<int64_t>(input - tap, 0, 31)) - 1; };
    const int64_t inside = below(block_.end) & ~below(block_.begin);
    const int64_t first = (block_.input - conv_.x_first) * conv_.x_step + tap * step_ + c_;
    const int64_t group = std::is_same_v<Inputs, OwnChannel> ? 1 : conv_.group;
    for (const WindowRow& row : rows) {
      for (int64_t member = 0; member < group; ++member) {
        Vec weights[kCount][kVectors];
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v) {
          const uint64_t c = c_ + v * kLanes;
          const float* w = conv_.weights + c / kChannelBlock * conv_.block_weights + c % kChannelBlock +
                           ((row.tap + tap) * group + member) * kChannelBlock;
#pragma GCC unroll 7
          for (int t = 0; t < kCount; ++t) weights[t][v] = InRegister(hn::Load(Tag(), w + t * group * kChannelBlock));
        }
        Slide(Inputs{group, member}, first + row.offset * conv_.x_step, inside, weights, sums);
      }
    }
  }

  // Input 0 is at offset `at`, and bit j of `inside` says whether input j is other than padding.
  template <int kCount>
  HWY_INLINE void Slide(const Inputs& read, int64_t at, int64_t inside, const Vec (&weights)[kCount][kVectors],
                        Sums& sums) const {
    asm volatile("" : "+r"(inside));  // Or each bit is tested before the loop, and takes a register.
#pragma GCC unroll 32
    for (int j = 0; j < (kPixels - 1) * kStride + kCount; ++j, at = Opaque(at + step_)) {
      if (HWY_UNLIKELY((inside & (1 << j)) == 0)) continue;
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        const Vec input = read(lanes_, conv_.x + at + v * kLanes, c_ + v * kLanes);
#pragma GCC unroll 7
        for (int t = j % kStride; t < kCount; t += kStride) {
          const int i = (j - t) / kStride;
          if (i >= 0 && i < kPixels) sums[i][v] = hn::MulAdd(input, weights[t][v], sums[i][v]);
        }
      }
    }
  }

  HWY_INLINE void Store(const Sums& sums, int64_t at) const {
    const Activation::Bounds bounds = conv_.epilogue.activation.bounds();
    const float* const residual = conv_.epilogue.residual;
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i, at = Opaque(at + conv_.dilation * conv_.y_step)) {
      if (i == block_.count) break;
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        const Vec sum = residual != nullptr ? sums[i][v] + lanes_.Load(residual + at + v * kLanes) : sums[i][v];
        lanes_.Store(Clip(sum, Splat(bounds.low), Splat(bounds.high)), conv_.y + at + v * kLanes);
      }
    }
  }

  const SlidingConv& conv_;
  const SlidingConv::Block& block_;
  int64_t c_;
  Lanes lanes_;
  int64_t step_;
};

// Going down a column of blocks, each finds all but one of its rows in the nearest cache.
template <class Inputs, int kTaps, int kStride>
HWY_NOINLINE HWY_FLATTEN void ConvolveWith(const SlidingConv& shared) {
  constexpr int kVectors = 2 * (kPixels + kTaps + 1) < kRegisters ? 2 : 1;
  const SlidingConv conv = shared;  // A copy, which the stores cannot alias.
  for (const SlidingConv::Block block : conv.blocks) {
    const auto go_down = [&](const auto& column) HWY_ATTR {
      for (int64_t line = 0; line < std::ssize(conv.lines); ++line) column.Convolve(line);
    };
    int64_t c = 0;
    for (; c + kVectors * kLanes <= conv.channels; c += kVectors * kLanes) {
      go_down(Column<Inputs, kTaps, kStride, kVectors, Whole>(conv, block, c, {}));
    }
    for (; c < conv.channels; c += kLanes) {
      go_down(Column<Inputs, kTaps, kStride, 1, Part>(conv, block, c, {std::min<int64_t>(kLanes, conv.channels - c)}));
    }
  }
}

template <class Inputs, int kTaps = Inputs::kMaxTaps>
void ConvolveInPieces(const SlidingConv& conv) {
  if constexpr (kTaps > 3) {
    // Pieces of 5 suit 5, 11 and 31 taps, and pieces of 3 suit 3, 9 and 13.
    if (conv.row_taps < kTaps || conv.row_taps % kTaps > 1) return ConvolveInPieces<Inputs, kTaps - 2>(conv);
  }
  if (conv.stride == 2) return ConvolveWith<Inputs, kTaps, 2>(conv);
  ConvolveWith<Inputs, kTaps, 1>(conv);
}

}  // namespace

void Convolve(const SlidingConv& conv) {
  if (conv.group == 1) return ConvolveInPieces<OwnChannel>(conv);
  if constexpr (kLanes > 1) {
    if (conv.group < kLanes) return ConvolveInPieces<GroupsInVector>(conv);
  }
  ConvolveInPieces<VectorInGroup>(conv);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(Convolve);

void Convolve(const SlidingConv& conv) {
  HWY_DYNAMIC_DISPATCH(Convolve)(conv);
  if (conv.epilogue.activation.only_clips()) return;
  Activate(conv.epilogue.activation, conv.y, conv.y, conv.channels, std::ssize(conv.lines) * conv.line_outputs,
           conv.y_step);
}

}  // namespace caffe2_lite::simd
#endif
