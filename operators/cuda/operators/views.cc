// The operators that copy strided views.
#include "operators/cuda/operators/views.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "operators/common/operands.h"
#include "operators/common/parts.h"
#include "operators/cpu/tuned/views.h"
#include "operators/tensor/args.h"
#include "operators/tensor/slice.h"

namespace caffe2_lite::cuda {
namespace {

// Output 0 is this view of input 0, in row-major order.
Kernel CopyOut(const PrepareContext& ctx, const Shape& shape, const View& view) {
  return OneLaunch<1>(CopyBetween(ctx.Output(0).dtype, shape, view, {StridesOf(shape)}));
}

Kernel CopyTransposed(const PrepareContext& ctx, const Shape& shape, ShapeView perm) {
  return CopyOut(ctx, Permute(shape, perm), {Permute(StridesOf(shape), perm)});
}

Kernel PrepareTranspose(const Request& request) {
  const TensorInfo& x = request.ctx.Input(0);
  return CopyTransposed(request.ctx, x.shape, request.args<TransposeArgs>().PermFor(x.rank()));
}

Kernel PrepareSlice(const Request& request) {
  View view = {StridesOf(request.ctx.Input(0).shape)};
  for (int axis = 0; const AxisSlice& slice : SliceAxes(request.ctx)) {
    view.offset += slice.first * view.strides[axis];
    view.strides[axis++] *= slice.step;
  }
  return CopyOut(request.ctx, request.ctx.Output(0).shape, view);
}

Kernel PrepareExpand(const Request& request) {
  const Shape& shape = request.ctx.Output(0).shape;
  return CopyOut(request.ctx, shape, {BroadcastStrides(request.ctx.Input(0).shape, shape)});
}

Kernel PrepareTile(const Request& request) {
  const Shape& x = request.ctx.Input(0).shape;
  const Shape strides = StridesOf(x);
  Shape shape;
  View view;
  for (size_t axis = 0; axis < x.size(); ++axis) {
    shape.insert(shape.end(), {request.ctx.Output(0).shape[axis] / x[axis], x[axis]});
    view.strides.insert(view.strides.end(), {0, strides[axis]});
  }
  return CopyOut(request.ctx, shape, view);
}

Kernel PrepareMoveBlocks(const Request& request) {
  const auto& [block, channel_first, to_space] = request.args<MoveBlocksArgs>();
  const Shape& deep = (to_space ? request.ctx.Input(0) : request.ctx.Output(0)).shape;
  const Shape wide = {deep[0], deep[1] / (block * block), deep[2], block, deep[3], block};
  const Shape to_deep = channel_first ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4};
  return to_space ? CopyTransposed(request.ctx, Permute(wide, to_deep), InversePermutation(to_deep))
                  : CopyTransposed(request.ctx, wide, to_deep);
}

// Lays the inputs, seen through these layouts, end to end.
Kernel Join(const Request& request, const std::vector<StridedLayout>& parts) {
  const TensorInfo& y = request.ctx.Output(0);
  const int axis = NormalizeAxis(request.args<ConcatArgs>().axis, y.rank());
  std::vector<std::pair<int, CopyView>> copies;
  int64_t position = 0;
  for (int i = 0; i < std::ssize(parts); ++i) {
    const Shape& shape = parts[i].shape();
    const View to = PartOf(y.shape, axis, std::exchange(position, position + shape[axis]));
    if (NumElements(shape) == 0) {
      request.ctx.Absorb(i);
    } else {
      copies.emplace_back(i, CopyView{CountOf(NumElements(shape)), MovedWidth(y.dtype), IndexerOf(parts[i]),
                                      IndexerOf(shape, to.strides, to.offset)});
    }
  }
  return [copies = std::move(copies)](const RunContext& run) {
    for (const auto& [input, copy] : copies) Launch(run, copy, {run.In(input), run.Out(0)});
  };
}

Kernel PrepareConcat(const Request& request) {
  std::vector<StridedLayout> parts;
  parts.reserve(request.ctx.num_inputs());
  for (int i = 0; i < request.ctx.num_inputs(); ++i) parts.emplace_back(request.ctx.Input(i).shape);
  return Join(request, parts);
}

Kernel PrepareAppendViews(const Request& request) {
  return Join(request, {ResolvedView::Of(request.ctx, 2, 0).layout, StridedLayout(request.ctx.Input(1).shape)});
}

Kernel PrepareSplit(const Request& request) {
  const PrepareContext& ctx = request.ctx;
  const TensorInfo& x = ctx.Input(0);
  const int axis = NormalizeAxis(request.args<SplitArgs>().axis, x.rank());
  const Shape lengths =
      ctx.HasInput(1) ? ctx.Ints(1) : Shape(ctx.num_outputs(), CeilDiv(x.shape[axis], ctx.num_outputs()));
  std::vector<std::pair<int, CopyView>> copies;
  int64_t position = 0;
  for (int i = 0; i < ctx.num_outputs(); position += lengths[i++]) {
    if (!ctx.HasOutput(i)) continue;
    const Shape& part = ctx.Output(i).shape;
    copies.emplace_back(i, CopyBetween(x.dtype, part, PartOf(x.shape, axis, position), {StridesOf(part)}));
  }
  return [copies = std::move(copies)](const RunContext& run) {
    for (const auto& [output, copy] : copies) Launch(run, copy, {run.In(0), run.Out(output)});
  };
}

// It has a kernel only when it has to copy the last view.
Kernel PrepareViewSource(const Request& request) {
  request.ctx.Absorb(0);
  return
      [copy = CopyWhole(request.ctx.Output(0))](const RunContext& run) { Launch(run, copy, {run.In(1), run.Out(0)}); };
}

Kernel PrepareConstantOfShape(const Request& request) {
  const TensorInfo& y = request.ctx.Output(0);
  const CopyView fill = CopyBetween(y.dtype, {y.size()}, {{0}}, {{1}});
  const Tensor& value = request.args<ConstantOfShapeArgs>().value;
  return [fill, value = request.Upload(value)](const RunContext& run) {
    Launch(run, fill, {value.device_data(), run.Out(0)});
  };
}

Kernel PrepareTrilu(const Request& request) {
  const TensorInfo& x = request.ctx.Input(0);
  return OneLaunch<1>(Triangle{CountOf(x.size()), MovedWidth(x.dtype), CountOf(x.shape.end()[-2]),
                               CountOf(x.shape.back()), request.ctx.HasInput(1) ? ScalarInt(request.ctx, 1) : 0,
                               request.args<TriluArgs>().upper});
}

}  // namespace

CopyView CopyBetween(DType dtype, const Shape& shape, const View& from, const View& to) {
  return {CountOf(NumElements(shape)), MovedWidth(dtype), IndexerOf(shape, from.strides, from.offset),
          IndexerOf(shape, to.strides, to.offset)};
}

CopyView CopyWhole(const TensorInfo& info) { return CopyBetween(info.dtype, {info.size()}, {{1}}, {{1}}); }

void AddViews(KernelTable& table) {
  table["AppendViews"] = PrepareAppendViews;
  table["Concat"] = PrepareConcat;
  table["ConstantOfShape"] = PrepareConstantOfShape;
  table["DepthToSpace"] = PrepareMoveBlocks;
  table["Expand"] = PrepareExpand;
  table["Slice"] = PrepareSlice;
  table["SpaceToDepth"] = PrepareMoveBlocks;
  table["Split"] = PrepareSplit;
  table["Tile"] = PrepareTile;
  table["Transpose"] = PrepareTranspose;
  table["Trilu"] = PrepareTrilu;
  table["ViewSource"] = PrepareViewSource;
}

}  // namespace caffe2_lite::cuda
