// Gather, GatherElements and GatherND.
#include <algorithm>
#include <array>
#include <optional>

#include "caffe2_lite/base/element_bits.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/grain.h"
#include "operators/common/quantized_matrix.h"
#include "operators/common/row_copier.h"
#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"
#include "operators/tensor/args.h"
#include "operators/tensor/index_axes.h"
#include "operators/tensor/indexing.h"

namespace caffe2_lite {
namespace {

// A shorter slice is not worth a call to memcpy.
constexpr int64_t kShortestStoredRow = 64;

// Copies slices out of the data, from `block` bytes into it on. An embedding table is read where it lies in its file,
// so only the rows that are looked up come into memory. One that is tied to a layer is read from that layer's packed
// weights, and so is not in memory twice. A quantised one stays quantised.
class SliceCopier {
 public:
  SliceCopier(PrepareContext& ctx, int64_t length) : rows_(ctx.Input(0).dtype, length) {
    if (ctx.Constant(0) == nullptr || length * rows_.width() < kShortestStoredRow) return;
    const Tensor& table = *ctx.Constant(0);
    stored_ = StoredBytes(table);
    const bool is_narrow = ElementBits(table.dtype()) < 8 || QuantizedMatrixOf(table) != nullptr;
    if (is_narrow || UnpackerOf(table) != nullptr) packed_ = table;
    if (stored_ != nullptr || packed_) ctx.Absorb(0);
  }

  void operator()(const RunContext& run, int64_t block, const int64_t* offsets, int64_t count, void* to) const {
    if (stored_ != nullptr || !packed_) {
      return rows_.Gather(AddBytes(stored_ != nullptr ? stored_ : run.In(0), block), offsets, to, count);
    }
    const int64_t bytes = rows_.length() * rows_.width();
    for (int64_t i = 0; i < count; ++i)
      ReadElements(*packed_, block / rows_.width() + offsets[i], rows_.length(), AddBytes(to, i * bytes));
  }

 private:
  RowCopier rows_;
  const std::byte* stored_ = nullptr;
  std::optional<Tensor> packed_;
};

// The slices of this length that are worth a task. Finding one costs as much as copying a few elements.
int64_t GrainOf(int64_t length) { return GrainFor(kElementsPerTask, length + 3); }

// So few slices of each block are not worth a call. Each is copied for many blocks at once.
constexpr int64_t kFewSlices = 8;

Kernel GatherColumns(const Selection& selection, const RowCopier& slices, int64_t blocks, int64_t block_length) {
  return [=, row_length = selection.count * slices.length()](const RunContext& run) {
    constexpr int64_t kBlocksInCache = 128;
    std::array<int64_t, kFewSlices> offsets;
    selection.locate(run.In(1), 0, selection.count, offsets.data());
    ParallelForRanges(run.threads, blocks, GrainOf(row_length), [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += kBlocksInCache) {
        for (int64_t i = 0; i < selection.count; ++i) {
          slices.Strided(AddBytes(run.In(0), (begin * block_length + offsets[i]) * slices.width()), block_length,
                         AddBytes(run.Out(0), (begin * row_length + i * slices.length()) * slices.width()), row_length,
                         std::min(kBlocksInCache, end - begin));
        }
      }
    });
  };
}

// Gathers the same selection at each position of the data's first `outer_rank` axes.
Kernel PrepareGather(PrepareContext& ctx, const Selection& selection, int outer_rank = 0) {
  const TensorInfo& data = ctx.Input(0);
  const ShapeView outer = ShapeView(data.shape).first(outer_rank);
  Shape shape = selection.shape;
  shape.insert(shape.begin(), outer.begin(), outer.end());
  ctx.SetOutput(0, data.dtype, shape);
  if (ctx.Output(0).size() == 0) return {};

  const int64_t length = selection.slice_length;
  const int64_t bytes = length * WidthOf(data.dtype);
  const int64_t blocks = NumElements(outer);
  if (blocks > selection.count && selection.count <= kFewSlices && ctx.Constant(0) == nullptr) {
    return GatherColumns(selection, RowCopier(data.dtype, length), blocks, data.size() / blocks);
  }
  const SliceCopier copy(ctx, length);
  if (blocks == 1) {
    return [=](const RunContext& run) {
      const int64_t step = std::min(kSlicesPerBlock, GrainFor(WorkMeter::kPeriod, length));
      ParallelForRanges(run.threads, selection.count, GrainOf(length), [&](int64_t begin, int64_t end) {
        std::array<int64_t, kSlicesPerBlock> offsets;
        for (WorkMeter meter; begin < end; begin += step) {
          const int64_t count = std::min(step, end - begin);
          selection.locate(run.In(1), begin, begin + count, offsets.data());
          copy(run, 0, offsets.data(), count, AddBytes(run.Out(0), begin * bytes));
          meter.Add(count * length);
        }
      });
    };
  }
  return [=, block_bytes = data.size() / blocks * WidthOf(data.dtype),
          scratch = ctx.ReserveScratch<int64_t>(selection.count)](const RunContext& run) {
    auto* const offsets = run.Scratch<int64_t>(scratch);
    selection.LocateAll(run.In(1), offsets, run.threads);
    const auto copy_slices = [&](int64_t begin, int64_t end) {
      for (int64_t block = begin / selection.count; begin < end; ++block) {
        const int64_t first = begin - block * selection.count;
        const int64_t count = std::min(selection.count - first, end - begin);
        copy(run, block * block_bytes, offsets + first, count, AddBytes(run.Out(0), begin * bytes));
        begin += count;
      }
    };
    // Scattered reads are so slow that even one range needs parts.
    ParallelForRanges(run.threads, blocks * selection.count, GrainOf(length), [&](int64_t first, int64_t last) {
      WorkMeter().InPieces(last - first, length,
                           [&](int64_t begin, int64_t end) { copy_slices(first + begin, first + end); });
    });
  };
}

// y[i] = data[i * step + the offset of indices[i * index_step]].
template <class T, class Index>
[[gnu::always_inline]] inline void GatherRow(IndexedAxis axis, const T* data, int64_t step, const Index* indices,
                                             int64_t index_step, T* y, int64_t count) {
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; ++i) y[i] = data[i * step + axis.Offset(indices[i * index_step])];
}

template <class T, class Index>
void GatherRange(const StridedLoop& loop, IndexedAxis axis, const RunContext& run, int64_t begin, int64_t end) {
  const auto for_each_row = [&](auto gather_row) {
    loop.ForEachRow(begin, end,
                    [gather_row, data = run.In<T>(0), indices = run.In<Index>(1), y = run.Out<T>(0)](
                        int64_t position, int64_t count, const StridedLoop::Offsets& row) {
                      gather_row(data + row[0], indices + row[1], y + position, count);
                    });
  };
  const StridedLoop::Offsets steps = loop.steps();
  if (axis.stride == 1 && steps[0] == 0 && steps[1] == 1) {
    // Along the last axis the compiler is shown that there is no arithmetic.
    for_each_row([axis](const T* data, const Index* indices, T* y, int64_t count) {
      IndexedAxis last = axis;
      last.stride = 1;
      GatherRow(last, data, 0, indices, 1, y, count);
    });
  } else {
    for_each_row([axis, steps](const T* data, const Index* indices, T* y, int64_t count) {
      GatherRow(axis, data, steps[0], indices, steps[1], y, count);
    });
  }
}

// Single elements are read as they are located, since storing their offsets would double the work.
Kernel PrepareElements(PrepareContext& ctx, const IndexedElements& elements) {
  if (elements.LongestSlice() > 1) return PrepareGather(ctx, elements.Select(elements.LongestSlice()));
  ctx.SetOutput(0, ctx.Input(0).dtype, elements.shape());
  const auto gather = DispatchByWidth(ctx.Input(0).dtype, [&]<class T>() {
    return elements.index_type() == DType::kInt64 ? GatherRange<T, int64_t> : GatherRange<T, int32_t>;
  });
  return [gather, loop = elements.loop(), axis = elements.axis()](const RunContext& run) {
    ParallelForRanges(run.threads, loop.size(), GrainOf(1),
                      [&](int64_t begin, int64_t end) { gather(loop, axis, run, begin, end); });
  };
}

class Gather final : public OperatorWith<GatherArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const int axis = NormalizeAxis(args_.axis, ctx.Input(0).rank());
    return PrepareGather(ctx, SelectAlongAxis(ctx, axis), axis);
  }

  void Axes(AxisContext& ctx) const {
    const int axis = NormalizeAxis(args_.axis, ctx.Input(0).rank());
    if (!ctx.Input(0).fact.IsAlong(axis)) return KeepsEveryInput(ctx);
    if (PicksOwnPositions(ctx, /*coordinates=*/1, /*which=*/0)) {
      ctx.TakeCounted(1);
      ctx.Keep(0);
    } else if (PicksLastPosition(ctx)) {
      ctx.TakeCounted(1);
      ctx.Keep(0);
      ctx.EndWithLast(0);
    }
  }

  void Sizes(SizeContext& ctx) const {
    std::optional<Dims> shape = ctx.ShapeOf(0);
    const std::optional<Dims> indices = ctx.ShapeOf(1);
    if (!shape || !indices) return;
    const int axis = NormalizeAxis(args_.axis, *ctx.Input(0).rank);
    shape->insert(shape->erase(shape->begin() + axis), indices->begin(), indices->end());
    ctx.SetShape(0, std::move(shape));

    const std::optional<Dims> list = ctx.Input(0).rank == 1 ? ctx.Elements(0) : std::nullopt;
    const std::optional<Shape> positions = list ? ctx.Ints(1) : std::nullopt;
    if (!positions) return;
    Dims picked;
    for (const int64_t at : *positions) picked.push_back((*list)[NormalizeAxis(at, static_cast<int>(list->size()))]);
    ctx.SetElements(std::move(picked));
  }
};

class GatherElements final : public OperatorWith<GatherArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    return PrepareElements(ctx,
                           IndexedElements::Paired(ctx.Input(0).shape, args_.axis, ctx.Input(1, IndexTypes::kSet)));
  }

  void Axes(AxisContext& ctx) const { PairsElements(ctx, args_.axis); }
};

// A GatherElements of indices that are repeated by an Expand or a Tile, which is not carried out.
class GatherRepeated final : public Operator {
 public:
  static constexpr int kSizes = 2;

  explicit GatherRepeated(const Args& args) : axis_(GatherArgs(args).axis), is_tile_(args.Bool("is_tile", false)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    return PrepareElements(ctx, PairRepeated(ctx, axis_, kSizes, is_tile_));
  }

 private:
  int64_t axis_;
  bool is_tile_;
};

class GatherND final : public OperatorWith<GatherNdArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    return PrepareGather(ctx, SelectByCoordinates(ctx, args_.batch_dims));
  }

  void Axes(AxisContext& ctx) const {
    const int64_t coordinates = ctx.Input(1).shape().back();
    const std::optional<int> axis = ctx.AxisOf(0);
    const bool is_indexed = axis >= args_.batch_dims && axis < args_.batch_dims + coordinates;
    if (is_indexed && !PicksOwnPositions(ctx, coordinates, *axis - args_.batch_dims)) return;
    if (is_indexed) ctx.TakeCounted(1);
    ctx.Keep(0);
    ctx.KeepIf(
        1, [&](int along) { return along + 1 < ctx.Input(1).rank() && (along >= args_.batch_dims || along == axis); });
  }

  void Sizes(SizeContext& ctx) const {
    const std::optional<Dims> data = ctx.ShapeOf(0);
    const std::optional<int64_t> coordinates = ctx.Input(1).dim(-1).size();
    if (!data || !coordinates || *coordinates > std::ssize(*data) - args_.batch_dims) return;
    Dims shape = *ctx.ShapeOf(1);
    shape.pop_back();
    shape.insert(shape.end(), data->begin() + args_.batch_dims + *coordinates, data->end());
    ctx.SetShape(0, std::move(shape));
  }
};

}  // namespace

void RegisterGather(Registry& registry) {
  registry.Add<Gather>("Gather")
      .Inputs({"data", "indices"})
      .Axes(RuleOf<Gather>)
      .MovesData()
      .Sizes(SizeRuleOf<Gather>)
      .Selects()
      .PicksAlong([](const Node& node) {
        const Tensor* const indices = node.input(1).tensor();
        return indices != nullptr && indices->size() == 1 ? std::optional(ArgsOf<GatherArgs>(node).axis) : std::nullopt;
      });
  registry.Add<GatherElements>("GatherElements")
      .Inputs({"data", "indices"})
      .Axes(RuleOf<GatherElements>)
      .MovesData()
      .Sizes(ShapedLike(1));
  registry.Add<GatherRepeated>("GatherRepeated")
      .Inputs({"data", "indices", "sizes"})
      .ReadsValues({GatherRepeated::kSizes})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(RankedLike(0));
  registry.Add<GatherND>("GatherND")
      .Inputs({"data", "indices"})
      .Axes(RuleOf<GatherND>)
      .MovesData()
      .Sizes(SizeRuleOf<GatherND>);
}

}  // namespace caffe2_lite
