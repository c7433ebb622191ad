#include "operators/common/reduction.h"

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"

namespace caffe2_lite {
namespace {

// A line is folded in parts of at least this many elements of its tile, and only until there are this many tasks.
constexpr int64_t kPartElements = 2 * kElementsPerTask;
constexpr int64_t kEnoughTasks = 32;

// The states of a tile. They stay in the first-level cache.
struct alignas(64) TileStates {
  std::array<std::byte, (simd::Lines::kMaxCount + simd::kSpareStates) * Reducer::kMaxStateBytes> bytes;
};

// The number of axes up to the last one along which there is something to reduce.
size_t LeadingAxes(const Shape& shape, const std::vector<bool>& reduced) {
  size_t count = shape.size();
  while (count > 0 && (!reduced[count - 1] || shape[count - 1] == 1)) --count;
  return count;
}

// A loop over only those of the leading axes whose entry in `reduced` is `wanted`.
StridedLoop LoopOver(const Shape& shape, const std::vector<bool>& reduced, bool wanted) {
  Shape part = shape;
  for (size_t i = 0, leading = LeadingAxes(shape, reduced); i < part.size(); ++i) {
    if (reduced[i] != wanted || i >= leading) part[i] = 1;
  }
  return {part, {StridesOf(shape)}};
}

}  // namespace

AxesReduction::AxesReduction(PrepareContext& ctx, const std::vector<bool>& reduced, const Reducer& reducer)
    : reducer_(reducer),
      input_width_(WidthOf(ctx.Input(0).dtype)),
      reduced_(LoopOver(ctx.Input(0).shape, reduced, true)),
      groups_(LoopOver(ctx.Input(0).shape, reduced, false)),
      columns_(NumElements(ShapeView(ctx.Input(0).shape).subspan(LeadingAxes(ctx.Input(0).shape, reduced)))),
      tiles_({groups_.size(), reduced_.size(), columns_}, kElementsPerTask, simd::Lines::kMaxCount) {
  if (reducer.merge == nullptr || tiles_.size() == 0) return;
  parts_ = std::clamp<int64_t>(tiles_[0].lines.count() * reduced_.size() / kPartElements, 1,
                               CeilDiv(kEnoughTasks, tiles_.size()));
  if (parts_ > 1) scratch_ = ctx.ReserveScratch<std::byte>(parts_ * groups_.size() * columns_ * reducer.state_bytes);
}

void AxesReduction::FoldPart(const void* x, const LineTiles::Tile& tile, int64_t part, void* states) const {
  const auto state_bytes = static_cast<int64_t>(reducer_.state_bytes);
  const int64_t length = CeilDiv(reduced_.size(), parts_);
  const int64_t end = std::min(reduced_.size(), (part + 1) * length);
  reducer_.start(states, tile.lines.count() + simd::kSpareStates);
  const auto fold_groups = [&](int64_t group, int64_t groups, const StridedLoop::Offsets& kept) {
    reduced_.ForEachRow(part * length, end, [&](int64_t, int64_t count, const StridedLoop::Offsets& offsets) {
      reducer_.fold(AddBytes(x, (kept[0] + offsets[0] + tile.column) * input_width_),
                    {groups, groups_.steps()[0], count, reduced_.steps()[0], tile.lines.width},
                    AddBytes(states, (group - tile.group) * tile.lines.width * state_bytes));
    });
  };
  groups_.ForEachRow(tile.group, tile.group + tile.lines.groups, fold_groups);
}

void AxesReduction::Into(const RunContext& run, void* y) const {
  const int64_t output_width = WidthOf(reducer_.output);
  if (parts_ == 1) {
    return tiles_.ForEach(run.threads, [&](const LineTiles::Tile& tile) {
      TileStates states;
      FoldPart(run.In(0), tile, 0, &states);
      reducer_.finish(&states, tile.lines.count(), reduced_.size(), AddBytes(y, tile.line * output_width));
    });
  }
  const int64_t outputs = groups_.size() * columns_;
  const auto saved = [&](int64_t part, int64_t line) {
    return run.Scratch<std::byte>(scratch_) + (part * outputs + line) * reducer_.state_bytes;
  };
  ParallelFor(run.threads, tiles_.size() * parts_, [&](int64_t task, int) {
    const LineTiles::Tile tile = tiles_[task / parts_];
    TileStates states;
    FoldPart(run.In(0), tile, task % parts_, &states);
    std::copy_n(states.bytes.data(), tile.lines.count() * reducer_.state_bytes, saved(task % parts_, tile.line));
  });
  for (int64_t part = 1; part < parts_; ++part) reducer_.merge(saved(part, 0), outputs, saved(0, 0));
  reducer_.finish(saved(0, 0), outputs, reduced_.size(), y);
}

Kernel PrepareReduction(PrepareContext& ctx, const std::vector<bool>& reduced, bool keep_dims, const Reducer& reducer) {
  const TensorInfo& x = ctx.Input(0);
  Shape shape;
  for (int i = 0; i < x.rank(); ++i) {
    if (!reduced[i] || keep_dims) shape.push_back(reduced[i] ? 1 : x.shape[i]);
  }
  ctx.SetOutput(0, reducer.output, shape);
  return AxesReduction(ctx, reduced, reducer);
}

void SetReducedShape(SizeContext& ctx, const std::vector<bool>& reduced, bool keep_dims) {
  Dims shape;
  for (int axis = 0; axis < std::ssize(reduced); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? 1 : ctx.Input(0).dim(axis));
  }
  ctx.SetShape(0, std::move(shape));
}

}  // namespace caffe2_lite
