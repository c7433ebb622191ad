#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/folds.h"
#include "operators/common/lane_loop.h"
#include "operators/common/line_tiles.h"

namespace caffe2_lite {
namespace {

// A tile is read twice, so it should stay in a cache.
constexpr int64_t kTileElements = 8192;
constexpr int64_t kTileWidth = 256;
constexpr int64_t kBlock = 8;

// y = x * factor(i), in float64, since the factor need not fit a float. `y` may be `x`.
template <class T, class Factor>
void Scale(const T* x, T* y, int64_t count, Factor factor) {
  int64_t i = 0;
  // With a block read before it is written, the compiler can vectorise this.
  for (std::array<T, kBlock> block; i + kBlock <= count; i += kBlock) {
    ForEachLane(kBlock, [&](int64_t j) { block[j] = static_cast<T>(x[i + j] * factor(i + j)); });
    std::ranges::copy(block, y + i);
  }
  for (; i < count; ++i) y[i] = static_cast<T>(x[i] * factor(i));
}

// Divides each line along an axis by its 1-norm or its 2-norm. A line of zeros stays as it is.
class LpNormalization final : public Operator {
 public:
  explicit LpNormalization(const Args& args) : axis_(args.Int("axis", -1)), p_(args.Int("p", 2)) {
    C2L_CHECK(p_ == 1 || p_ == 2, "p is ", p_, " but must be 1 or 2");
  }

  Kernel Prepare(PrepareContext& ctx) const override;

  void Axes(AxisContext& ctx) const { ctx.KeepExcept(0, axis_); }

 private:
  template <class T>
  void Normalize(simd::FoldLoop sum, bool tuned, const T* x, const simd::Lines& lines, T* y) const {
    std::array<double, simd::Lines::kMaxCount + simd::kSpareStates> sums;
    std::fill_n(sums.begin(), lines.count() + simd::kSpareStates, 0);
    sum(x, lines, sums.data());
    if (tuned) {
      simd::InvertNorms(sums.data(), lines.count(), p_ == 2);
    } else {
      for (double& total : std::span(sums).first(lines.count()))
        total = total == 0 ? 0 : 1 / (p_ == 1 ? total : std::sqrt(total));
    }

    const auto [groups, size, length, stride, width] = lines;
    if (groups > length && (lines.are_rows() ? length : width) < kBlock) {
      // The innermost loop is the long one.
      for (int64_t j = 0; j < width; ++j) {
        for (int64_t i = 0; i < length; ++i) {
          for (int64_t group = 0, at = i * stride + j; group < groups; ++group, at += size)
            y[at] = static_cast<T>(x[at] * sums[group * width + j]);
        }
      }
      return;
    }
    for (int64_t group = 0; group < groups; ++group) {
      const double* const factors = sums.data() + group * width;
      int64_t at = group * size;
      if (lines.are_rows()) {
        Scale(x + at, y + at, length, [factor = *factors](int64_t) { return factor; });
        continue;
      }
      for (int64_t i = 0; i < length; ++i, at += stride)
        Scale(x + at, y + at, width, [factors](int64_t j) { return factors[j]; });
    }
  }

  int64_t axis_;
  int64_t p_;
};

Kernel LpNormalization::Prepare(PrepareContext& ctx) const {
  const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
  const LineTiles tiles(SplitAtAxis(x.shape, axis_), kTileElements, kTileWidth);
  ctx.SetOutput(0, x.dtype, x.shape);
  ctx.AllowInPlace(0);
  if (x.size() == 0) return {};
  return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
    const simd::FoldLoop sum = (p_ == 1 ? FoldLoopOf<SumOfMagnitudes<T>> : FoldLoopOf<SumOfSquares<T>>)(ctx.tuned());
    return [this, tiles, sum, tuned = ctx.tuned()](const RunContext& run) {
      tiles.ForEach(run.threads, [&](const LineTiles::Tile& tile) {
        Normalize(sum, tuned, run.In<T>(0) + tile.offset, tile.lines, run.Out<T>(0) + tile.offset);
      });
    };
  });
}

}  // namespace

void RegisterLpNormalization(Registry& registry) {
  registry.Add<LpNormalization>("LpNormalization").WidensHalves().Axes(RuleOf<LpNormalization>).Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
