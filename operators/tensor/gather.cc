// Gather, GatherElements and GatherND.
#include <algorithm>
#include <cstring>
#include <optional>

#include "caffe2_lite/base/element_bits.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/quantized_matrix.h"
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
  SliceCopier(PrepareContext& ctx, int64_t length)
      : gather_(SelectGather(ctx.Input(0).dtype)), length_(length), width_(WidthOf(ctx.Input(0).dtype)) {
    if (ctx.Constant(0) == nullptr || length_ * width_ < kShortestStoredRow) return;
    const Tensor& table = *ctx.Constant(0);
    stored_ = StoredBytes(table);
    const bool is_narrow = ElementBits(table.dtype()) < 8 || QuantizedMatrixOf(table) != nullptr;
    if (is_narrow || UnpackerOf(table) != nullptr) packed_ = table;
    if (stored_ != nullptr || packed_) ctx.Absorb(0);
  }

  void operator()(const RunContext& run, int64_t block, const int64_t* offsets, int64_t count, void* to) const {
    const int64_t bytes = length_ * width_;
    if (stored_ != nullptr) {
      for (int64_t i = 0; i < count; ++i)
        std::memcpy(AddBytes(to, i * bytes), stored_ + block + offsets[i] * width_, bytes);
    } else if (packed_) {
      for (int64_t i = 0; i < count; ++i)
        ReadElements(*packed_, block / width_ + offsets[i], length_, AddBytes(to, i * bytes));
    } else {
      gather_(AddBytes(run.In(0), block), offsets, count, length_, to);
    }
  }

 private:
  GatherFn gather_;
  int64_t length_;
  int64_t width_;
  const std::byte* stored_ = nullptr;
  std::optional<Tensor> packed_;
};

// Gathers the same selection at each position of the data's first `outer_rank` axes.
Kernel PrepareGather(PrepareContext& ctx, const Selection& selection, int outer_rank = 0) {
  const TensorInfo& data = ctx.Input(0);
  const ShapeView outer = ShapeView(data.shape).first(outer_rank);
  Shape shape = selection.shape;
  shape.insert(shape.begin(), outer.begin(), outer.end());
  ctx.SetOutput(0, data.dtype, shape);
  if (ctx.Output(0).size() == 0) return {};

  const int64_t width = WidthOf(data.dtype);
  const int64_t block_bytes = data.size() / NumElements(outer) * width;
  return [=, slices = NumElements(outer) * selection.count, copy = SliceCopier(ctx, selection.slice_length),
          scratch = ctx.ReserveScratch<int64_t>(selection.count)](const RunContext& run) {
    auto* const offsets = run.Scratch<int64_t>(scratch);
    selection.locate(run.In(1), offsets);
    const int64_t length = selection.slice_length;
    const auto copy_slices = [&](int64_t begin, int64_t end) {
      for (int64_t block = begin / selection.count; begin < end; ++block) {
        const int64_t first = begin - block * selection.count;
        const int64_t count = std::min(selection.count - first, end - begin);
        copy(run, block * block_bytes, offsets + first, count, AddBytes(run.Out(0), begin * length * width));
        begin += count;
      }
    };
    // Scattered reads are so slow that even one range needs parts.
    ParallelForRanges(run.threads, slices, CeilDiv(kElementsPerTask, length), [&](int64_t first, int64_t last) {
      WorkMeter().InPieces(last - first, length,
                           [&](int64_t begin, int64_t end) { copy_slices(first + begin, first + end); });
    });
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

  Kernel Prepare(PrepareContext& ctx) const override { return PrepareGather(ctx, SelectElements(ctx, args_.axis)); }

  void Axes(AxisContext& ctx) const { PairsElements(ctx, args_.axis); }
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
  registry.Add<GatherND>("GatherND")
      .Inputs({"data", "indices"})
      .Axes(RuleOf<GatherND>)
      .MovesData()
      .Sizes(SizeRuleOf<GatherND>);
}

}  // namespace caffe2_lite
