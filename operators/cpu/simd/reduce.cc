#include "operators/cpu/simd/reduce.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "operators/cpu/simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/reduce.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// If the lines are many rows of at most `longest` elements, which would leave most lanes idle, this transposes them a
// block at a time, calls `body(columns, lines, first)` on each block and returns true.
template <class T, class Body>
HWY_INLINE bool AsColumns(const T* x, const Lines& lines, int64_t longest, const Body& body) {
  if (sizeof(T) != sizeof(float) || !lines.are_rows() || lines.length > longest || lines.groups < 2 * kLanes)
    return false;
  constexpr int64_t kRows = 256;
  HWY_ALIGN float columns[kRows * 16];
  for (int64_t first = 0; first < lines.groups; first += kRows) {
    const int64_t rows = std::min(kRows, lines.groups - first);
    simd::Transpose({rows, lines.length, lines.group_stride, kRows},
                    reinterpret_cast<const float*>(x + first * lines.group_stride), columns);
    body(columns, Lines{1, 0, lines.length, kRows, rows}, first);
  }
  return true;
}

template <FoldKind kKind, class T, class State>
void FoldLines(const void* elements, const Lines& given, void* all_states) {
  using Fold = VectorFold<kKind, T, State>;
  const typename Fold::D d;
  const Lines lines = given;  // No store can alias a copy.
  const auto* const x = static_cast<const T*>(elements);
  auto* const states = static_cast<State*>(all_states);
  const auto merge = [&](int64_t line, typename Fold::V more)
                         HWY_ATTR { hn::StoreU(Fold::Merge(hn::LoadU(d, states + line), more), d, states + line); };
  const auto fold_columns = [states](const void* columns, const Lines& block, int64_t first)
                                HWY_ATTR { FoldLines<kKind, T, State>(columns, block, states + first); };
  if (AsColumns(x, lines, 4, fold_columns)) return;
  if (lines.are_rows()) {
    for (int64_t first = 0; first < lines.groups; first += Fold::kCount) {
      merge(first, Fold::Rows(x + first * lines.group_stride, lines.groups - first, lines.group_stride, lines.length));
    }
    return;
  }
  // The vectors of states of narrow groups overlap, and a load would wait for the store of a neighbour.
  const int64_t step = lines.width < Fold::kCount ? Fold::kCount : 1;
  for (int64_t first = 0; first < step; ++first) {
    for (int64_t group = first; group < lines.groups; group += step) {
      ForEachBand(lines, [&](int64_t begin, int64_t count) HWY_ATTR {
        const T* const band = x + group * lines.group_stride + begin * lines.stride;
        Fold::ForEachVector(lines.width, [&](int64_t j, auto lanes) HWY_ATTR {
          merge(group * lines.width + j, Fold::Run(lanes, band + j, count, lines.stride));
        });
      });
    }
  }
}

template <class T>
FoldLoop LoopOf(FoldKind kind) {
  using enum FoldKind;
  if (kind == kMax) return FoldLines<kMax, T, T>;
  if (kind == kMin) return FoldLines<kMin, T, T>;
  if constexpr (std::is_floating_point_v<T>) {
    if (kind == kSum) return FoldLines<kSum, T, double>;
    return kind == kSumOfSquares ? FoldLines<kSumOfSquares, T, double> : FoldLines<kSumOfMagnitudes, T, double>;
  } else {
    return kind == kSum ? FoldLines<kSum, T, int64_t> : nullptr;
  }
}

template <FoldKind kKind, class T>
class ExtremeFinder {
 public:
  static void Find(const void* x, const Lines& lines, bool last_of_equals, int64_t* positions) {
    const auto find_in_columns = [&](const void* columns, const Lines& block, int64_t first)
                                     HWY_ATTR { Find(columns, block, last_of_equals, positions + first); };
    if (AsColumns(static_cast<const T*>(x), lines, 16, find_in_columns)) return;
    const ExtremeFinder finder(lines, last_of_equals);
    const int64_t step = lines.are_rows() ? kCount : 1;
    for (int64_t group = 0; group < lines.groups; group += step) {
      const T* const first = static_cast<const T*>(x) + group * lines.group_stride;
      if (lines.are_rows()) {
        finder.InRows(first, std::min(step, lines.groups - group), positions + group);
      } else {
        finder.InColumns(first, positions + group * lines.width);
      }
    }
  }

 private:
  using Fold = VectorFold<kKind, T>;
  using D = typename Fold::D;
  using V = typename Fold::V;
  using Index = hwy::MakeSigned<T>;
  using Keys = VectorFold<FoldKind::kMax, Index>;
  using IndexTag = typename Keys::D;
  static constexpr int kCount = Fold::kCount;
  // A long row is read once for the extreme of each piece, and only the winning piece is read again.
  static constexpr int64_t kPiece = 32 * kCount;

  ExtremeFinder(const Lines& lines, bool last_of_equals) : lines_(lines), last_of_equals_(last_of_equals) {}

  static HWY_INLINE hn::Mask<D> Beats(V a, V b) {
    const auto better = kKind == FoldKind::kMax ? b < a : a < b;
    if constexpr (std::is_floating_point_v<T>) return hn::Or(better, hn::AndNot(hn::IsNaN(b), hn::IsNaN(a)));
    return better;
  }
  HWY_INLINE hn::Mask<D> Replaces(V later, V best) const {
    return last_of_equals_ ? hn::Not(Beats(best, later)) : Beats(later, best);
  }

  // Where the piece of a row that holds its extreme begins.
  HWY_INLINE int64_t BestPiece(const T* row) const {
    int64_t winner = 0;
    V best = Fold::Neutral();
    for (int64_t first = 0; first < lines_.length; first += kCount * kPiece) {
      const int64_t pieces = std::min<int64_t>(kCount, (lines_.length - first + kPiece - 1) / kPiece);
      const V extremes = Fold::Each(pieces, [&](int64_t i) HWY_ATTR {
        return Fold::Row(row + first + i * kPiece, std::min(kPiece, lines_.length - first - i * kPiece));
      });
      if (hn::AllFalse(D(), Replaces(extremes, best))) continue;
      T values[kCount];
      hn::StoreU(extremes, D(), values);
      for (int64_t i = 0; i < pieces; ++i) {
        const V value = hn::Set(D(), values[i]);
        if (hn::AllFalse(D(), Replaces(value, best))) continue;
        best = value;
        winner = first + i * kPiece;
      }
    }
    return winner;
  }

  // The wanted one of the positions that hold the extreme has the largest key, which is its position or the negative.
  HWY_INLINE void InRows(const T* x, int64_t rows, int64_t* positions) const {
    const auto length = [&](int64_t row) { return std::min(kPiece, lines_.length - positions[row]); };
    const auto piece = [&](int64_t row) { return x + row * lines_.group_stride + positions[row]; };
    for (int64_t row = 0; row < rows; ++row)
      positions[row] = lines_.length > kPiece ? BestPiece(x + row * lines_.group_stride) : 0;
    T extremes[kCount];
    hn::StoreU(Fold::Each(rows, [&](int64_t row) HWY_ATTR { return Fold::Row(piece(row), length(row)); }), D(),
               extremes);

    const IndexTag d;
    const Index sign = last_of_equals_ ? 1 : -1;
    const auto first_keys = last_of_equals_ ? hn::Iota(d, 0) : hn::Neg(hn::Iota(d, 0));
    const auto best_keys = [&](int64_t row) HWY_ATTR {
      const V extreme = hn::Set(D(), extremes[row]);
      auto keys = first_keys;
      auto best = Keys::Neutral();
      Fold::ForEachVector(length(row), [&](int64_t i, auto lanes) HWY_ATTR {
        auto loses = Beats(extreme, Fold::Load(lanes, piece(row) + i));
        if constexpr (std::is_same_v<decltype(lanes), Part>)
          loses = hn::Or(loses, hn::Not(hn::FirstN(D(), lanes.count)));
        best = hn::IfThenElse(hn::RebindMask(d, loses), best, hn::Max(best, keys));
        keys += hn::Set(d, sign * kCount);
      });
      return best;
    };
    Index keys[kCount];
    hn::StoreU(Keys::Each(rows, best_keys), d, keys);
    for (int64_t row = 0; row < rows; ++row) positions[row] += sign * keys[row];
  }

  HWY_INLINE void InColumns(const T* x, int64_t* positions) const {
    const IndexTag d;
    T bests[Lines::kMaxCount];
    Index indices[Lines::kMaxCount];
    ForEachBand(lines_, [&](int64_t begin, int64_t count) HWY_ATTR {
      Fold::ForEachVector(lines_.width, [&](int64_t j, auto lanes) HWY_ATTR {
        V best = begin == 0 ? Fold::Neutral() : hn::LoadU(D(), bests + j);
        auto index = begin == 0 ? hn::Zero(d) : hn::LoadU(d, indices + j);
        auto position = hn::Set(d, static_cast<Index>(begin));
        for (int64_t i = begin; i < begin + count; ++i, position += hn::Set(d, 1)) {
          const V value = Fold::Load(lanes, x + i * lines_.stride + j);
          index = hn::IfThenElse(hn::RebindMask(d, Replaces(value, best)), position, index);
          best = Fold::Merge(best, value);
        }
        hn::StoreU(best, D(), bests + j);
        hn::StoreU(index, d, indices + j);
      });
    });
    std::copy_n(indices, lines_.width, positions);
  }

  Lines lines_;
  bool last_of_equals_;
};

template <class T>
auto FinderOf(FoldKind kind) {
  return kind == FoldKind::kMax ? ExtremeFinder<FoldKind::kMax, T>::Find : ExtremeFinder<FoldKind::kMin, T>::Find;
}

}  // namespace

FoldLoop ChooseFoldLoop(FoldKind kind, DType dtype) {
  if (dtype == DType::kFloat32) return LoopOf<float>(kind);
  if (dtype == DType::kFloat64) return LoopOf<double>(kind);
  if (dtype == DType::kInt32) return LoopOf<int32_t>(kind);
  return dtype == DType::kInt64 ? LoopOf<int64_t>(kind) : nullptr;
}

void InvertSums(double* sums, int64_t count, bool takes_roots) {
  const hn::ScalableTag<double> d;
  for (int64_t i = 0; i < count; i += hn::MaxLanes(d)) {
    const auto sum = hn::LoadU(d, sums + i);
    const auto inverse = hn::Set(d, 1) / (takes_roots ? hn::Sqrt(sum) : sum);
    hn::StoreU(hn::IfThenZeroElse(sum == hn::Zero(d), inverse), d, sums + i);
  }
}

void SearchLines(const ExtremeSearch& search, const void* x, const Lines& lines, int64_t* positions) {
  const auto find = search.dtype == DType::kFloat32   ? FinderOf<float>(search.kind)
                    : search.dtype == DType::kFloat64 ? FinderOf<double>(search.kind)
                    : search.dtype == DType::kInt32   ? FinderOf<int32_t>(search.kind)
                                                      : FinderOf<int64_t>(search.kind);
  find(x, lines, search.last_of_equals, positions);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(ChooseFoldLoop);
HWY_EXPORT(InvertSums);
HWY_EXPORT(SearchLines);

FoldLoop FoldLoopFor(FoldKind kind, DType dtype) { return HWY_DYNAMIC_DISPATCH(ChooseFoldLoop)(kind, dtype); }

void InvertNorms(double* sums, int64_t count, bool takes_roots) {
  HWY_DYNAMIC_DISPATCH(InvertSums)(sums, count, takes_roots);
}

void FindExtremes(const ExtremeSearch& search, const void* x, const Lines& lines, int64_t* positions) {
  HWY_DYNAMIC_DISPATCH(SearchLines)(search, x, lines, positions);
}

}  // namespace caffe2_lite::simd
#endif
