#include "operators/nn/column_blocks.h"

#include <algorithm>

#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite {
namespace {

// A block and its packed copy then fit in the second cache.
constexpr int64_t kBlockBytes = 384 << 10;
// A block that is wanted wider may be this large.
constexpr int64_t kMaxBlockBytes = 8 << 20;
// What all the workers hold together, however many threads there are.
constexpr int64_t kMaxTotalBytes = 64 << 20;

}  // namespace

ColumnBlocks::ColumnBlocks(int64_t columns, int64_t column_bytes, int64_t wanted_width) : columns_(columns) {
  column_bytes = std::max<int64_t>(column_bytes, 1);
  const int64_t wanted = std::max(kBlockBytes / column_bytes, std::max<int64_t>(wanted_width, 1));
  const int64_t most = std::clamp<int64_t>(kMaxBlockBytes / column_bytes, 1, wanted);
  const int64_t even = CeilDiv(columns, std::max<int64_t>(CeilDiv(columns, most), 1));
  width_ = std::min(columns, even >= simd::kPackedColumnGrain ? RoundUp(even, simd::kPackedColumnGrain) : even);
  count_ = columns > 0 ? CeilDiv(columns, width_) : 0;
}

WindowAxis::Range ColumnBlocks::operator[](int64_t block) const {
  return {block * width_, std::min(columns_, (block + 1) * width_)};
}

BlockTasks::BlockTasks(PrepareContext& ctx, int64_t count, Parts<int64_t> bytes, int threads)
    : count_(count),
      result_at_(RoundUp(bytes.operand, kAlignment)),
      scratch_at_(CheckedAdd(result_at_, RoundUp(bytes.result, kAlignment))),
      worker_bytes_(CheckedAdd(scratch_at_, bytes.scratch)) {
  const int64_t affordable = kMaxTotalBytes / std::max<int64_t>(worker_bytes_, 1);
  const int64_t workers = std::min({count, affordable, int64_t{threads}});
  // One worker can keep all the threads busy for most of a task.
  workers_ = 2 * workers > threads ? static_cast<int>(workers) : 1;
  memory_at_ = ctx.ReserveScratch<std::byte>(CheckedMul(workers_, worker_bytes_));
}

void BlockTasks::Run(const RunContext& run, FunctionRef<void(int64_t, const Memory&, int)> body) const {
  ParallelFor(std::min(workers_, run.threads), count_, [&](int64_t task, int worker) {
    std::byte* const own = run.Scratch<std::byte>(memory_at_) + worker * worker_bytes_;
    body(task, {own, own + result_at_, own + scratch_at_}, workers_ > 1 ? 1 : run.threads);
  });
}

}  // namespace caffe2_lite
