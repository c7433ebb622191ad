// Keeps float16 and bfloat16 values in float32 between the host's operators. They are rounded only by a Cast that the
// model asks for, and for a reader that needs their bits: a fetch, a subnet, a device, or an operator that is not
// known to take float32 in their place.
#include <algorithm>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

bool IsHalf(const Value* value) { return value != nullptr && kHalfTypes.Contains(value->dtype); }

// What a half is rounded from, if it was computed in float32. Otherwise null.
Value* Unrounded(const Value* value) {
  const bool is_rounded = value != nullptr && (value->ProducedBy("NarrowHalves") || value->ProducedBy("NarrowLike"));
  return is_rounded ? value->producer->inputs[0] : nullptr;
}

// The value whose unknown type an output has, or null. It is never a rounded one, whose rounding it would keep alive.
Value* SourceOfType(const Node& node, size_t output) {
  for (Value* const input : node.inputs) {
    if (input == nullptr || input->dtype != DType::kUndefined) continue;
    input->dtype = DType::kFloat16;
    const bool is_followed = ResultType(node, output) == DType::kFloat16;
    input->dtype = DType::kUndefined;
    if (is_followed) return input->ProducedBy("NarrowLike") != nullptr ? input->producer->inputs[1] : input;
  }
  return nullptr;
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
                         ? node.MayReadHalves()
                         : node.schema->moves_data() && std::ranges::any_of(node.inputs, Unrounded);
  if (!gains) return NoMatch();
  std::vector<Value*> sources(node.outputs.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    if (ResultType(node, i) == DType::kUndefined) sources[i] = SourceOfType(node, i);
  }
  if (ResultType(node, 0) == DType::kUndefined && sources[0] == nullptr)
    return Declined("the type to round to is not known");
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    Value* const input = node.inputs[i];
    if (input == nullptr) continue;
    const bool is_unknown_data = input->dtype == DType::kUndefined && !node.schema->ReadsValueOf(i);
    if (input->MayBeHalf() || is_unknown_data) graph.SetInput(node, i, Widened(graph, node, *input));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Value* const output = node.outputs[i];
    if (output != nullptr && sources[i] != nullptr) {
      graph.Interpose(*output, {"NarrowLike", {sources[i]}});
    } else if (IsHalf(output) && ResultType(node, i) == DType::kFloat32) {
      const Args args = {{"to", static_cast<int64_t>(output->dtype)}};
      graph.Interpose(*output, {"NarrowHalves", {}, args}).dtype = DType::kFloat32;
    }
  }
  return Applied();
}

// A Cast of a half reads it unrounded, but for its text, which is to have no more digits than a half.
RewriteResult CastUnrounded(Graph& graph, Node& cast) {
  if (!cast.schema->casts()) return NoMatch();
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
  registry.Add({"cast-unrounded", Stage::kMeaning, {}, CastUnrounded, Target::kHost});
  registry.Add({"compute-in-float32", Stage::kMeaning, {}, ComputeInFloat32, Target::kHost});
}

}  // namespace caffe2_lite
