#include "operators/common/block_loop.h"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/strided_loop.h"

namespace caffe2_lite {
namespace {

// All buffers together. It leaves a part of a 32 KiB cache to the tensors that stream through.
constexpr int64_t kBufferSpace = 24 << 10;
// The size of a buffer that is enough to hide the cost of calling a step.
constexpr int64_t kLargestBuffer = 4096;
// Blocks are multiples of this where they can be, so that each begins a cache line and ends in a whole vector.
constexpr int64_t kBlockUnit = 64;
// A single step is quicker on rows of this many bytes than on operands that were first spread out.
constexpr int64_t kLongRow = 1024;
// Spreading may write this far past its end.
constexpr int64_t kOvershoot = 32;
constexpr int64_t kMaxSpreadWidth = 8;

// Writes `length` copies of each of `count` elements.
template <class T>
T* RepeatEach(const T* from, int64_t count, int64_t length, T* to) {
  // Whole vectors are stored, and the next element's copies overwrite what was too much.
  constexpr int64_t kAtOnce = kOvershoot / sizeof(T);
  for (int64_t i = 0; i < count; ++i, to += length) {
    const T element = from[i];
    for (int64_t done = 0; done < length; done += kAtOnce) {
      for (int64_t lane = 0; lane < kAtOnce; ++lane) to[done + lane] = element;
    }
  }
  return to;
}

// Writes out a broadcast operand over `rank` axes, of which the first has `count` positions. Returns the end.
template <class T>
T* Spread(const T* from, int64_t count, int rank, const int64_t* lengths, const int64_t* strides, T* to) {
  if (rank == 1) return strides[0] != 0 ? std::copy_n(from, count, to) : RepeatEach(from, 1, count, to);
  if (strides[0] == 0) {
    const int64_t size = Spread(from, lengths[1], rank - 1, lengths + 1, strides + 1, to) - to;
    for (int64_t done = size; done < count * size; done *= 2)
      std::copy_n(to, std::min(done, count * size - done), to + done);
    return to + count * size;
  }
  if (rank == 2 && strides[1] == 0) return RepeatEach(from, count, lengths[1], to);
  for (int64_t i = 0; i < count; ++i)
    to = Spread(from + i * strides[0], lengths[1], rank - 1, lengths + 1, strides + 1, to);
  return to;
}

}  // namespace

// One thread's way through consecutive blocks.
class BlockLoop::Walk {
 public:
  Walk(const BlockLoop& loop, const void* const* addresses, int64_t first_block)
      : loop_(loop), addresses_(addresses), places_(loop.slots_.size()) {
    for (size_t i = 0; i < loop.slots_.size(); ++i) places_[i] = {BufferOf(loop.slots_[i]), nullptr, 0};
    std::fill_n(index_.begin(), loop.split_ + 1, 0);
    if (first_block == 0) return;  // Spares small loops the divisions.
    const int64_t pieces = CeilDiv(loop.lengths_[loop.split_], loop.span_);
    index_[loop.split_] = first_block % pieces * loop.span_;
    int64_t line = first_block / pieces;
    for (int axis = loop.split_ - 1; axis >= 0; line /= loop.lengths_[axis--])
      index_[axis] = line % loop.lengths_[axis];
  }

  void RunNextBlock() {
    const int split = loop_.split_;
    const int64_t positions = std::min(loop_.span_, loop_.lengths_[split] - index_[split]);
    Place* const places = places_.data();
    for (int i = 0; i < std::ssize(loop_.slots_); ++i) Locate(i, positions, places[i]);
    for (const Step& step : loop_.steps_) {
      Row row = {{}, {}, const_cast<void*>(places[step.output].block), positions * loop_.inner_};
      for (int i = 0; i < step.arity; ++i) {
        row.in[i] = places[step.inputs[i]].block;
        row.step[i] = loop_.slots_[step.inputs[i]].access != Access::kRepeated;
      }
      step.function.row(row);
    }
    index_[split] += positions;
    for (int axis = split; axis > 0 && index_[axis] == loop_.lengths_[axis]; ++index_[--axis]) index_[axis] = 0;
  }

 private:
  struct Place {
    const void* block;
    // What its buffer holds, if it is spread.
    const void* source;
    int64_t positions;
  };

  void* BufferOf(const Slot& slot) { return buffers_.data() + slot.buffer * loop_.buffer_bytes_; }

  void Locate(int i, int64_t positions, Place& place) {
    const Slot& slot = loop_.slots_[i];
    if (slot.access == Access::kBuffer) return;
    const int split = loop_.split_;
    const int64_t* const strides = loop_.StridesOf(i);
    int64_t offset = 0;
    for (int axis = 0; axis <= split; ++axis) offset += index_[axis] * strides[axis];
    const void* const source = AddBytes(addresses_[slot.address], offset * slot.width);
    if (slot.access != Access::kSpread) {
      place.block = source;
      return;
    }
    if (place.source == source && place.positions >= positions) return;
    place = {place.block, source, positions};
    const auto spread = [&]<class T>(T /*width*/) {
      Spread(static_cast<const T*>(source), positions, loop_.rank() - split, &loop_.lengths_[split], strides + split,
             static_cast<T*>(BufferOf(slot)));
    };
    switch (slot.width) {
      case 1: return spread(uint8_t());
      case 2: return spread(uint16_t());
      case 4: return spread(uint32_t());
      default: return spread(uint64_t());
    }
  }

  alignas(64) std::array<std::byte, kBufferSpace> buffers_;
  const BlockLoop& loop_;
  const void* const* addresses_;
  SmallBuffer<Place, 64> places_;
  // Every axis at least doubles the size, so an int64_t size leaves fewer than 64 of them.
  std::array<int64_t, 64> index_;
};

BlockLoop::BlockLoop(ShapeView shape, std::span<const Operand> operands, std::vector<Step> steps)
    : steps_(std::move(steps)), row_of_strides_(std::max(static_cast<int>(shape.size()), 1)) {
  if (NumElements(shape) == 0) return;
  slots_.reserve(operands.size());
  bool can_spread = true;
  for (const Operand& operand : operands) {
    slots_.push_back({operand.address, static_cast<int>(WidthOf(operand.dtype))});
    can_spread &= operand.dtype != DType::kString && slots_.back().width <= kMaxSpreadWidth;
  }
  MergeAxes(shape, operands);
  ChooseBlocks(AssignTemporaries(), can_spread);
}

void BlockLoop::MergeAxes(ShapeView shape, std::span<const Operand> operands) {
  // Goes outwards from the last axis, and marks with a 1 where an operand is not broadcast.
  strides_.resize(operands.size() * row_of_strides_);
  lengths_.reserve(row_of_strides_);
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t length = shape[shape.size() - back];
    if (length == 1) continue;
    bool merges = !lengths_.empty();
    for (size_t i = 0; i < operands.size(); ++i) {
      const ShapeView own = operands[i].shape;
      int64_t* const mark = &strides_[i * row_of_strides_ + lengths_.size()];
      *mark = back <= own.size() && own[own.size() - back] != 1;
      merges = merges && mark[0] == mark[-1];
    }
    if (!merges) lengths_.push_back(1);
    lengths_.back() *= length;
  }
  if (lengths_.empty()) lengths_.push_back(1);
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::span strides(&strides_[i * row_of_strides_], lengths_.size());
    int64_t stride = 1;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (strides[axis] != 0) strides[axis] = std::exchange(stride, stride * lengths_[axis]);
    }
    std::ranges::reverse(strides);
  }
  std::ranges::reverse(lengths_);
}

// A buffer is reused once its last reader has run. Returns how many there are.
int BlockLoop::AssignTemporaries() {
  if (steps_.size() == 1) return 0;
  std::vector<const Step*> last_reader(slots_.size());
  for (const Step& step : steps_) {
    for (int i = 0; i < step.arity; ++i) last_reader[step.inputs[i]] = &step;
  }
  int count = 0;
  std::vector<int> idle;
  for (const Step& step : steps_) {
    if (Slot& output = slots_[step.output]; output.address == kTemporary) {
      if (idle.empty()) idle.push_back(count++);
      output.buffer = idle.back();
      idle.pop_back();
    }
    for (int i = 0; i < step.arity; ++i) {
      const int input = step.inputs[i];
      if (slots_[input].address != kTemporary || last_reader[input] != &step) continue;
      idle.push_back(slots_[input].buffer);
      last_reader[input] = nullptr;
    }
  }
  return count;
}

BlockLoop::Access BlockLoop::AccessFrom(int slot, int axis) const {
  if (slots_[slot].address == kTemporary) return Access::kBuffer;
  const auto repeats = std::count(StridesOf(slot) + axis, StridesOf(slot) + rank(), 0);
  return repeats == 0 ? Access::kContiguous : repeats == rank() - axis ? Access::kRepeated : Access::kSpread;
}

void BlockLoop::ChooseBlocks(int temporaries, bool can_spread) {
  int64_t work = 0;  // For one element, in the time that it takes to move a byte.
  for (const Step& step : steps_) {
    int width = slots_[step.output].width;
    for (int i = 0; i < step.arity; ++i) width = std::max(width, slots_[step.inputs[i]].width);
    work += step.function.cost * width;
  }
  const int64_t task = RoundUp(CeilDiv(kElementsPerTask * int64_t{sizeof(float)}, work), kBlockUnit);

  int64_t widest = 1;  // Of those that may get a buffer.
  int spread = 0;
  for (int i = 0; i < std::ssize(slots_); ++i) {
    const Access access = AccessFrom(i, 0);
    spread += access == Access::kSpread;
    if (access == Access::kSpread || access == Access::kBuffer) widest = std::max<int64_t>(widest, slots_[i].width);
  }
  const auto longest_with = [&](int buffers) {
    if (buffers == 0) return task;
    return std::min(kLargestBuffer, kBufferSpace / buffers - kBlockUnit) / widest / kBlockUnit * kBlockUnit;
  };

  split_ = rank() - 1;
  int64_t longest = longest_with(temporaries + spread);
  if (can_spread && (steps_.size() > 1 || lengths_.back() < kLongRow / widest)) {
    while (split_ > 0 && inner_ * lengths_[split_] <= longest / 2) inner_ *= lengths_[split_--];
  }
  if (inner_ == 1) longest = longest_with(temporaries);
  C2L_CHECK(longest > 0, "an element-wise loop needs too many temporaries");

  // The pieces of a line are about equal, since a short last one would cost as much to start as a whole one.
  const int64_t length = lengths_[split_];
  const int64_t most = longest / inner_;
  const int64_t unit = kBlockUnit / std::gcd(inner_, kBlockUnit);
  const int64_t limit = most >= unit ? most / unit * unit : most;
  span_ = length <= most ? length : std::min(limit, RoundUp(CeilDiv(length, CeilDiv(length, limit)), unit));
  blocks_ = NumElements(ShapeView(lengths_).first(split_)) * CeilDiv(length, span_);
  blocks_per_task_ = std::max<int64_t>(task / (span_ * inner_), 1);
  pays_for_threads_ = NumElements(lengths_) / 2 >= task;

  int buffers = temporaries;
  for (int i = 0; i < std::ssize(slots_); ++i) {
    slots_[i].access = AccessFrom(i, split_);
    if (slots_[i].access == Access::kSpread) slots_[i].buffer = buffers++;
  }
  // The extra cache line takes the overshoot, and keeps the buffers from lying a whole number of pages apart.
  static_assert(kOvershoot <= kBlockUnit);
  buffer_bytes_ = buffers > 0 ? longest * widest + kBlockUnit : 0;
}

void BlockLoop::operator()(const void* const* addresses, int threads) const {
  const auto run = [&](int64_t begin, int64_t end) {
    Walk walk(*this, addresses, begin);
    for (int64_t block = begin; block < end; ++block) walk.RunNextBlock();
  };
  if (blocks_ == 1) return run(0, 1);
  ParallelForRanges(pays_for_threads_ ? threads : 1, blocks_, blocks_per_task_, run);
}

}  // namespace caffe2_lite
