#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <limits>
#include <numeric>
#include <string>
#include <utility>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"
#include "operators/common/row_copier.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

// Compares two slices along an axis as sequences. NaNs are equal to each other, and follow every number.
template <class T>
bool SliceLess(const void* data, const AxisSplit& split, int64_t first, int64_t second) {
  const auto less = [](const T& x, const T& y) {
    if constexpr (std::floating_point<T>) {
      if (std::isnan(y)) return !std::isnan(x);
    }
    return x < y;
  };
  for (int64_t block = 0; block < split.outer; ++block) {
    const T* const a = static_cast<const T*>(data) + (block * split.length + first) * split.inner;
    const T* const b = static_cast<const T*>(data) + (block * split.length + second) * split.inner;
    for (int64_t i = 0; i < split.inner; ++i) {
      if (less(a[i], b[i])) return true;
      if (less(b[i], a[i])) return false;
    }
  }
  return false;
}

// A tensor that sorts as `x` does, in a type that has an order. A complex number becomes its two parts.
Tensor SortKeys(const Tensor& x) {
  if (kHalfTypes.Contains(x.dtype())) return Converted(x, DType::kFloat32);
  if (x.dtype() != DType::kComplex64 && x.dtype() != DType::kComplex128) return x;
  Tensor parts(x.dtype() == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64, {x.size(), 2});
  CopyElements(parts.dtype(), x.raw_data(), parts.mutable_raw_data(), parts.size());
  return parts;
}

// Equal slices, as a range of the sorted positions.
using Group = std::span<const int64_t>;

// The groups of `order`, where `differs(a, b)` tells whether two places in it have different slices.
template <class Differs>
std::vector<Group> GroupsOf(const std::vector<int64_t>& order, const Differs& differs) {
  std::vector<Group> groups;
  WorkMeter meter;
  for (size_t begin = 0, end = 1; begin < order.size(); ++end, meter.Add()) {
    if (end < order.size() && !differs(begin, end)) continue;
    groups.emplace_back(&order[begin], end - begin);
    begin = end;
  }
  return groups;
}

// Unsigned integers that are ordered, and equal, as SliceLess has the numbers.
template <class T>
uint64_t RankOf(T number) {
  if constexpr (std::floating_point<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
    const auto bits = std::bit_cast<Bits>(number + 0);  // Which turns -0 into 0.
    return std::isnan(number) ? ~Bits{0} : (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(number) - static_cast<uint64_t>(std::numeric_limits<T>::min());
  }
}

// A stable radix sort of the ranks and their positions, on only those digits in which some ranks differ.
void SortByRank(std::vector<uint64_t>& ranks, std::vector<int64_t>& order) {
  constexpr int kBits = 8;
  const uint64_t least = std::ranges::min(ranks);
  uint64_t differences = 0;
  for (uint64_t& rank : ranks) differences |= rank -= least;
  std::vector<uint64_t> sorted_ranks(ranks.size());
  std::vector<int64_t> sorted_order(ranks.size());
  WorkMeter meter;
  for (int shift = 0; shift < 64; shift += kBits) {
    const auto digit = [shift](uint64_t rank) { return rank >> shift & ((1 << kBits) - 1); };
    if (digit(differences) == 0) continue;
    std::array<int64_t, 1 << kBits> next = {};
    for (const uint64_t rank : ranks) ++next[digit(rank)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
    meter.InPieces(std::ssize(ranks), [&, from = ranks.data(), to = sorted_ranks.data()](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t place = next[digit(from[i])]++;
        to[place] = from[i];
        sorted_order[place] = order[i];
      }
    });
    ranks.swap(sorted_ranks);
    order.swap(sorted_order);
  }
}

// Fills `order` with the sorted positions. Each group begins with its first occurrence.
std::vector<Group> GroupSlices(const Tensor& x, AxisSplit split, std::vector<int64_t>& order) {
  const Tensor keys = SortKeys(x);
  if (keys.size() != x.size()) split.inner *= 2;
  if (split.inner == 0) split.outer = 0;
  WorkMeter meter;
  order.reserve(split.length);
  meter.InPieces(split.length, [&](int64_t begin, int64_t end) {
    order.resize(end);
    std::iota(order.begin() + begin, order.end(), begin);
  });

  constexpr int64_t kFewestForRadixSort = 64;
  using Ranked = NumericTypes::With<bool>;
  if (keys.size() == split.length && split.length >= kFewestForRadixSort && Ranked::kSet.Contains(keys.dtype())) {
    std::vector<uint64_t> ranks(split.length);
    Ranked::Dispatch(keys.dtype(),
                     [&]<class T>() { std::ranges::transform(keys.values<T>(), ranks.begin(), RankOf<T>); });
    SortByRank(ranks, order);
    return GroupsOf(order, [&](size_t a, size_t b) { return ranks[a] != ranks[b]; });
  }
  const auto slice_less =
      NumericTypes::With<bool, std::string>::Dispatch(keys.dtype(), []<class T>() { return &SliceLess<T>; });
  const auto less = [&](int64_t a, int64_t b) {
    meter.Add(split.outer * split.inner + 1);
    return slice_less(keys.raw_data(), split, a, b);
  };
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return a < b ? !less(b, a) : less(a, b); });
  return GroupsOf(order, [&](size_t a, size_t b) { return less(order[a], order[b]); });
}

// The distinct slices along `axis`, or without it the distinct elements, sorted or in order of first occurrence.
class Unique final : public DynamicOperator {
 public:
  explicit Unique(const Args& args)
      : flattens_(!args.Has("axis")), axis_(args.Int("axis", 0)), sorted_(args.Bool("sorted", true)) {}

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& /*caller*/) const override {
    const Tensor& x = inputs[0]->tensor();
    Shape shape = flattens_ ? Shape{x.size()} : x.shape();
    const AxisSplit split = SplitAtAxis(shape, axis_);
    Tensor inverse = Tensor::Uninitialized(DType::kInt64, {split.length});
    std::vector<int64_t> order;
    std::vector<Group> groups = GroupSlices(x, split, order);
    WorkMeter meter;
    if (!sorted_) std::sort(groups.begin(), groups.end(), meter.Counting([](Group a, Group b) { return a[0] < b[0]; }));

    const int64_t count = std::ssize(groups);
    std::vector<int64_t> firsts;
    std::vector<int64_t> counts;
    auto* const group_of = inverse.mutable_data<int64_t>();
    for (const Group group : groups) {
      for (const int64_t position : group) group_of[position] = std::ssize(firsts);
      meter.Add(std::ssize(group));
      firsts.push_back(group[0]);
      counts.push_back(std::ssize(group));
    }
    shape[NormalizeAxis(axis_, static_cast<int>(shape.size()))] = count;
    outputs[0] = TakeSlices(x, split, firsts).Reshaped(shape);
    outputs[1] = Tensor::FromValues({count}, firsts);
    outputs[2] = std::move(inverse);
    outputs[3] = Tensor::FromValues({count}, counts);
  }

  void Sizes(SizeContext& ctx) const {
    for (int i = 1; i < ctx.num_outputs(); ++i) ctx.SetRank(i, 1);
    ctx.SetShape(0, flattens_ ? Dims(1) : ctx.ShapeWith(0, axis_, {}));
  }

 private:
  static Tensor TakeSlices(const Tensor& x, const AxisSplit& split, std::vector<int64_t> positions) {
    Tensor y = Tensor::Uninitialized(x.dtype(), {split.outer, std::ssize(positions), split.inner});
    if (y.size() == 0) return y;
    const RowCopier slices(x.dtype(), split.inner);
    const int64_t bytes = split.inner * WidthOf(x.dtype());
    for (int64_t& position : positions) position *= split.inner;
    void* const to = y.mutable_raw_data();
    WorkMeter meter;
    for (int64_t block = 0; block < split.outer; ++block) {
      meter.InPieces(std::ssize(positions), split.inner, [&](int64_t begin, int64_t end) {
        slices.Gather(AddBytes(x.raw_data(), block * split.length * bytes), &positions[begin],
                      AddBytes(to, (block * std::ssize(positions) + begin) * bytes), end - begin);
      });
    }
    return y;
  }

  bool flattens_;
  int64_t axis_;
  bool sorted_;
};

}  // namespace

void RegisterUnique(Registry& registry) {
  registry.Add<Unique>("Unique")
      .Outputs({"Y", "indices?", "inverse_indices?", "counts?"})
      .Types([](const Node& node, size_t output) { return output == 0 ? node.input(0).dtype : DType::kInt64; })
      .Sizes(SizeRuleOf<Unique>)
      .NeedsOpset(28, WithInputOf({DType::kBFloat16}));
}

}  // namespace caffe2_lite
