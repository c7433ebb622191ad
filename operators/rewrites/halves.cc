// Keeps float16 and bfloat16 values in float32 between the host's operators. They are rounded only by a Cast that the
// model asks for, and for a reader that needs their bits: a fetch, a subnet, a device, or an operator that is not
// known to take float32 in their place.
#include <algorithm>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/type_rule.h"

namespace caffe2_lite {
namespace {

bool IsHalf(const Value* value) { return value != nullptr && kHalfTypes.Contains(value->dtype); }

// What a half is rounded from, if it was computed in float32. Otherwise null.
Value* Unrounded(const Value* value) {
  const Node* narrow = value != nullptr ? value->ProducedBy("NarrowHalves") : nullptr;
  return narrow != nullptr ? narrow->inputs[0] : nullptr;
}

Value& Widened(Graph& graph, const Node& reader, Value& value) {
  if (Value* unrounded = Unrounded(&value)) return *unrounded;
  // All readers share one widening, which is the last use to have been added. One of the model's own has another
  // name, and may come after the reader.
  const Node& newest = *value.uses.back().node;
  if (newest.type() == "WidenHalves" && newest.output().name == value.name) return newest.output();
  Value& wide = graph.Insert(reader, {"WidenHalves", {&value}});
  wide.name = value.name;
  wide.rank = value.rank;
  wide.dtype = ResultType(*wide.producer, 0);
  return wide;
}

RewriteResult ComputeInFloat32(Graph& graph, Node& node) {
  // Moving loses nothing, so an embedding table or a cache that is only stored stays as small as it is.
  const bool gains = node.schema->widens_halves()
                         ? std::ranges::any_of(node.inputs, IsHalf)
                         : node.schema->moves_data() && std::ranges::any_of(node.inputs, Unrounded);
  if (!gains) return NoMatch();
  if (ResultType(node, 0) == DType::kUndefined) return Declined("the type to round to is not known");
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    Value* const input = node.inputs[i];
    const bool may_be_half = input != nullptr && input->dtype == DType::kUndefined && !node.schema->ReadsValueOf(i);
    if (IsHalf(input) || may_be_half) graph.SetInput(node, i, Widened(graph, node, *input));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Value* const output = node.outputs[i];
    if (!IsHalf(output) || ResultType(node, i) != DType::kFloat32) continue;
    graph.Interpose(*output, "NarrowHalves", {{"to", static_cast<int64_t>(output->dtype)}}).dtype = DType::kFloat32;
  }
  return Applied();
}

// A Cast of a half reads it unrounded, but for its text, which is to have no more digits than a half.
RewriteResult CastUnrounded(Graph& graph, Node& cast) {
  const DType to = cast.output().dtype;
  if (to == DType::kUndefined || to == DType::kString || std::ranges::none_of(cast.inputs, Unrounded)) return NoMatch();
  if (to == cast.input(0).dtype) {
    graph.Replace(cast.output(), cast.input(0));
    return Applied();
  }
  Args args = cast.args;
  args.Erase("may_stay_wide");
  args.Set("to", static_cast<int64_t>(to));
  Value* const unrounded = Unrounded(cast.inputs[0]);
  const bool stays_wide =
      cast.args.Bool("may_stay_wide", false) && IsHalf(cast.outputs[0]) && cast.input(0).dtype == DType::kFloat32;
  graph.Replace(
      cast,
      {stays_wide ? "NarrowHalves" : "Cast", {unrounded != nullptr ? unrounded : cast.inputs[0]}, std::move(args)});
  return Applied();
}

}  // namespace

void RegisterHalves(Registry& registry) {
  registry.Add({"cast-unrounded", Stage::kMeaning, {"Cast", "CastLike", "WidenHalves"}, CastUnrounded, Target::kHost});
  registry.Add({"compute-in-float32", Stage::kMeaning, {}, ComputeInFloat32, Target::kHost});
}

}  // namespace caffe2_lite
