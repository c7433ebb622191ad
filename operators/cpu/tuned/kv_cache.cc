#include "operators/cpu/tuned/kv_cache.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/memory/growing_tensor.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/state_writer.h"
#include "operators/common/parts.h"
#include "operators/common/strided_copy.h"
#include "operators/cpu/tuned/views.h"
#include "operators/nn/attention.h"

namespace caffe2_lite {
namespace {

// The layout at input `index`, of a reshape of the tensor at input `data`.
StridedLayout LayoutOf(const PrepareContext& ctx, int index, int data) {
  return ResolvedView::Of(ctx, index, data).layout.Reshaped(ctx.Input(data).shape);
}

Kernel SetLayout(PrepareContext& ctx, StridedLayout layout) {
  return ctx.SetOutputValue(ResolvedView{std::move(layout)}.ToTensor());
}

Shape StridesIn(const StridedLayout& layout) {
  std::optional<Shape> strides = layout.LastStrides(layout.shape().size());
  C2L_CHECK(strides, "the axes of a cache are not evenly spaced");
  return *std::move(strides);
}

StridedLayout Strided(const Shape& shape, ShapeView strides, int64_t offset) {
  return {shape, StridedLayout::WithStrides(shape, strides).loops(), offset};
}

bool AreSame(const StridedLayout& a, const StridedLayout& b) {
  const auto equal = [](StridedLayout::Loop x, StridedLayout::Loop y) {
    return x.length == y.length && x.stride == y.stride;
  };
  return a.shape() == b.shape() && a.offset() == b.offset() && std::ranges::equal(a.loops(), b.loops(), equal);
}

// In all of these, `axis` is the one that grows, counted from the end. `first` is the first tensor that is appended to
// any part of the state, and tells by how much.
int64_t LengthOf(const PrepareContext& ctx, int input, int64_t axis) {
  return ctx.Input(input).shape[NormalizeAxis(axis, ctx.Input(input).rank())];
}

// Stands for the buffer, which the StatefulProgram supplies. Halves that the net computes with lie there as float32.
class CacheBuffer final : public Operator {
 public:
  explicit CacheBuffer(const Args& args) : axis_(args.Int("axis")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& past = ctx.Input(0);
    C2L_CHECK(past.dtype != DType::kString && ctx.Input(1).size() > 0, "a cache must hold numbers, and get more");
    Shape shape = past.shape;
    int64_t& length = shape[NormalizeAxis(axis_, past.rank())];
    length = CapacityFor(CheckedAdd(length, LengthOf(ctx, 1, axis_)));
    const bool is_widened = kHalfTypes.Contains(past.dtype) && ctx.Input(1).dtype == DType::kFloat32;
    ctx.SetOutput(0, is_widened ? DType::kFloat32 : past.dtype, std::move(shape));
    return {};
  }

  static DType Type(const Node& node, size_t /*output*/) {
    const DType past = node.input(0).dtype;
    const DType fresh = node.input(1).dtype;
    return !kHalfTypes.Contains(past) || kHalfTypes.Contains(fresh) ? past : fresh;
  }

 private:
  int64_t axis_;
};

StridedLayout PrefixOf(const TensorInfo& buffer, const Shape& shape) {
  return StridedLayout::WithStrides(shape, StridesOf(buffer.shape));
}

// The layout of the past.
class PastLayout final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    return SetLayout(ctx, PrefixOf(ctx.Input(1), ctx.Input(0).shape));
  }
};

// The layout of a Concat of a part of the past, which has all of its positions, and the new ones.
class AppendedLayout final : public Operator {
 public:
  explicit AppendedLayout(const Args& args) : axis_(args.Int("axis")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    enum Input : uint8_t { kPart, kNew, kLayout, kPast, kFirst };
    const StridedLayout part = LayoutOf(ctx, kLayout, kPart);
    Shape shape = part.shape();
    const int axis = NormalizeAxis(axis_, ctx.Input(kPart).rank());
    const ShapeView row = ShapeView(ctx.Input(kPast).shape).last(-axis_);
    C2L_CHECK(std::ranges::equal(ShapeView(shape).subspan(axis), row), "a part of a cache must have whole rows");
    C2L_CHECK(LengthOf(ctx, kNew, axis_) == LengthOf(ctx, kFirst, axis_), "all parts of a cache must grow alike");
    JoinPart(ctx.InputName(kNew), ctx.InputLike(kNew, kPart).shape, axis, shape);
    if (ctx.Input(kPast).size() == 0) {
      // An empty view tells nothing of where it lies. CommitCache refuses this guess unless the part is the whole.
      Shape capacity = shape;
      capacity[axis] = CapacityFor(shape[axis]);
      return SetLayout(ctx, StridedLayout::WithStrides(shape, StridesOf(capacity)));
    }
    Shape strides = StridesIn(part);
    if (row[0] == 1) strides[axis] = NumElements(row);
    return SetLayout(ctx, Strided(shape, strides, part.offset()));
  }

 private:
  int64_t axis_;
};

// Writes the last positions of a layout.
class AppendToCache final : public StateWriter {
 public:
  explicit AppendToCache(const Args& args) : axis_(args.Int("axis")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& fresh = ctx.InputLike(1, 0);
    const StridedLayout whole = ResolvedView::Of(ctx, 2, 1).layout;
    const int axis = NormalizeAxis(axis_, fresh.rank());
    const Shape strides = StridesIn(whole);
    const View to = {strides, whole.offset() + (whole.shape()[axis] - fresh.shape[axis]) * strides[axis]};
    ctx.SetOutput(0, fresh.dtype, ctx.Input(0).shape);
    return [copy = StridedCopy(fresh.dtype, fresh.shape, {StridesOf(fresh.shape)}, to)](const RunContext& run) {
      copy(run.In(1), run.Out(0), run.threads);
    };
  }

 private:
  int64_t axis_;
};

// The layout of a Concat whose parts lie evenly spaced in the buffer. Each part is followed by its layout.
class StackedLayout final : public Operator {
 public:
  explicit StackedLayout(const Args& args) : axis_(args.Int("axis")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const int axis = NormalizeAxis(axis_, ctx.Input(0).rank());
    std::vector<StridedLayout> parts;
    Shape shape = ctx.Input(0).shape;
    for (int i = 0; i < ctx.num_inputs(); i += 2) {
      parts.push_back(ResolvedView::From(*ctx.operand(i + 1).value).layout.Reshaped(ctx.Input(i).shape));
      if (i > 0) JoinPart(ctx.InputName(i), ctx.Input(i).shape, axis, shape);
    }
    Shape strides = StridesIn(parts[0]);
    if (parts.size() > 1 && parts[0].shape()[axis] == 1) strides[axis] = parts[1].offset() - parts[0].offset();
    for (int64_t position = 0; const StridedLayout& part : parts) {
      C2L_CHECK(AreSame(part, Strided(part.shape(), strides, parts[0].offset() + position * strides[axis])),
                "the caches are not stacked as they lie");
      position += part.shape()[axis];
    }
    return SetLayout(ctx, Strided(shape, strides, parts[0].offset()));
  }

 private:
  int64_t axis_;
};

// The present, once it is certain that every element lies where the longer tensor has it. So no two appends collide,
// and none touches the past.
class CommitCache final : public Operator {
 public:
  explicit CommitCache(const Args& args) : axis_(args.Int("axis")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    enum Input : uint8_t { kPresent, kLayout, kPast, kFirst, kBuffer };
    Shape shape = ctx.InputLike(kPast, kPresent).shape;
    shape[NormalizeAxis(axis_, ctx.Input(kPast).rank())] += LengthOf(ctx, kFirst, axis_);
    C2L_CHECK(AreSame(LayoutOf(ctx, kLayout, kPresent), PrefixOf(ctx.Input(kBuffer), shape)),
              "the present does not begin with the past");
    return ctx.AliasInput(shape);
  }

 private:
  int64_t axis_;
};

class CachedAttention final : public Operator {
 public:
  explicit CachedAttention(const Args& args) : options_(args, /*is_internal=*/true) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const auto cached = [&](int buffer, int layout) -> CachedHeads {
      return {buffer, ResolvedView::Of(ctx, layout, buffer).layout};
    };
    return PrepareCachedAttention(ctx, options_, cached(kKeyBuffer, kKeyLayout), cached(kValueBuffer, kValueLayout));
  }

 private:
  AttentionArgs options_;
};

}  // namespace

void RegisterKvCache(Registry& registry) {
  registry.Add<CacheBuffer>("CacheBuffer")
      .Inputs({"past", "first"})
      .Internal()
      .Types(CacheBuffer::Type)
      .Sizes(RankedLike(0));
  registry.Add<PastLayout>("PastLayout")
      .Inputs({"past", "buffer"})
      .Internal()
      .Types(Gives(DType::kInt64))
      .Sizes(OfShape({Dim()}));
  registry.Add<AppendedLayout>("AppendedLayout")
      .Inputs({"part", "new", "layout", "past", "first"})
      .ReadsValues({2})
      .Internal()
      .Types(Gives(DType::kInt64))
      .Sizes(OfShape({Dim()}));
  registry.Add<AppendToCache>("AppendToCache")
      .Inputs({"buffer", "new", "layout"})
      .ReadsValues({2})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(ShapedLike(0));
  registry.Add<StackedLayout>("StackedLayout")
      .Inputs({"parts..."})
      .Internal()
      .Types(Gives(DType::kInt64))
      .Sizes(OfShape({Dim()}));
  registry.Add<CommitCache>("CommitCache")
      .Inputs({"present", "layout", "past", "first", "buffers..."})
      .ReadsValues({1})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(RankedLike(2));
  registry.Add<CachedAttention>("CachedAttention")
      .Inputs({"Q", "K", "V", "attn_mask?", "past_key?", "past_value?", "nonpad_kv_seqlen?", "key_buffer",
               "value_buffer", "key_layout", "value_layout"})
      .ReadsValues({kKeyLayout, kValueLayout})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(RankedLike(0));
}

}  // namespace caffe2_lite
