#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <functional>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/operands.h"
#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"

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

template <class T>
void LoadEntries(const void* x, int64_t stride, bool descending, std::span<Entry> entries) {
  WorkMeter().InPieces(std::ssize(entries), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const uint64_t key = KeyOf(static_cast<const T*>(x)[i * stride]);
      entries[i] = {descending ? ~key : key, i};
    }
  });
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

// The kernel, which sorts each line along the axis.
struct SortLines {
  void operator()(const RunContext& run) const {
    ParallelFor(workers, lines.outer * lines.inner, [&](int64_t line, int worker) {
      const std::span entries(run.Scratch<Entry>(scratch) + worker * lines.length, lines.length);
      const auto start = [&](int64_t length) { return line / lines.inner * length * lines.inner + line % lines.inner; };
      const int64_t width = WidthOf(dtype);
      const void* const x = AddBytes(run.In(0), start(lines.length) * width);
      load(x, lines.inner, largest, entries);
      // Counting slows a comparison down, so it is left to the lines that take milliseconds.
      WorkMeter meter;
      if (lines.length > 2 * WorkMeter::kPeriod) {
        SortFirst(k, entries, meter.Counting(std::less()));
      } else {
        SortFirst(k, entries, std::less());
      }
      for (int64_t to = start(k); const Entry& entry : entries.first(k)) {
        meter.Add();
        if (void* const values = run.Out(0)) {
          CopyElements(dtype, AddBytes(x, entry.index * lines.inner * width), AddBytes(values, to * width), 1);
        }
        if (auto* const indices = run.Out<int64_t>(1)) indices[to] = entry.index;
        to += lines.inner;
      }
    });
  }

  DType dtype;
  AxisSplit lines;
  int64_t k;
  bool largest;
  decltype(&LoadEntries<float>) load;
  int workers;
  size_t scratch;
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

    const auto load = NumericTypes::Dispatch(x.dtype, []<class T>() { return &LoadEntries<T>; });
    const int64_t workers = x.size() < kElementsPerTask ? 1 : std::min<int64_t>(ctx.threads(), x.size() / lines.length);
    const size_t scratch = ctx.ReserveScratch<Entry>(workers * lines.length);
    return SortLines{x.dtype, lines, k, largest_, load, static_cast<int>(workers), scratch};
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
