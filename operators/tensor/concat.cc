// Concat, and its inverse Split.
#include <algorithm>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/parts.h"

namespace caffe2_lite {
namespace {

class Concat final : public Operator {
 public:
  explicit Concat(const Args& args) : axis_(args.Int("axis")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = ctx.Input(0).dtype;
    const int axis = NormalizeAxis(axis_, ctx.Input(0).rank());
    const Shape shape = JoinedShape(ctx, axis);
    if (shape == ctx.Input(0).shape) return ctx.AliasInput(shape);
    ctx.SetOutput(0, dtype, shape);

    if (ctx.Output(0).size() == 0) return {};
    const int64_t rows = NumElements(ShapeView(shape).first(axis));
    if (ctx.tuned() && dtype != DType::kString && rows >= kMinRows) return JoinRows(ctx, rows);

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
    for (int i = 0; i < ctx.num_inputs(); ++i) ctx.KeepExcept(i, axis_);
  }

 private:
  // With fewer, threads could not share them out.
  static constexpr int64_t kMinRows = 32;

  // Writes the output in order, which the processor foresees better than one pass over it for each input.
  static Kernel JoinRows(const PrepareContext& ctx, int64_t rows) {
    const auto row_bytes = [&](const TensorInfo& info) { return info.size() / rows * WidthOf(info.dtype); };
    Shape lengths(ctx.num_inputs());
    for (int i = 0; i < ctx.num_inputs(); ++i) lengths[i] = row_bytes(ctx.Input(i));
    return [rows, lengths, total = row_bytes(ctx.Output(0)),
            grain = kElementsPerTask / (ctx.Output(0).size() / rows) + 1](const RunContext& run) {
      ParallelForRanges(run.threads, rows, grain, [&](int64_t begin, int64_t end) {
        std::byte* to = run.Out<std::byte>(0) + begin * total;
        for (int64_t row = begin; row < end; ++row) {
          for (int i = 0; i < std::ssize(lengths); ++i) {
            to = std::copy_n(run.In<std::byte>(i) + row * lengths[i], lengths[i], to);
          }
        }
      });
    };
  }

  static Shape JoinedShape(const PrepareContext& ctx, int axis) {
    Shape shape = ctx.Input(0).shape;
    for (int i = 1; i < ctx.num_inputs(); ++i) JoinPart(ctx.InputName(i), ctx.InputLike(i, 0).shape, axis, shape);
    return shape;
  }

  int64_t axis_;
};

// Without the split input the parts are equal. With num_outputs the last may be smaller.
class Split final : public Operator {
 public:
  explicit Split(const Args& args) : axis_(args.Int("axis", 0)) {
    if (args.Has("num_outputs")) num_outputs_ = args.Int("num_outputs");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    const int axis = NormalizeAxis(axis_, x.rank());
    const Shape lengths = ctx.HasInput(1) ? GivenLengths(ctx, x.shape[axis]) : EqualLengths(ctx, x.shape[axis]);
    if (lengths.size() == 1) return ctx.AliasInput(x.shape);

    std::vector<std::pair<int, StridedCopy>> copies;
    Shape part = x.shape;
    int64_t position = 0;
    for (int i = 0; i < ctx.num_outputs(); ++i) {
      part[axis] = lengths[i];
      ctx.SetOutput(i, x.dtype, part);
      if (ctx.HasOutput(i)) copies.emplace_back(i, StridedCopy(x.dtype, part, PartOf(x.shape, axis, position)));
      position += lengths[i];
    }
    return [copies = std::move(copies)](const RunContext& run) {
      for (const auto& [output, copy] : copies) copy(run.In(0), run.Out(output), run.threads);
    };
  }

  void Axes(AxisContext& ctx) const { ctx.KeepExcept(0, axis_); }

 private:
  Shape GivenLengths(const PrepareContext& ctx, int64_t total) const {
    C2L_CHECK(!num_outputs_, "split and num_outputs must not both be given");
    Shape lengths = ctx.Ints(1);
    C2L_CHECK(std::ssize(lengths) == ctx.num_outputs(), "split is ", lengths, " but there are ", ctx.num_outputs(),
              " outputs");
    CheckSplit(lengths, total);
    return lengths;
  }

  Shape EqualLengths(const PrepareContext& ctx, int64_t total) const {
    const int parts = ctx.num_outputs();
    C2L_CHECK(num_outputs_.value_or(parts) == parts, "num_outputs is ", *num_outputs_, " but there are ", parts,
              " outputs");
    Shape lengths(parts, CeilDiv(total, parts));
    lengths.back() = total - CheckedMul(lengths[0], parts - 1);
    C2L_CHECK(num_outputs_ ? lengths.back() >= 0 : total % parts == 0, "an axis of size ", total,
              " does not split into ", parts, " equal parts");
    return lengths;
  }

  int64_t axis_;
  std::optional<int64_t> num_outputs_;
};

}  // namespace

void RegisterConcat(Registry& registry) {
  registry.Add<Concat>("Concat").Inputs({"X..."}).Axes(RuleOf<Concat>).Types(LikeAnyInput).MovesData();
  registry.Add<Split>("Split")
      .Inputs({"X", "split?"})
      .Outputs({"Y?..."})
      .ReadsValues({1})
      .Axes(RuleOf<Split>)
      .MovesData();
}

}  // namespace caffe2_lite
