#include "operators/common/transposer.h"

#include <algorithm>
#include <optional>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/strided_copy.h"
#include "operators/cpu/simd/transpose.h"

namespace caffe2_lite {
namespace {

// A transpose that changes the last axis is a batch of matrix transposes, between the axis that is contiguous in the
// input and the one that is contiguous in the output. Each is cut across its longer side into strips that fit the
// cache.
template <class T>
class MatrixTransposes {
 public:
  // Takes the loop over the output, with the strides of the input and then of the output. Empty if the last axis stays
  // last, or if the matrices are too small to pay for a call each.
  static std::optional<MatrixTransposes> From(const StridedLoop& loop) {
    constexpr int64_t kFewestElements = 16;
    const StridedLoop::Axis& rows = loop.axes().back();
    std::optional<StridedLoop::Axis> cols;
    Shape batch;
    std::vector<Shape> batch_strides(2);
    for (const StridedLoop::Axis& axis : loop.axes().first(loop.axes().size() - 1)) {
      if (axis.strides[0] == 1) {
        cols = axis;
      } else {
        batch.push_back(axis.length);
        for (const int side : {0, 1}) batch_strides[side].push_back(axis.strides[side]);
      }
    }
    if (!cols || rows.length * cols->length < kFewestElements) return std::nullopt;
    return MatrixTransposes({rows.length, cols->length, rows.strides[0], cols->strides[1]}, {batch, batch_strides});
  }

  void operator()(const void* from, void* to, int threads) const {
    const int64_t grain = CeilDiv(kElementsPerTask, std::min(strip_length_, long_side()) * short_side());
    ParallelForRanges(threads, batch_.size() * strips_, grain, [&](int64_t begin, int64_t end) {
      const auto visit = [&](int64_t first, int64_t count, const StridedLoop::Offsets& offsets) {
        for (int64_t i = 0; i < count; ++i) {
          const int64_t first_strip = (first + i) * strips_;
          TransposeStrips(static_cast<const T*>(from) + offsets[0] + i * batch_.steps()[0],
                          static_cast<T*>(to) + offsets[1] + i * batch_.steps()[1],
                          std::max<int64_t>(begin - first_strip, 0), std::min(end - first_strip, strips_));
        }
      };
      batch_.ForEachRow(begin / strips_, CeilDiv(end, strips_), visit);
    });
  }

 private:
  // Strips are a whole number of the widest tiles, and their input and output fit the first-level cache if they can.
  static constexpr int64_t kTile = 16;
  static constexpr int64_t kStripElements = 4096;

  MatrixTransposes(const simd::TransposeShape& matrix, StridedLoop batch)
      : matrix_(matrix),
        batch_(std::move(batch)),
        strip_length_(RoundUp(CeilDiv(kStripElements, short_side()), kTile)),
        strips_(std::max<int64_t>(long_side() / strip_length_, 1)) {}

  int64_t short_side() const { return std::min(matrix_.rows, matrix_.cols); }
  int64_t long_side() const { return std::max(matrix_.rows, matrix_.cols); }

  void TransposeStrips(const T* from, T* to, int64_t begin, int64_t end) const {
    for (int64_t strip = begin; strip < end; ++strip) {
      // The last strip takes what is left over too, so none is narrower than a tile.
      const int64_t start = strip * strip_length_;
      const int64_t length = strip + 1 < strips_ ? strip_length_ : long_side() - start;
      const auto [rows, cols, from_stride, to_stride] = matrix_;
      if (rows > cols) {
        simd::Transpose({length, cols, from_stride, to_stride}, from + start * from_stride, to + start);
      } else {
        simd::Transpose({rows, length, from_stride, to_stride}, from + start, to + start * to_stride);
      }
    }
  }

  simd::TransposeShape matrix_;
  StridedLoop batch_;
  int64_t strip_length_;
  int64_t strips_;
};

}  // namespace

Transposer::Transposer(DType dtype, ShapeView shape, ShapeView perm, bool tuned) {
  const Shape transposed = Permute(shape, perm);
  const Shape strides = Permute(StridesOf(shape), perm);
  const auto try_matrices = [&]<class T>(T /*element*/) {
    if (!tuned || DTypeSize(dtype) != sizeof(T)) return;
    if (auto matrices = MatrixTransposes<T>::From({transposed, {strides, StridesOf(transposed)}}))
      run_ = *std::move(matrices);
  };
  try_matrices(float{});
  try_matrices(uint8_t{});
  try_matrices(uint16_t{});
  try_matrices(uint64_t{});
  if (!run_) run_ = StridedCopy(dtype, transposed, {strides});
}

bool TransposeIsReshape(ShapeView shape, ShapeView perm) {
  int64_t previous = -1;
  for (const int64_t axis : perm) {
    if (shape[axis] == 1) continue;
    if (axis < previous) return false;
    previous = axis;
  }
  return true;
}

}  // namespace caffe2_lite
