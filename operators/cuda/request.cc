#include "operators/cuda/request.h"

#include <limits>
#include <ranges>

#include "caffe2_lite/device/device_tensor.h"
#include "caffe2_lite/execution/placement.h"
#include "caffe2_lite/operator/runtime.h"

namespace caffe2_lite::cuda {

Tensor Request::Upload(const Tensor& table) const { return gpu != nullptr ? CopyTo(node.device, table) : table; }

Tensor Request::UploadShared(const Tensor& constant) const {
  return gpu != nullptr ? UploadConstant(ctx.cache(), *node.device, constant) : constant;
}

DType RequireType(DType dtype, TypeSet allowed) {
  Require(allowed.Contains(dtype), "no kernel for ", dtype);
  return dtype;
}

DType RequireFloats(const PrepareContext& ctx) {
  for (int i = 0; i < ctx.num_inputs(); ++i) Require(!ctx.HasInput(i) || ctx.Input(i).size() > 0, "an input is empty");
  return RequireType(ctx.Input(0).dtype, kFloats);
}

DType RequireSameFloats(const PrepareContext& ctx) {
  const DType dtype = RequireFloats(ctx);
  for (int i = 1; i < ctx.num_inputs(); ++i)
    Require(!ctx.HasInput(i) || ctx.Input(i).dtype == dtype, "the types differ");
  return dtype;
}

bool AllowsTf32(const PrepareContext& ctx) { return ctx.runtime().tf32 || ctx.precision() == Precision::kFast; }

uint32_t CountOf(int64_t count) {
  Require(count <= std::numeric_limits<int32_t>::max(), "a tensor has 2^31 elements or more");
  return static_cast<uint32_t>(count);
}

int MovedWidth(DType dtype) {
  Require(dtype != DType::kString && dtype != DType::kComplex64 && dtype != DType::kComplex128, "no kernel for ",
          dtype);
  return static_cast<int>(DTypeSize(dtype));
}

Indexer IndexerOf(const StridedLayout& layout) {
  Require(std::ssize(layout.loops()) <= Indexer::kMaxLoops, "more than ", Indexer::kMaxLoops, " axes do not merge");
  Indexer indexer = {static_cast<int32_t>(layout.offset()), 0, {}};
  for (const auto [length, stride] : std::views::reverse(layout.loops())) {
    indexer.loops[indexer.count++] = {CountOf(length), static_cast<int32_t>(stride)};
  }
  return indexer;
}

Indexer IndexerOf(const Shape& shape, ShapeView strides, int64_t offset) {
  return IndexerOf({shape, StridedLayout::WithStrides(shape, strides).loops(), offset});
}

Indexer Broadcasting(ShapeView shape, const Shape& target) {
  return IndexerOf(target, BroadcastStrides(shape, target));
}

}  // namespace caffe2_lite::cuda
