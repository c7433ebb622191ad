#include "operators/tensor/scatter_updates.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <utility>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/row_copier.h"
#include "operators/common/scalar.h"
#include "operators/common/work_meter.h"
#include "operators/cpu/simd/scatter.h"

namespace caffe2_lite {
namespace {

// Slices, by their offsets in the updates and in the data.
struct Block {
  // Drops those that do not begin in [low, high) of the data. It takes no branch, which would be a guess each time.
  void KeepWithin(int64_t low, int64_t high) {
    int64_t kept = 0;
    for (int64_t i = 0, all = count; i < all; ++i) {
      const int64_t target = to[i];
      from[kept] = from[i];
      to[kept] = target;
      kept += static_cast<uint64_t>(target - low) < static_cast<uint64_t>(high - low) ? 1 : 0;
    }
    count = kept;
  }

  int64_t count;
  std::array<int64_t, kSlicesPerBlock> from;
  std::array<int64_t, kSlicesPerBlock> to;
};

// Calls `body` on the slices [begin, end), a block at a time.
void ForEachBlock(const ScatterRoutes& routes, const RunContext& run, int64_t begin, int64_t end,
                  FunctionRef<void(Block&)> body) {
  const int64_t length = routes.targets.slice_length;
  const int64_t step = std::min(kSlicesPerBlock, GrainFor(WorkMeter::kPeriod, length));
  WorkMeter meter;
  for (Block block; begin < end; begin += step) {
    const int64_t count = block.count = std::min(step, end - begin);
    routes.targets.locate(run.In(kScatterIndices), begin, begin + count, block.to.data());
    if (routes.sources) {
      routes.sources->locate(run.In(kScatterSources), begin, begin + count, block.from.data());
    } else {
      for (int64_t i = 0; i < count; ++i) block.from[i] = (begin + i) * length;
    }
    body(block);
    meter.Add(count * length);
  }
}

using Apply = std::function<void(const void* updates, const Block& block, void* y)>;

template <class Fn, class T>
void CombineBlock(const T* updates, const Block& block, T* y, int64_t length) {
  const int64_t count = block.count;
  if (length == 1) {
    for (int64_t i = 0; i < count; ++i) y[block.to[i]] = Fn()(y[block.to[i]], updates[block.from[i]]);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const T* const update = updates + block.from[i];
    T* const slice = y + block.to[i];
    for (int64_t j = 0; j < length; ++j) slice[j] = Fn()(slice[j], update[j]);
  }
}

Apply SelectApply(DType dtype, std::optional<Arithmetic> operation, int64_t length, bool tuned) {
  if (!operation) {
    return [copier = RowCopier(dtype, length)](const void* updates, const Block& block, void* y) {
      copier.Move(updates, block.from.data(), y, block.to.data(), block.count);
    };
  }
  if (tuned && dtype == DType::kFloat32 && length > 1) {
    return [op = *operation, length](const void* updates, const Block& block, void* y) {
      simd::CombineRows(op, static_cast<const float*>(updates), block.from.data(), static_cast<float*>(y),
                        block.to.data(), block.count, length);
    };
  }
  return NumericTypes::Dispatch(dtype, [&]<class T>() -> Apply {
    const auto combine = operation == Arithmetic::kAdd   ? CombineBlock<scalar::Add, T>
                         : operation == Arithmetic::kMul ? CombineBlock<scalar::Mul, T>
                         : operation == Arithmetic::kMin ? CombineBlock<scalar::Min, T>
                                                         : CombineBlock<scalar::Max, T>;
    return [combine, length](const void* updates, const Block& block, void* y) {
      combine(static_cast<const T*>(updates), block, static_cast<T*>(y), length);
    };
  });
}

// How many threads can gain by each owning a part of the data. Each must locate every slice, which pays as long as the
// slices are long, or miss the cache.
int64_t MostOwners(const Selection& targets, int64_t data_size) {
  constexpr int64_t kElementsPerOwner = 4;
  constexpr int64_t kCachedElements = 1 << 18;
  const int64_t owners = targets.slice_length / kElementsPerOwner + (data_size > kCachedElements ? 2 : 1);
  return std::clamp<int64_t>(targets.count * targets.slice_length / kElementsPerTask, 1, owners);
}

Kernel ApplyEach(ScatterRoutes routes, Apply apply, int64_t size) {
  const int64_t groups = routes.targets.count / std::max<int64_t>(routes.targets.group, 1);
  const int64_t most_owners = MostOwners(routes.targets, size);
  return [groups, size, most_owners, routes = std::move(routes), apply = std::move(apply)](const RunContext& run) {
    const Selection& targets = routes.targets;
    const int64_t owners = std::min<int64_t>(run.threads, most_owners);
    if (groups >= owners) {
      const int64_t grain = targets.group * GrainFor(kElementsPerTask, targets.group * targets.slice_length);
      return ParallelForRanges(run.threads, targets.count, grain, [&](int64_t begin, int64_t end) {
        ForEachBlock(routes, run, begin, end, [&](Block& block) { apply(run.In(kScatterUpdates), block, run.Out(0)); });
      });
    }
    const int64_t share = CeilDiv(size, owners);
    ParallelFor(run.threads, owners, [&](int64_t owner, int) {
      ForEachBlock(routes, run, 0, targets.count, [&](Block& block) {
        block.KeepWithin(owner * share, (owner + 1) * share);
        apply(run.In(kScatterUpdates), block, run.Out(0));
      });
    });
  };
}

// No sum of elements overflows it.
template <class T>
using Total = std::conditional_t<std::integral<T>, __int128_t, std::conditional_t<sizeof(T) == 4, double, long double>>;

// That of integers is rounded down.
template <class T>
T MeanOf(Total<T> sum, int64_t count) {
  if constexpr (std::integral<T>) {
    if (sum < 0) sum -= count - 1;
  }
  return static_cast<T>(sum / static_cast<Total<T>>(count));
}

// Each element that is updated becomes the mean of itself and its updates.
template <class T>
void Average(const ScatterRoutes& routes, const RunContext& run, int64_t size, int64_t* counts, void* totals) {
  auto* const sums = static_cast<Total<T>*>(totals);
  T* const y = run.Out<T>(0);
  WorkMeter().InPieces(size, [&](int64_t begin, int64_t end) {
    std::fill(counts + begin, counts + end, 1);
    std::copy(y + begin, y + end, sums + begin);
  });
  ForEachBlock(routes, run, 0, routes.targets.count, [&](const Block& block) {
    for (int64_t i = 0; i < block.count; ++i) {
      for (int64_t j = 0; j < routes.targets.slice_length; ++j) {
        ++counts[block.to[i] + j];
        sums[block.to[i] + j] += run.In<T>(kScatterUpdates)[block.from[i] + j];
      }
    }
  });
  WorkMeter().InPieces(size, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (counts[i] > 1) y[i] = MeanOf<T>(sums[i], counts[i]);
    }
  });
}

}  // namespace

ScatterReduction ScatterReduction::Read(const Args& args) {
  using enum Arithmetic;
  constexpr std::array<ScatterReduction, 6> kChoices = {{{}, {kAdd}, {kMul}, {kMax}, {kMin}, {kAdd, true}}};
  return kChoices[args.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"})];
}

Kernel PrepareUpdates(PrepareContext& ctx, ScatterRoutes routes, ScatterReduction reduction) {
  const DType dtype = ctx.Input(kScatterData).dtype;
  const int64_t size = ctx.Input(kScatterData).size();
  if (!reduction.averages) {
    Apply apply = SelectApply(dtype, reduction.operation, routes.targets.slice_length, ctx.tuned());
    return ApplyEach(std::move(routes), std::move(apply), size);
  }
  const auto [average, sums] = NumericTypes::Dispatch(
      dtype, [&]<class T>() { return std::pair(&Average<T>, ctx.ReserveScratch<Total<T>>(size)); });
  return [routes = std::move(routes), size, average = average, sums = sums,
          counts = ctx.ReserveScratch<int64_t>(size)](const RunContext& run) {
    average(routes, run, size, run.Scratch<int64_t>(counts), run.Scratch<void>(sums));
  };
}

}  // namespace caffe2_lite
