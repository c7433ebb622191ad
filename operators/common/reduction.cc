#include "operators/common/reduction.h"

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"

namespace caffe2_lite {
namespace {

// A loop over only the axes whose entry in `reduced` is `wanted`.
StridedLoop LoopOver(const Shape& shape, const std::vector<bool>& reduced, bool wanted) {
  Shape part = shape;
  for (size_t i = 0; i < part.size(); ++i) {
    if (reduced[i] != wanted) part[i] = 1;
  }
  return {part, {StridesOf(shape)}};
}

class Reduction {
 public:
  Reduction(const TensorInfo& x, const std::vector<bool>& reduced, const Reducer& reducer)
      : kept_(LoopOver(x.shape, reduced, false)),
        reduced_(LoopOver(x.shape, reduced, true)),
        input_width_(WidthOf(x.dtype)),
        output_width_(WidthOf(reducer.output)),
        reducer_(reducer) {}

  void operator()(const RunContext& run) const {
    const int64_t grain = std::max(kElementsPerTask / std::max<int64_t>(reduced_.size(), 1), kMinBlock);
    ParallelForRanges(run.threads, kept_.size(), grain, [&](int64_t begin, int64_t end) {
      kept_.ForEachRow(begin, end, [&](int64_t position, int64_t count, const StridedLoop::Offsets& offsets) {
        for (int64_t done = 0; done < count; done += kMaxBlock) {
          ReduceBlock(run.In(0), offsets[0] + done * kept_.steps()[0], std::min(kMaxBlock, count - done),
                      AddBytes(run.Out(0), (position + done) * output_width_));
        }
      });
    });
  }

 private:
  // Outputs are computed in blocks that span a cache line of input, and whose states stay in the first-level cache.
  static constexpr int64_t kMinBlock = 16;
  static constexpr int64_t kMaxBlock = 512;

  // Computes `count` consecutive outputs, the first of whose inputs is element `first` of x.
  void ReduceBlock(const void* x, int64_t first, int64_t count, void* y) const {
    alignas(std::max_align_t) std::array<std::byte, kMaxBlock * Reducer::kMaxStateBytes> states;
    const auto input = [&](int64_t offset) { return AddBytes(x, (first + offset) * input_width_); };
    const int64_t kept_step = kept_.steps()[0];
    const int64_t reduced_step = reduced_.steps()[0];

    // The input's last axis is either reduced or kept, and the inner loop runs along it.
    reducer_.start(states.data(), count);
    reduced_.ForEachRow(0, reduced_.size(), [&](int64_t, int64_t length, const StridedLoop::Offsets& offsets) {
      if (reduced_step == 1) {
        for (int64_t i = 0; i < count; ++i) {
          reducer_.fold_row(input(offsets[0] + i * kept_step), length, &states[i * reducer_.state_bytes]);
        }
      } else {
        for (int64_t i = 0; i < length; ++i) {
          reducer_.fold_columns(input(offsets[0] + i * reduced_step), count, states.data());
        }
      }
    });
    reducer_.finish(states.data(), count, reduced_.size(), y);
  }

  StridedLoop kept_;
  StridedLoop reduced_;
  int64_t input_width_;
  int64_t output_width_;
  Reducer reducer_;
};

}  // namespace

Kernel PrepareReduction(PrepareContext& ctx, const std::vector<bool>& reduced, bool keep_dims, const Reducer& reducer) {
  const TensorInfo& x = ctx.Input(0);
  Shape shape;
  for (int i = 0; i < x.rank(); ++i) {
    if (!reduced[i] || keep_dims) shape.push_back(reduced[i] ? 1 : x.shape[i]);
  }
  ctx.SetOutput(0, reducer.output, shape);
  return Reduction(x, reduced, reducer);
}

void SetReducedShape(SizeContext& ctx, const std::vector<bool>& reduced, bool keep_dims) {
  Dims shape;
  for (int axis = 0; axis < std::ssize(reduced); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? 1 : ctx.Input(0).dim(axis));
  }
  ctx.SetShape(0, std::move(shape));
}

}  // namespace caffe2_lite
