#include "caffe2_lite/operator/block_copies.h"

#include <algorithm>
#include <cstring>

#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {

void BlockCopies::Add(const Block& block) {
  if (block.bytes == 0) return;
  blocks_.push_back(block);
  ends_.push_back((ends_.empty() ? 0 : ends_.back()) + block.bytes);
}

void BlockCopies::operator()(const RunContext& run) const {
  constexpr int64_t kBytesPerTask = 1 << 17;
  ParallelForRanges(run.threads, ends_.empty() ? 0 : ends_.back(), kBytesPerTask, [&](int64_t begin, int64_t end) {
    for (auto i = std::ranges::upper_bound(ends_, begin) - ends_.begin(); begin < end; begin = ends_[i++]) {
      const Block& block = blocks_[i];
      const int64_t skipped = block.bytes - (ends_[i] - begin);
      const std::byte* const from = run.In<std::byte>(block.input) + block.from + skipped;
      std::byte* const to = run.Out<std::byte>(block.output) + block.to + skipped;
      if (from != to) std::memcpy(to, from, std::min(end, ends_[i]) - begin);
    }
  });
}

}  // namespace caffe2_lite
