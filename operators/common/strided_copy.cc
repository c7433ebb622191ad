#include "operators/common/strided_copy.h"

#include <algorithm>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"

namespace caffe2_lite {
namespace {

template <class T>
void Fill(const T& value, T* to, int64_t count) {
  // Whole blocks have a fixed length, without which the compiler does not vectorise at -O2.
  constexpr int64_t kBlock = 16;
  const T copy = value;  // NOLINT(performance-unnecessary-copy-initialization): cannot alias `to`.
  for (; count >= kBlock; count -= kBlock) to = std::fill_n(to, kBlock, copy);
  std::fill_n(to, count, copy);
}

template <class T>
void CopyRowOf(const void* source, int64_t from_step, void* target, int64_t to_step, int64_t count) {
  const auto* from = static_cast<const T*>(source);
  auto* to = static_cast<T*>(target);
  if (to_step == 1 && from_step == 1) {
    std::copy_n(from, count, to);
  } else if (to_step == 1 && from_step == 0) {
    Fill(*from, to, count);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
  }
}

auto SelectCopyRow(DType dtype) {
  return DispatchByWidth(dtype, []<class T>() { return &CopyRowOf<T>; });
}

}  // namespace

StridedCopy::StridedCopy(DType dtype, ShapeView shape, const View& from, const View& to)
    : loop_(shape, {from.strides, to.strides}),
      width_(WidthOf(dtype)),
      from_offset_(from.offset),
      to_offset_(to.offset),
      copy_row_(SelectCopyRow(dtype)) {}

void StridedCopy::operator()(const void* from, void* to, int threads) const {
  ParallelForRanges(threads, loop_.size(), kElementsPerTask, [&](int64_t begin, int64_t end) {
    const StridedLoop::Offsets steps = loop_.steps();
    loop_.ForEachRow(begin, end, [&](int64_t, int64_t count, const StridedLoop::Offsets& offsets) {
      copy_row_(AddBytes(from, (from_offset_ + offsets[0]) * width_), steps[0],
                AddBytes(to, (to_offset_ + offsets[1]) * width_), steps[1], count);
    });
  });
}

Kernel CopyViewKernel(DType dtype, ShapeView shape, const View& view) {
  return [copy = StridedCopy(dtype, shape, view)](const RunContext& run) { copy(run.In(0), run.Out(0), run.threads); };
}

void FillElements(DType dtype, const void* value, void* to, int64_t count) {
  SelectCopyRow(dtype)(value, 0, to, 1, count);
}

}  // namespace caffe2_lite
