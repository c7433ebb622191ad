#include "operators/tensor/indexing.h"

#include <algorithm>

#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

// Reads int32 or int64 indices into one axis of the data.
class AxisIndexer {
 public:
  AxisIndexer(const PrepareContext& ctx, int axis)
      : is_wide_(ctx.Input(1, IndexTypes::kSet).dtype == DType::kInt64),
        axis_(axis),
        length_(ctx.Input(0).shape[axis]),
        stride_(StridesOf(ctx.Input(0).shape)[axis]) {}

  // The element offset that indices[i] stands for.
  int64_t Offset(const void* indices, int64_t i) const {
    const int64_t index = is_wide_ ? static_cast<const int64_t*>(indices)[i] : static_cast<const int32_t*>(indices)[i];
    C2L_CHECK(index >= -length_ && index < length_, "index ", index, " is out of range for axis ", axis_, " of size ",
              length_);
    return (index < 0 ? index + length_ : index) * stride_;
  }

 private:
  bool is_wide_;
  int axis_;
  int64_t length_;
  int64_t stride_;
};

Shape Joined(ShapeView front, ShapeView back) {
  Shape shape(front.begin(), front.end());
  shape.insert(shape.end(), back.begin(), back.end());
  return shape;
}

template <class T>
void GatherSlices(const void* data, const int64_t* offsets, int64_t count, int64_t length, void* target) {
  const auto* from = static_cast<const T*>(data);
  auto* to = static_cast<T*>(target);
  if (length == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = from[offsets[i]];
  } else {
    for (int64_t i = 0; i < count; ++i) std::copy_n(from + offsets[i], length, to + i * length);
  }
}

}  // namespace

Selection SelectAlongAxis(const PrepareContext& ctx, int axis) {
  const ShapeView slice = ShapeView(ctx.Input(0).shape).subspan(axis + 1);
  const int64_t count = ctx.Input(1).size();
  const auto locate = [count, indexer = AxisIndexer(ctx, axis)](const void* indices, int64_t* offsets) {
    WorkMeter().InPieces(count, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) offsets[i] = indexer.Offset(indices, i);
    });
  };
  return {count, NumElements(slice), Joined(ctx.Input(1).shape, slice), locate};
}

Selection SelectElements(const PrepareContext& ctx, int64_t given_axis) {
  const TensorInfo& data = ctx.Input(0);
  const TensorInfo& indices = ctx.Input(1);
  C2L_CHECK(indices.rank() == data.rank(), "indices has rank ", indices.rank(), " but data has rank ", data.rank());
  const int axis = NormalizeAxis(given_axis, data.rank());
  for (int i = 0; i < data.rank(); ++i) {
    C2L_CHECK(i == axis || indices.shape[i] <= data.shape[i], "indices has size ", indices.shape[i], " along axis ", i,
              " but data has only ", data.shape[i]);
  }
  Shape strides = StridesOf(data.shape);
  strides[axis] = 0;
  const auto locate = [loop = StridedLoop(indices.shape, {strides}), indexer = AxisIndexer(ctx, axis)](
                          const void* values, int64_t* offsets) {
    const int64_t step = loop.steps()[0];
    WorkMeter().InPieces(loop.size(), [&](int64_t begin, int64_t end) {
      loop.ForEachRow(begin, end, [&](int64_t position, int64_t count, const StridedLoop::Offsets& row) {
        for (int64_t i = 0; i < count; ++i)
          offsets[position + i] = row[0] + i * step + indexer.Offset(values, position + i);
      });
    });
  };
  return {indices.size(), 1, indices.shape, locate};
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

  std::vector<AxisIndexer> indexers;
  indexers.reserve(depth);
  for (int i = 0; i < depth; ++i) indexers.emplace_back(ctx, static_cast<int>(batch_dims) + i);
  const ShapeView positions = indices.first(indices.size() - 1);
  const ShapeView slice = data.subspan(batch_dims + depth);
  const int64_t count = NumElements(positions);
  const auto locate = [=, per_batch = NumElements(positions.subspan(batch_dims)),
                       batch_stride = NumElements(data.subspan(batch_dims))](const void* values, int64_t* offsets) {
    WorkMeter().InPieces(count, depth, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        int64_t offset = i / per_batch * batch_stride;
        for (int64_t k = 0; k < depth; ++k) offset += indexers[k].Offset(values, i * depth + k);
        offsets[i] = offset;
      }
    });
  };
  return {count, NumElements(slice), Joined(positions, slice), locate};
}

GatherFn SelectGather(DType dtype) {
  return DispatchByWidth(dtype, []<class T>() -> GatherFn { return GatherSlices<T>; });
}

}  // namespace caffe2_lite
