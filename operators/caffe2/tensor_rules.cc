// Operators that move data.
#include <algorithm>
#include <limits>
#include <utility>

#include "caffe2_lite/translation/idioms.h"
#include "operators/caffe2/rules.h"

namespace caffe2_lite::caffe2 {
namespace {

constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

// An input if it is there, and otherwise a list argument. Empty if neither is.
std::string InputOrInts(Lowering& op, size_t index, std::string_view name) {
  const std::string input = op.OptionalInput(index);
  if (input.empty()) return op.attributes().Has(name) ? op.Ints(op.attributes().Ints(name), name) : "";
  return op.CastTo(input, DType::kInt64);
}

// Of Concat and Split.
int64_t JoiningAxis(const Lowering& op) {
  const Args& args = op.attributes();
  return args.Has("axis") ? args.Int("axis") : op.IsChannelsLast() ? 3 : 1;
}

// Without an axis, Caffe2 ignored it.
bool AddsAxis(const Lowering& op) { return op.attributes().Bool("add_axis", false) && op.attributes().Has("axis"); }

std::string SizeAlong(Lowering& op, const std::string& blob, int64_t axis) {
  return op.Compute("Shape", {blob}, {{"start", axis}, {"end", axis == -1 ? kEnd : CheckedAdd(axis, 1)}});
}

// Caffe2 counts a negative position from one past the end.
std::string SliceBounds(Lowering& op, size_t index, std::string_view name) {
  if (op.OptionalInput(index).empty()) {
    C2L_CHECK(op.attributes().Has(name), "the argument ", Quoted(name), " is required");
    Shape bounds = op.attributes().Ints(name);
    for (int64_t& bound : bounds) bound = bound == -1 ? kEnd : bound < 0 ? bound + 1 : bound;
    return op.Ints(bounds, name);
  }
  const std::string given = op.CastTo(op.Input(index), DType::kInt64);
  const std::string negative =
      op.Compute("Where", {op.Compute("EQ", {given, op.Int(-1)}), op.Int(kEnd), op.Compute("Add", {given, op.Int(1)})});
  return op.Compute("Where", {op.Compute("LT", {given, op.Int(0)}), negative, given});
}

// For an empty input, both 0 and -1 in the shape mean a size of 0. So such an input first gets zeros for 0 to copy.
void FinishReshape(Lowering& op, const std::string& x, const std::string& shape) {
  const Tensor* const sizes = op.facts().ValueOf(shape);
  if (sizes != nullptr && std::ranges::count(sizes->values<int64_t>(), 0) == 0) return op.Finish("Reshape", {x, shape});
  const std::string has_elements = HasElements(op, x);
  const std::string zero = op.Int(0);
  const std::string own = op.Compute("Where", {has_elements, op.Compute("Shape", {x}), zero});
  op.Finish("Reshape", {op.Compute("Reshape", {x, own}, {{"allowzero", 1}}),
                        op.Compute("Where", {has_elements, shape, op.Compute("Max", {shape, zero})})});
}

}  // namespace

std::string HasElements(Lowering& op, const std::string& blob) {
  return op.Compute("GT", {op.Compute("Size", {blob}), op.Int(0)});
}

void LowerChannelShuffle(Lowering& op) {
  op.Ignore({"kernel"});
  const int64_t group = op.attributes().Int("group", 1);
  C2L_CHECK(group > 0, "group is ", group, " but must be positive");
  const int64_t axis = op.IsChannelsLast() ? -1 : 1;
  const std::string count = op.Compute("Gather", {op.Compute("Shape", {op.Input(0)}), op.Int(axis, "axis")});
  const std::string groups =
      op.Compute("Reshape", {op.Compute("Range", {op.Int(0), count, op.Int(1)}), op.Ints({group, -1}, "groups")});
  const std::string sources = op.Compute("Reshape", {op.Compute("Transpose", {groups}), op.Ints({-1}, "flat")});
  op.Finish("Gather", {op.Input(0), sources}, {{"axis", axis}});
}

// The second output has the size of each input along the axis.
void LowerConcat(Lowering& op) {
  const int64_t axis = JoiningAxis(op);
  std::vector<std::string> parts = op.Inputs();
  if (AddsAxis(op)) {
    const std::string axes = op.Ints({axis}, "axis");
    for (std::string& part : parts) part = op.Compute("ExpandDims", {part, axes});
  }
  if (!op.Output(1).empty()) {
    std::vector<std::string> sizes;
    sizes.reserve(parts.size());
    for (const std::string& part : parts) sizes.push_back(SizeAlong(op, part, axis));
    op.Emit("Cast", {op.Compute("Concat", std::move(sizes), {{"axis", 0}})}, {op.Output(1)},
            {{"to", static_cast<int64_t>(DType::kInt32)}});
  }
  op.Finish("Concat", std::move(parts), {{"axis", axis}});
}

void LowerDims(Lowering& op) {
  Shape dims = op.attributes().Ints("dims");
  C2L_CHECK(!dims.empty(), "the argument \"dims\" is required");
  std::ranges::sort(dims);
  dims.erase(std::ranges::unique(dims).begin(), dims.end());
  op.Finish(op.type(), {op.Input(0), op.Ints(dims, "dims")});
}

void LowerGather(Lowering& op, int64_t axis) {
  op.Ignore({"wrap_indices", "dense_gradient"});  // The first only permits what is otherwise an error.
  C2L_CHECK(!op.attributes().Bool("match_outer", false), ErrorCode::kUnsupported, "match_outer=1 is not supported");
  op.Finish("Gather", {op.Input(0), op.Input(1)}, {{"axis", axis}});
}

// The second output is the old shape, in the type of the new one.
void LowerReshape(Lowering& op) {
  const std::string shape = InputOrInts(op, 1, "shape");
  C2L_CHECK(!shape.empty(), "the argument \"shape\" is required");
  std::string old = op.Output(1).empty() ? "" : op.Compute("Shape", {op.Input(0)});
  if (!old.empty() && !op.OptionalInput(1).empty() && op.Input(1) != shape)
    old = op.Compute("CastLike", {old, op.Input(1)});
  FinishReshape(op, op.Input(0), shape);
  op.Emit("Copy", {old}, {op.Output(1)});
}

void LowerScatterAssign(Lowering& op) {
  const std::string rows = op.Compute("ExpandDims", {op.CastTo(op.Input(1), DType::kInt64), op.Ints({-1}, "axis")});
  op.Finish("ScatterND", {op.Input(0), rows, op.Input(2)});
}

void LowerShape(Lowering& op) {
  const Shape axes = op.attributes().Ints("axes");
  if (axes.empty()) return op.Finish("Shape", {op.Input(0)});
  op.Finish("Gather", {op.Compute("Shape", {op.Input(0)}), op.Ints(axes, "axes")});
}

void LowerSlice(Lowering& op) {
  op.Finish("Slice", {op.Input(0), SliceBounds(op, 1, "starts"), SliceBounds(op, 2, "ends")});
}

void LowerSplit(Lowering& op) {
  const int64_t axis = JoiningAxis(op);
  const bool has_sizes = !op.OptionalInput(1).empty() || !op.attributes().Ints("split").empty();
  const std::vector<std::string> inputs = {op.Input(0), has_sizes ? InputOrInts(op, 1, "split") : ""};
  if (!AddsAxis(op)) return op.Emit("Split", inputs, op.Outputs(), {{"axis", axis}});
  std::vector<std::string> parts(op.Outputs().size());
  for (std::string& part : parts) part = op.NewName("part");
  op.Emit("Split", inputs, parts, {{"axis", axis}});
  const std::string axes = op.Ints({axis}, "axis");
  for (size_t i = 0; i < parts.size(); ++i) op.Emit("Squeeze", {parts[i], axes}, {op.Output(i)});
}

// An input takes the place of an argument.
void LowerTile(Lowering& op) {
  const auto operand = [&](size_t index, std::string_view name, int64_t fallback) {
    const int64_t argument = op.attributes().Int(name, fallback);
    return op.OptionalInput(index).empty() ? op.Ints({argument}, name) : AsIntList(op, op.Input(index));
  };
  const std::string axis = operand(2, "axis", 0);
  EmitTileAlong(op, op.Input(0), axis, operand(1, "tiles", 1));
}

void LowerTranspose(Lowering& op) {
  const Shape axes = op.attributes().Ints("axes");
  op.Finish("Transpose", {op.Input(0)}, axes.empty() ? Args() : Args{{"perm", axes}});
}

}  // namespace caffe2_lite::caffe2
