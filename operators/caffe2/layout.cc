// Caffe2 nets declare no ranks. Where none follows from the operators before, these work it out from shapes, which
// costs nothing at run time but hides the operators from some rewrites.
#include <algorithm>
#include <numeric>
#include <utility>

#include "operators/caffe2/rules.h"

namespace caffe2_lite::caffe2 {
namespace {

// Swaps the axes from 1 up to `split` with those from there on, where `split` is 2 or -1.
std::string MoveChannels(Lowering& op, const std::string& blob, std::optional<int> rank, int split) {
  if (!rank) rank = op.facts().RankOf(blob);
  if (rank) {
    C2L_CHECK(*rank >= 2, Quoted(blob), " has rank ", *rank, " but needs a batch and a channel axis");
    Shape perm(*rank);
    std::iota(perm.begin(), perm.end(), 0);
    std::rotate(perm.begin() + 1, split < 0 ? perm.end() + split : perm.begin() + split, perm.end());
    return op.Compute("Transpose", {blob}, {{"perm", perm}});
  }
  const std::string batch = op.Compute("Shape", {blob}, {{"end", 1}});
  const std::string head = op.Compute("Shape", {blob}, {{"start", 1}, {"end", split}});
  const std::string tail = op.Compute("Shape", {blob}, {{"start", split}});
  const auto reshaped = [&](const std::string& x, std::vector<std::string> sizes) {
    return op.Compute("Reshape", {x, op.Compute("Concat", std::move(sizes), {{"axis", 0}})}, {{"allowzero", 1}});
  };
  const std::string matrices =
      reshaped(blob, {batch, op.Compute("ReduceProd", {head}), op.Compute("ReduceProd", {tail})});
  return reshaped(op.Compute("Transpose", {matrices}, {{"perm", Shape{0, 2, 1}}}), {batch, tail, head});
}

// The shape of `b`, cut or filled up with ones to as many axes as `a` has from `axis` on.
std::string AlignedShape(Lowering& op, const std::string& b, const std::string& a, int64_t axis) {
  const auto followed_by = [&](const std::string& ones) {
    return op.Compute("Concat", {op.Compute("Shape", {b}), ones}, {{"axis", 0}});
  };
  if (const std::optional<int> rank = op.facts().RankOf(a)) {
    Shape positions(std::max<int64_t>(*rank - axis, 0));
    std::iota(positions.begin(), positions.end(), 0);
    return op.Compute("Gather", {followed_by(op.Ints(Shape(positions.size(), 1), "ones")), op.Ints(positions, "axes")});
  }
  const std::string count = op.Compute("Shape", {op.Compute("Shape", {a}, {{"start", axis}})});
  const std::string ones = op.Compute("Expand", {op.Ints({1}, "one"), count});
  return op.Compute("Slice", {followed_by(ones), op.Ints({0}, "start"), count});
}

}  // namespace

std::string ToChannelsFirst(Lowering& op, const std::string& blob, std::optional<int> rank) {
  return MoveChannels(op, blob, rank, -1);
}

std::string ToChannelsLast(Lowering& op, const std::string& blob, std::optional<int> rank) {
  return MoveChannels(op, blob, rank, 2);
}

void FinishInOrder(Lowering& op, const std::string& type, std::vector<std::string> inputs, Args args,
                   std::optional<int> rank) {
  if (!op.IsChannelsLast()) return op.Finish(type, std::move(inputs), std::move(args));
  inputs[0] = ToChannelsFirst(op, inputs[0], rank);
  op.Finish("Copy", {ToChannelsLast(op, op.Compute(type, std::move(inputs), std::move(args)), rank)});
}

std::string Aligned(Lowering& op, const std::string& b, const std::string& a, int64_t axis) {
  C2L_CHECK(axis >= 0, "axis is ", axis, " but must not be negative");
  const std::optional<int> a_rank = op.facts().RankOf(a);
  const std::optional<int> b_rank = op.facts().RankOf(b);
  if (a_rank && b_rank && axis <= *a_rank - *b_rank) {
    Shape added(*a_rank - *b_rank - axis);
    std::iota(added.begin(), added.end(), *b_rank);
    return added.empty() ? b : op.Compute("ExpandDims", {b, op.Ints(added, "axes")});
  }
  const Shape* const known = op.facts().ShapeOf(b);
  C2L_CHECK(!a_rank || known == nullptr || NumElements(*known) == 1, Quoted(b), " has rank ", *b_rank,
            ", which does not fit into the ", *a_rank, " axes of ", Quoted(a), " from axis ", axis, " on");
  return op.Compute("Reshape", {b, AlignedShape(op, b, a, axis)}, {{"allowzero", 1}});
}

}  // namespace caffe2_lite::caffe2
