// Gives a Fourier transform's exactly real bins the phases that PyTorch gives them.
//
// ONNX has no atan2. PyTorch's exporters spell it
//
//   a = Atan(y / x);  Where(x < 0, Where(y > 0, a + pi, a - pi), a)
//
// which at y = 0 gives -pi for a negative x and NaN for a zero, where PyTorch has +pi and 0. That would be a corner
// case, but the first and last bins of a real signal's spectrum are always real, and vocoders were trained on their
// phases. An engine whose transform leaves rounding noise in y gets +pi or -pi by chance. Anywhere but after a
// transform the graph means what it says.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <vector>

#include "caffe2_lite/operator/registry.h"
#include "operators/common/converter.h"
#include "operators/common/type_argument.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

// Looks through the conversions that keep halves in float32.
Value& Plain(Value& value) {
  const Node* widen = value.ProducedBy("WidenHalves");
  return widen != nullptr ? widen->input(0) : value;
}

bool IsNear(Value& value, double expected, double tolerance) {
  const Tensor* const tensor = Plain(value).tensor();
  if (tensor == nullptr || tensor->size() != 1 || !kRealTypes.Contains(tensor->dtype())) {
    return false;
  }
  return std::abs(*Converted(*tensor, DType::kFloat64).data<double>() - expected) <= tolerance;
}

// Through what keeps its zeros, as a normalisation or a mask does.
bool IsPartOfSpectrum(const Value& value) {
  constexpr size_t kMaxNodes = 256;
  std::vector<const Node*> nodes;
  const auto add = [&](const Value* input) {
    if (input != nullptr && input->producer != nullptr && nodes.size() < kMaxNodes &&
        std::ranges::count(nodes, input->producer) == 0) {
      nodes.push_back(input->producer);
    }
  };
  add(&value);
  for (size_t visited = 0; visited < nodes.size();) {
    const Node& node = *nodes[visited++];
    if (node.type() == "STFT" || node.type() == "DFT") return true;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.schema->keeps_zeros_of(i)) add(node.inputs[i]);
    }
  }
  return false;
}

// The Atan in `atan + pi` or `atan - pi`, or null.
Node* TurnedByPi(const Value& value, std::string_view type) {
  constexpr double kHalfPrecision = 1e-2;
  const Node* turn = value.ProducedBy(type);
  return turn != nullptr && IsNear(turn->input(1), std::numbers::pi, kHalfPrecision) ? turn->input(0).ProducedBy("Atan")
                                                                                     : nullptr;
}

RewriteResult CloseTheUpperHalfPlane(Graph& graph, Node& where) {
  Node* const is_upper = where.input(0).ProducedBy("GT");
  Node* const atan = TurnedByPi(where.input(1), "Add");
  if (is_upper == nullptr || atan == nullptr || atan != TurnedByPi(where.input(2), "Sub")) return NoMatch();
  const Node* const slope = atan->input(0).ProducedBy("Div");
  Value& y = is_upper->input(0);
  Value& zero = is_upper->input(1);
  if (slope == nullptr || slope->inputs[0] != &y || !IsNear(zero, 0, 0)) return NoMatch();
  if (!IsPartOfSpectrum(y)) return Declined("the angle is not that of a Fourier transform");

  // Where y is zero it is the slope too, whatever x is.
  Value& is_real = graph.Insert(*atan, {"EQ", {&y, &graph.AddConstant(Tensor(zero.dtype, {}))}});
  graph.SetInput(*atan, 0, graph.Insert(*atan, {"Where", {&is_real, &y, atan->inputs[0]}}));
  graph.SetInput(where, 0, graph.Insert(where, {"GE", {&y, &zero}}));
  return Applied();
}

}  // namespace

void RegisterPhases(Registry& registry) {
  registry.Add({"phase-of-real-bins", Stage::kMeaning, {"Where"}, CloseTheUpperHalfPlane});
}

}  // namespace caffe2_lite
