#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <functional>
#include <limits>
#include <span>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/line_tiles.h"
#include "operators/common/operands.h"
#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"
#include "operators/cpu/simd/reduce.h"
#include "operators/cpu/simd/shortlist.h"

namespace caffe2_lite {
namespace {

// Elements of every type are sorted as these, so the sorting code is compiled once.
struct Entry {
  uint64_t key;
  int64_t index;

  bool operator<(const Entry& other) const { return key != other.key ? key < other.key : index < other.index; }
};

// An integer that is ordered as x is. NaN is above everything, as in NumPy and PyTorch.
template <class T>
uint64_t KeyOf(T x) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::floating_point<T>) {
    if (std::isnan(x)) return ~uint64_t{0};
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(x) + 0.0);  // The sum turns -0 into 0.
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(x) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

template <class Less>
void SortFirst(int64_t k, std::span<Entry> entries, const Less& less) {
  // A small heap rejects most entries with one comparison.
  if (k * 64 <= std::ssize(entries)) {
    std::partial_sort(entries.begin(), entries.begin() + k, entries.end(), less);
  } else {
    std::nth_element(entries.begin(), entries.begin() + k, entries.end(), less);
    std::sort(entries.begin(), entries.begin() + k, less);
  }
}

// Counting slows a comparison down, so it is left to the sorts that take milliseconds.
void SortEntries(int64_t k, std::span<Entry> entries) {
  WorkMeter meter;
  if (std::ssize(entries) > 2 * WorkMeter::kPeriod) return SortFirst(k, entries, meter.Counting(std::less()));
  SortFirst(k, entries, std::less());
}

// Sorts the first k of entries that have only their indices so far. The elements lie `stride` apart.
template <class T>
void SortLine(const T* x, int64_t stride, bool largest, int64_t k, std::span<Entry> entries) {
  WorkMeter meter;
  meter.InPieces(std::ssize(entries), [&](int64_t begin, int64_t end) {
    for (Entry& entry : entries.subspan(begin, end - begin)) {
      const uint64_t key = KeyOf(x[entry.index * stride]);
      entry.key = largest ? ~key : key;
    }
  });
  SortEntries(k, entries);
}

template <class T>
void CopyAsFloats(const T* x, int64_t stride, int64_t count, float* floats) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) floats[i] = static_cast<float>(x[i * stride]);
}

// Whether the floats at these positions surely equal the elements of T that they were made from.
template <class T>
bool AreExact(const float* floats, std::span<const int32_t> positions) {
  if constexpr (std::floating_point<T>) return std::same_as<T, float>;
  return std::ranges::all_of(positions, [floats](int32_t i) { return std::abs(floats[i]) < 0x1p24F; });
}

// For k = 1 on float32, this is an ArgMax.
void SelectLargest(const RunContext& run, const LineTiles::Tile& tile) {
  const simd::Lines& lines = tile.lines;
  const float* const x = run.In<float>(0) + tile.offset;
  std::array<int64_t, simd::Lines::kMaxCount> positions;
  simd::FindExtremes({simd::FoldKind::kMax, DType::kFloat32, /*last_of_equals=*/false}, x, lines, positions.data());
  if (auto* const indices = run.Out<int64_t>(1)) std::copy_n(positions.data(), lines.count(), indices + tile.line);
  for (int64_t group = 0, line = 0; run.Out(0) != nullptr && group < lines.groups; ++group) {
    for (int64_t j = 0; j < lines.width; ++j, ++line)
      run.Out<float>(0)[tile.line + line] = x[group * lines.group_stride + positions[line] * lines.stride + j];
  }
}

// The kernel. On the tuned path a line is first cut down to a shortlist, by its elements as float32. Rounding may make
// equals of them, but never reverses their order.
struct SelectFromLines {
  // Each worker has one of each for every element of a line.
  struct Scratch {
    Entry* entries;
    float* floats;
    int32_t* shortlist;
  };

  template <class T>
  void Select(const RunContext& run, int64_t line, const Scratch& scratch) const {
    const auto [outer, length, stride] = lines;
    const int64_t group = stride == 1 ? line : line / stride;
    const int64_t column = line - group * stride;
    const T* const x = run.In<T>(0) + group * length * stride + column;
    const auto give = [&](int64_t place, int64_t index) {
      const int64_t to = (group * k + place) * stride + column;
      if (T* const values = run.Out<T>(0)) values[to] = x[index * stride];
      if (auto* const indices = run.Out<int64_t>(1)) indices[to] = index;
    };

    int64_t count = length;
    if (tuned) {
      const float* floats = scratch.floats;
      if (std::same_as<T, float> && stride == 1) {
        floats = reinterpret_cast<const float*>(x);
      } else {
        CopyAsFloats(x, stride, length, scratch.floats);
      }
      count = simd::Shortlist(floats, length, k, largest, scratch.shortlist);
      const std::span shortlist(scratch.shortlist, count);
      if (simd::SortShortlist(floats, largest, /*breaks_ties=*/AreExact<T>(floats, shortlist), shortlist)) {
        for (int64_t place = 0; place < k; ++place) give(place, scratch.shortlist[place]);
        return;
      }
    }
    for (int64_t i = 0; i < count; ++i) scratch.entries[i].index = tuned ? scratch.shortlist[i] : i;
    SortLine(x, stride, largest, k, std::span(scratch.entries, count));
    WorkMeter().InPieces(k, [&](int64_t begin, int64_t end) {
      for (int64_t place = begin; place < end; ++place) give(place, scratch.entries[place].index);
    });
  }

  void operator()(const RunContext& run) const {
    const int64_t count = lines.outer * lines.inner;
    const int64_t grain = GrainFor(kTaskElements, lines.length);
    ParallelFor(workers, CeilDiv(count, grain), [&](int64_t task, int worker) {
      const int64_t own = worker * lines.length;
      const Scratch scratch = {run.Scratch<Entry>(entries) + own, run.Scratch<float>(floats) + (tuned ? own : 0),
                               run.Scratch<int32_t>(shortlists) + (tuned ? own : 0)};
      for (int64_t line = task * grain; line < std::min(count, (task + 1) * grain); ++line)
        (this->*select)(run, line, scratch);
    });
  }

  // The elements that pay for another thread.
  static constexpr int64_t kTaskElements = 8192;

  void (SelectFromLines::*select)(const RunContext&, int64_t, const Scratch&) const;
  AxisSplit lines;
  int64_t k;
  bool largest;
  bool tuned;
  int workers;
  size_t entries;
  size_t floats;
  size_t shortlists;
};

// Of equal elements, the one with the lower index comes first.
class TopK final : public Operator {
 public:
  explicit TopK(const Args& args) : axis_(args.Int("axis", -1)), largest_(args.Bool("largest", true)) {
    args.Bool("sorted", true);  // Sorted is one of the orders that sorted=0 allows.
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, NumericTypes::kSet);
    const AxisSplit lines = SplitAtAxis(x.shape, axis_);
    const int64_t k = ScalarInt(ctx, 1);
    C2L_CHECK(k >= 0 && k <= lines.length, "K is ", k, " but must be between 0 and the axis's size ", lines.length);
    Shape shape = x.shape;
    shape[NormalizeAxis(axis_, x.rank())] = k;
    ctx.SetOutput(0, x.dtype, shape);
    ctx.SetOutput(1, DType::kInt64, shape);
    if (NumElements(shape) == 0) return {};

    const bool tuned = ctx.tuned() && lines.length <= std::numeric_limits<int32_t>::max();
    if (tuned && k == 1 && largest_ && x.dtype == DType::kFloat32) {
      return [tiles = LineTiles(lines, kElementsPerTask, simd::Lines::kMaxCount)](const RunContext& run) {
        tiles.ForEach(run.threads, [&](const LineTiles::Tile& tile) { SelectLargest(run, tile); });
      };
    }
    const int64_t tasks = x.size() / std::max(lines.length, SelectFromLines::kTaskElements);
    const int64_t workers = std::clamp<int64_t>(tasks, 1, ctx.threads());
    const int64_t elements = workers * lines.length;
    return SelectFromLines{
        .select = NumericTypes::Dispatch(x.dtype, []<class T>() { return &SelectFromLines::Select<T>; }),
        .lines = lines,
        .k = k,
        .largest = largest_,
        .tuned = tuned,
        .workers = static_cast<int>(workers),
        .entries = ctx.ReserveScratch<Entry>(elements),
        .floats = ctx.ReserveScratch<float>(tuned ? elements : 0),
        .shortlists = ctx.ReserveScratch<int32_t>(tuned ? elements : 0)};
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShapes(ctx.ShapeWith(0, axis_, ctx.Scalar(1))); }

 private:
  int64_t axis_;
  bool largest_;
};

}  // namespace

void RegisterTopK(Registry& registry) {
  registry.Add<TopK>("TopK")
      .Inputs({"X", "K"})
      .Outputs({"values?", "indices?"})
      .ReadsValues({1})
      .WidensHalves()
      .Axes(KeepsFirstInput)
      .Types([](const Node& node, size_t output) { return output == 0 ? node.input(0).dtype : DType::kInt64; })
      .Sizes(SizeRuleOf<TopK>);
}

}  // namespace caffe2_lite
