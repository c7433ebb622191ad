#include "operators/tensor/indexing.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/parts.h"

namespace caffe2_lite {
namespace {

// Locating a slice takes a few cycles.
constexpr int64_t kSlicesPerTask = kElementsPerTask / 2;

Shape Joined(ShapeView front, ShapeView back) {
  Shape shape(front.begin(), front.end());
  shape.insert(shape.end(), back.begin(), back.end());
  return shape;
}

// offsets[i] = base + i * step + the offset of indices[i * index_step].
template <class Index>
void LocateRow(IndexedAxis axis, const Index* indices, int64_t index_step, int64_t base, int64_t step, int64_t count,
               int64_t* offsets) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) offsets[i] = base + i * step + axis.Offset(indices[i * index_step]);
}

template <class Index>
void AddCoordinate(IndexedAxis axis, const Index* indices, int64_t depth, int64_t count, int64_t* offsets) {
  for (int64_t i = 0; i < count; ++i) offsets[i] += axis.Offset(indices[i * depth]);
}

using Locate = decltype(Selection::locate);

}  // namespace

void Selection::LocateAll(const void* indices, int64_t* offsets, int threads) const {
  ParallelForRanges(threads, count, kSlicesPerTask,
                    [&](int64_t begin, int64_t end) { locate(indices, begin, end, offsets + begin); });
}

void IndexedAxis::Refuse(int64_t index, int number, int64_t length) {
  Fail("index ", index, " is out of range for axis ", number, " of size ", length);
}

IndexedElements::IndexedElements(Shape shape, StridedLoop loop, const IndexedAxis& axis, DType index_type)
    : shape_(std::move(shape)), loop_(std::move(loop)), axis_(axis), index_type_(index_type) {}

IndexedElements IndexedElements::Paired(const Shape& data, int64_t given_axis, const TensorInfo& indices,
                                        Shape repeats) {
  C2L_CHECK(indices.shape.size() == data.size(), "indices has rank ", indices.rank(), " but data has rank ",
            data.size());
  const int axis = NormalizeAxis(given_axis, indices.rank());
  repeats.resize(data.size(), 1);
  const Shape data_strides = StridesOf(data);
  const Shape index_strides = StridesOf(indices.shape);
  Shape shape;
  // Each axis is two loops: over the repeats, and over the indices.
  Shape loops;
  std::vector<Shape> strides(2);
  for (int i = 0; i < indices.rank(); ++i) {
    shape.push_back(CheckedMul(repeats[i], indices.shape[i]));
    C2L_CHECK(i == axis || shape[i] <= data[i], "indices has size ", shape[i], " along axis ", i, " but data has only ",
              data[i]);
    const int64_t stride = i == axis || shape[i] == 0 ? 0 : data_strides[i];
    loops.insert(loops.end(), {shape[i] == 0 ? 0 : repeats[i], indices.shape[i]});
    strides[0].insert(strides[0].end(), {indices.shape[i] * stride, stride});
    strides[1].insert(strides[1].end(), {0, index_strides[i]});
  }
  return {std::move(shape), {loops, strides}, {data, axis}, indices.dtype};
}

IndexedElements IndexedElements::Picked(const Shape& data, int64_t given_axis, const TensorInfo& indices) {
  const int axis = NormalizeAxis(given_axis, static_cast<int>(data.size()));
  const auto [outer, length, inner] = SplitAtAxis(data, axis);
  return {Joined(Joined(ShapeView(data).first(axis), indices.shape), ShapeView(data).subspan(axis + 1)),
          {Shape{outer, indices.size(), inner}, {{length * inner, 0, 1}, {0, 1, 0}}},
          {data, axis},
          indices.dtype};
}

int64_t IndexedElements::LongestSlice() const {
  const auto& [length, strides] = loop_.axes().back();
  return strides[0] == 1 && strides[1] == 0 ? length : 1;
}

Selection IndexedElements::Select(int64_t slice_length) const {
  Shape loops;
  std::vector<Shape> strides(2);
  for (const StridedLoop::Axis& axis : loop_.axes()) {
    loops.push_back(axis.length);
    for (const int operand : {0, 1}) strides[operand].push_back(axis.strides[operand]);
  }
  loops.back() /= slice_length;
  strides[0].back() *= slice_length;
  const StridedLoop loop(loops, strides);
  Locate locate = IndexTypes::Dispatch(index_type_, [&]<class Index>() -> Locate {
    return [loop, axis = axis_](const void* indices, int64_t begin, int64_t end, int64_t* offsets) {
      loop.ForEachRow(begin, end, [&](int64_t position, int64_t count, const StridedLoop::Offsets& row) {
        LocateRow(axis, static_cast<const Index*>(indices) + row[1], loop.steps()[1], row[0], loop.steps()[0], count,
                  offsets + (position - begin));
      });
    };
  });
  // Elements that differ before the axis never meet. A slice spans such elements only if the axis has one index.
  const int64_t group = NumElements(ShapeView(shape_).subspan(axis_.number));
  return {loop.size(), slice_length, shape_, std::move(locate), CeilDiv(group, slice_length)};
}

Selection SelectAlongAxis(const PrepareContext& ctx, int axis) {
  const TensorInfo& indices = ctx.Input(1, IndexTypes::kSet);
  const ShapeView slice = ShapeView(ctx.Input(0).shape).subspan(axis + 1);
  Locate locate = IndexTypes::Dispatch(indices.dtype, [&]<class Index>() -> Locate {
    return [along = IndexedAxis(ctx.Input(0).shape, axis)](const void* values, int64_t begin, int64_t end,
                                                           int64_t* offsets) {
      LocateRow(along, static_cast<const Index*>(values) + begin, 1, 0, 0, end - begin, offsets);
    };
  });
  return {indices.size(), NumElements(slice), Joined(indices.shape, slice), std::move(locate)};
}

Selection SelectByCoordinates(const PrepareContext& ctx, int64_t batch_dims) {
  const ShapeView data = ctx.Input(0).shape;
  const ShapeView indices = ctx.Input(1, IndexTypes::kSet).shape;
  C2L_CHECK(batch_dims < std::ssize(data) && batch_dims < std::ssize(indices), "data and indices have ranks ",
            data.size(), " and ", indices.size(), " but both must be above ", batch_dims);
  C2L_CHECK(std::ranges::equal(data.first(batch_dims), indices.first(batch_dims)), "data ", data, " and indices ",
            indices, " must agree in their first ", batch_dims, " dimensions");
  const int64_t depth = indices.back();
  C2L_CHECK(depth <= std::ssize(data) - batch_dims, "indices has ", depth, " coordinates but data has only ",
            std::ssize(data) - batch_dims, " axes to index");

  std::vector<IndexedAxis> axes;
  axes.reserve(depth);
  for (int i = 0; i < depth; ++i) axes.emplace_back(ctx.Input(0).shape, static_cast<int>(batch_dims) + i);
  const ShapeView positions = indices.first(indices.size() - 1);
  const ShapeView slice = data.subspan(batch_dims + depth);
  const int64_t per_batch = NumElements(positions.subspan(batch_dims));
  const int64_t batch_stride = NumElements(data.subspan(batch_dims));
  Locate locate = IndexTypes::Dispatch(ctx.Input(1).dtype, [&]<class Index>() -> Locate {
    return [=](const void* values, int64_t begin, int64_t end, int64_t* offsets) {
      for (int64_t i = begin, count = 0; i < end; i += count) {
        count = std::min(end - i, per_batch - i % per_batch);
        std::fill_n(offsets + (i - begin), count, i / per_batch * batch_stride);
      }
      for (int64_t k = 0; k < depth && begin < end; ++k)
        AddCoordinate(axes[k], static_cast<const Index*>(values) + begin * depth + k, depth, end - begin, offsets);
    };
  });
  return {NumElements(positions), NumElements(slice), Joined(positions, slice), std::move(locate)};
}

IndexedElements PairRepeated(const PrepareContext& ctx, int64_t axis, int sizes, bool is_tile) {
  TensorInfo indices = ctx.Input(1, IndexTypes::kSet);
  Shape repeats = ctx.Ints(sizes);
  if (is_tile) {
    CheckRepeats(repeats, indices.rank());
  } else {
    repeats = BroadcastShapes(indices.shape, repeats);
    NumElements(repeats);  // Rules out negative sizes.
    indices.shape.insert(indices.shape.begin(), repeats.size() - indices.shape.size(), 1);
    for (int i = 0; i < indices.rank(); ++i) {
      if (indices.shape[i] != 1) repeats[i] = 1;
    }
  }
  return IndexedElements::Paired(ctx.Input(0).shape, axis, indices, std::move(repeats));
}

}  // namespace caffe2_lite
