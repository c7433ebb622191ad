#include "operators/cpu/simd/separable_pool.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/separable_pool.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

template <FoldKind kKind>
class BandPooler {
 public:
  HWY_INLINE explicit BandPooler(const PoolBand& band) : b_(band) {}

  // A few lines are buffered at a time, since a load that straddles recent stores would wait for them.
  HWY_INLINE void Run() const {
    for (int64_t i = 0; i < b_.buffer_lines * b_.pitch; i += kLanes) Whole::Store(Fold::Neutral(), b_.buffer + i);
    const float* image = b_.x + b_.first_line / b_.image_lines * b_.image_size;
    int64_t line = b_.first_line % b_.image_lines;
    for (int64_t done = 0; done < b_.lines; done += b_.buffer_lines) {
      const int64_t count = std::min(b_.buffer_lines, b_.lines - done);
      const int64_t first = line;
      for (int64_t i = 0; i < count; ++i, ++line) {
        if (line == b_.image_lines) {
          line = 0;
          image += b_.image_size;
        }
        FoldAcross(image, line, b_.buffer + i * b_.pitch + b_.before);
      }
      FoldAlong(done, count, first);
    }
  }

 private:
  using Fold = VectorFold<kKind, float>;

  template <int kRows, bool kAdds>
  HWY_INLINE void FoldRows(const float* image, const int64_t* offsets, float* to) const {
    const float* rows[kRows];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) rows[i] = image + offsets[i];
    ForEachVector(b_.inside, [&](int64_t j, auto lanes) HWY_ATTR {
      Vec total = Fold::Load(lanes, rows[0] + j);
#pragma GCC unroll 4
      for (int i = 1; i < kRows; ++i) total = Fold::Merge(total, Fold::Load(lanes, rows[i] + j));
      Whole::Store(kAdds ? Fold::Merge(Whole::Load(to + j), total) : total, to + j);
    });
  }

  HWY_INLINE void FoldAcross(const float* image, int64_t line, float* to) const {
    const int64_t* rows = b_.rows + b_.row_starts[line];
    const int64_t* const end = b_.rows + b_.row_starts[line + 1];
    if (rows == end) {
      for (int64_t j = 0; j < b_.inside; j += kLanes) Whole::Store(Fold::Neutral(), to + j);
      return;
    }
    const int64_t first = (end - rows - 1) % 4 + 1;
    if (first == 1) FoldRows<1, false>(image, rows, to);
    if (first == 2) FoldRows<2, false>(image, rows, to);
    if (first == 3) FoldRows<3, false>(image, rows, to);
    if (first == 4) FoldRows<4, false>(image, rows, to);
    for (rows += first; rows != end; rows += 4) FoldRows<4, true>(image, rows, to);
  }

  // Stores `outputs(from, j)` for the vector of outputs from j on, in `count` lines of the band from `done` on.
  template <class Outputs>
  HWY_INLINE void StoreLines(int64_t done, int64_t count, int64_t line, const Outputs& outputs) const {
    // Where the stretches are whole lines, a vector may run over into the lines that are written later.
    const bool is_dense = b_.y_stride == b_.count;
    for (int64_t i = 0; i < count; ++i, ++line) {
      if (line == b_.image_lines) line = 0;
      const float* const from = b_.buffer + i * b_.pitch;
      float* const y = b_.y + (done + i) * b_.y_stride;
      const int64_t room = is_dense ? (b_.lines - done - i) * b_.count : b_.count;
      const Vec line_divisor = Splat(Fold::kIsSum ? b_.line_divisors[line] : 1);
      for (int64_t j = 0; j < b_.count; j += kLanes) {
        Vec result = outputs(from, j);
        if constexpr (Fold::kIsSum) result /= line_divisor * Whole::Load(b_.divisors + j);
        if (j + kLanes <= room) {
          Whole::Store(result, y + j);
        } else {
          Part{room - j}.Store(result, y + j);
        }
      }
    }
  }

  // `windows(from)` folds the windows that begin at each of a vector of floats.
  template <class Windows>
  HWY_INLINE void StoreStrided(int64_t done, int64_t count, int64_t line, const Windows& windows) const {
    if (b_.stride == 1)
      return StoreLines(done, count, line, [&](const float* from, int64_t j) HWY_ATTR { return windows(from + j); });
#if HWY_TARGET != HWY_SCALAR
    if (b_.stride == 2) {
      return StoreLines(done, count, line, [&](const float* from, int64_t j) HWY_ATTR {
        return hn::ConcatEven(Tag(), windows(from + 2 * j + kLanes), windows(from + 2 * j));
      });
    }
#endif
    StoreLines(done, count, line, [&](const float* from, int64_t j) HWY_ATTR {
      if (b_.tap_step == 1) return Fold::Rows(from + j * b_.stride, b_.count - j, b_.stride, b_.taps);
      return Fold::Each(b_.count - j, [&](int64_t i) HWY_ATTR {
        return Part{1}.Fill(windows(from + (j + i) * b_.stride), Fold::Neutral());
      });
    });
  }

  HWY_INLINE void FoldAlong(int64_t done, int64_t count, int64_t line) const {
    const int64_t step = b_.tap_step;
    const auto two = [step](const float* from)
                         HWY_ATTR { return Fold::Merge(Whole::Load(from), Whole::Load(from + step)); };
    const auto three = [two, step](const float* from)
                           HWY_ATTR { return Fold::Merge(two(from), Whole::Load(from + 2 * step)); };
    if (b_.taps == 2) return StoreStrided(done, count, line, two);
    if (b_.taps == 3) return StoreStrided(done, count, line, three);
    StoreStrided(done, count, line,
                 [&](const float* from) HWY_ATTR { return Fold::Run(Whole(), from, b_.taps, step); });
  }

  PoolBand b_;  // A copy, which no store can alias.
};

}  // namespace

HWY_FLATTEN void PoolBandByMax(const PoolBand& band) { BandPooler<FoldKind::kMax>(band).Run(); }
HWY_FLATTEN void PoolBandByMean(const PoolBand& band) { BandPooler<FoldKind::kSum>(band).Run(); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(PoolBandByMax);
HWY_EXPORT(PoolBandByMean);

void PoolSeparably(const PoolBand& band) {
  if (band.is_max) return HWY_DYNAMIC_DISPATCH(PoolBandByMax)(band);
  HWY_DYNAMIC_DISPATCH(PoolBandByMean)(band);
}

}  // namespace caffe2_lite::simd
#endif
