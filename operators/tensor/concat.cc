// Concat, and its inverse Split.
#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/block_copies.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/grain.h"
#include "operators/common/parts.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

// The kernel that copies between the whole, which is output 0 if it `joins` and otherwise input 0, and its parts on the
// other side. Both are seen as `rows` rows.
class PartCopies {
 public:
  // Nothing, unless there is one row, or enough for threads to share.
  static Kernel Prepare(const PrepareContext& ctx, bool joins, int axis, const Shape& lengths) {
    constexpr int64_t kFewestRows = 32;
    const TensorInfo& whole = joins ? ctx.Output(0) : ctx.Input(0);
    if (!ctx.tuned() || whole.dtype == DType::kString || whole.size() == 0) return {};
    const AxisSplit split = SplitAtAxis(whole.shape, axis);
    if (split.outer > 1 && split.outer < kFewestRows) return {};
    PartCopies copies(joins, split.outer, split.length * split.inner);
    int64_t start = 0;
    for (int i = 0; i < std::ssize(lengths); start += lengths[i++] * split.inner) {
      if (lengths[i] > 0 && (joins || ctx.HasOutput(i)))
        copies.parts_.push_back({i, start, RowCopier(whole.dtype, lengths[i] * split.inner)});
    }
    return split.outer == 1 ? Kernel(copies.AsBlocks()) : Kernel(std::move(copies));
  }

  // Goes through the whole once, in blocks of rows that stay in the first-level cache while each part is copied.
  void operator()(const RunContext& run) const {
    constexpr int64_t kBlockElements = 2048;
    const int64_t block = GrainFor(kBlockElements, row_length_);
    ParallelForRanges(run.threads, rows_, GrainFor(kElementsPerTask, row_length_), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += block) {
        const int64_t count = std::min(block, end - row);
        for (const auto& [operand, start, copier] : parts_) {
          const int64_t in_part = row * copier.length() * copier.width();
          const int64_t in_whole = (row * row_length_ + start) * copier.width();
          if (joins_) {
            copier.Strided(AddBytes(run.In(operand), in_part), copier.length(), AddBytes(run.Out(0), in_whole),
                           row_length_, count);
          } else {
            copier.Strided(AddBytes(run.In(0), in_whole), row_length_, AddBytes(run.Out(operand), in_part),
                           copier.length(), count);
          }
        }
      }
    });
  }

 private:
  struct Part {
    int operand;
    int64_t start;  // In a row of the whole.
    RowCopier copier;
  };

  PartCopies(bool joins, int64_t rows, int64_t row_length) : joins_(joins), rows_(rows), row_length_(row_length) {}

  BlockCopies AsBlocks() const {
    BlockCopies blocks;
    for (const auto& [operand, start, copier] : parts_) {
      const int64_t at = start * copier.width();
      const int64_t bytes = copier.length() * copier.width();
      joins_ ? blocks.Add({operand, 0, 0, at, bytes}) : blocks.Add({0, at, operand, 0, bytes});
    }
    return blocks;
  }

  bool joins_;
  int64_t rows_;
  int64_t row_length_;
  std::vector<Part> parts_;
};

class Concat final : public OperatorWith<ConcatArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = ctx.Input(0).dtype;
    const int axis = NormalizeAxis(args_.axis, ctx.Input(0).rank());
    const Shape shape = JoinedShape(ctx, axis);
    if (shape == ctx.Input(0).shape) return ctx.AliasInput(shape);
    ctx.SetOutput(0, dtype, shape);

    if (ctx.Output(0).size() == 0) return {};
    Shape lengths(ctx.num_inputs());
    for (int i = 0; i < ctx.num_inputs(); ++i) lengths[i] = ctx.Input(i).shape[axis];
    if (Kernel tuned = PartCopies::Prepare(ctx, /*joins=*/true, axis, lengths)) return tuned;

    std::vector<std::pair<int, StridedCopy>> copies;
    int64_t position = 0;
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      const Shape& part = ctx.Input(i).shape;
      if (part[axis] == 0) continue;
      copies.emplace_back(i, StridedCopy(dtype, part, View{StridesOf(part)}, PartOf(shape, axis, position)));
      position += part[axis];
    }
    return [copies = std::move(copies)](const RunContext& run) {
      for (const auto& [input, copy] : copies) copy(run.In(input), run.Out(0), run.threads);
    };
  }

  void Axes(AxisContext& ctx) const {
    for (int i = 0; i < ctx.num_inputs(); ++i) ctx.KeepExcept(i, args_.axis);
  }

  // A part that is empty along the axis may have any other sizes. So those count only if all agree, or it is not empty.
  void Sizes(SizeContext& ctx) const {
    std::optional<int> rank;
    for (int i = 0; i < ctx.num_inputs() && !rank; ++i) rank = ctx.Input(i).rank;
    if (!rank) return;
    ctx.SetRank(0, rank);
    const int axis = NormalizeAxis(args_.axis, *rank);
    Dims agreed = ctx.ShapeOf(0).value_or(Dims(*rank));
    Dims certain(*rank);
    Dim length = 0;
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      const Fact& part = ctx.Input(i);
      length = length + part.dim(axis);
      for (int other = 0; other < *rank; ++other) {
        if (!agreed[other].Is(part.dim(other))) agreed[other] = {};
        if (part.dim(axis).size() > 0) certain[other] = Either(certain[other], part.dim(other));
      }
    }
    std::ranges::transform(certain, agreed, certain.begin(), Either);
    certain[axis] = length;
    ctx.SetShape(0, std::move(certain));

    if (rank != 1 || !length.size() || length.size() > kMaxInferredLength) return;
    Dims elements;
    for (int i = 0; i < ctx.num_inputs(); ++i)
      std::ranges::copy(ctx.Elements(i).value_or(Dims()), std::back_inserter(elements));
    ctx.SetElements(std::move(elements));
  }

 private:
  static Shape JoinedShape(const PrepareContext& ctx, int axis) {
    Shape shape = ctx.Input(0).shape;
    for (int i = 1; i < ctx.num_inputs(); ++i) JoinPart(ctx.InputName(i), ctx.InputLike(i, 0).shape, axis, shape);
    return shape;
  }
};

// Without the split input the parts are equal. With num_outputs the last may be smaller.
class Split final : public OperatorWith<SplitArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const int axis = NormalizeAxis(args_.axis, x.rank());
    const Shape lengths =
        ctx.HasInput(1) ? GivenLengths(ctx, x.shape[axis]) : EqualLengths(ctx.num_outputs(), x.shape[axis]);
    if (lengths.size() == 1) return ctx.AliasInput(x.shape);

    Shape part = x.shape;
    for (int i = 0; i < ctx.num_outputs(); ++i) {
      part[axis] = lengths[i];
      ctx.SetOutput(i, x.dtype, part);
    }
    if (Kernel tuned = PartCopies::Prepare(ctx, /*joins=*/false, axis, lengths)) return tuned;

    std::vector<std::pair<int, StridedCopy>> copies;
    int64_t position = 0;
    for (int i = 0; i < ctx.num_outputs(); ++i) {
      part[axis] = lengths[i];
      if (ctx.HasOutput(i)) copies.emplace_back(i, StridedCopy(x.dtype, part, PartOf(x.shape, axis, position)));
      position += lengths[i];
    }
    return [copies = std::move(copies)](const RunContext& run) {
      for (const auto& [output, copy] : copies) copy(run.In(0), run.Out(output), run.threads);
    };
  }

  void Axes(AxisContext& ctx) const { ctx.KeepExcept(0, args_.axis); }

  void Sizes(SizeContext& ctx) const {
    std::optional<Dims> part = ctx.ShapeOf(0);
    if (!part) return;
    const int parts = ctx.num_outputs();
    Dim& length = (*part)[NormalizeAxis(args_.axis, *ctx.Input(0).rank)];
    Dims lengths = ctx.HasInput(1) ? ctx.Elements(1).value_or(Dims())
                   : length.size() ? DimsOf(EqualLengths(parts, *length.size()))
                                   : Dims(parts, length / parts);
    lengths.resize(parts);
    for (int i = 0; i < parts; ++i) {
      length = lengths[i];
      ctx.SetShape(i, part);
    }
  }

 private:
  Shape GivenLengths(const PrepareContext& ctx, int64_t total) const {
    C2L_CHECK(!args_.num_outputs, "split and num_outputs must not both be given");
    Shape lengths = ctx.Ints(1);
    C2L_CHECK(std::ssize(lengths) == ctx.num_outputs(), "split is ", lengths, " but there are ", ctx.num_outputs(),
              " outputs");
    CheckSplit(lengths, total);
    return lengths;
  }

  Shape EqualLengths(int parts, int64_t total) const {
    C2L_CHECK(args_.num_outputs.value_or(parts) == parts, "num_outputs is ", *args_.num_outputs, " but there are ",
              parts, " outputs");
    Shape lengths(parts, CeilDiv(total, parts));
    lengths.back() = total - CheckedMul(lengths[0], parts - 1);
    C2L_CHECK(args_.num_outputs ? lengths.back() >= 0 : total % parts == 0, "an axis of size ", total,
              " does not split into ", parts, " equal parts");
    return lengths;
  }
};

}  // namespace

void RegisterConcat(Registry& registry) {
  registry.Add<Concat>("Concat")
      .Inputs({"X..."})
      .Axes(RuleOf<Concat>)
      .Types(LikeAnyInput)
      .MovesData()
      .Sizes(SizeRuleOf<Concat>)
      .Selects()
      .Reshapes([](const Node& node) { return node.inputs.size() == 1; })
      .WorksAlong(AlongAxis<ConcatArgs>);
  registry.Add<Split>("Split")
      .Inputs({"X", "split?"})
      .Outputs({"Y?..."})
      .ReadsValues({1})
      .Axes(RuleOf<Split>)
      .MovesData()
      .Sizes(SizeRuleOf<Split>)
      .WorksAlong(AlongAxis<SplitArgs>);
}

}  // namespace caffe2_lite
