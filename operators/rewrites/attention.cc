// Softmax(Q * K * scale + mask) * V becomes one operator, which reads and writes through the views around it.
#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "caffe2_lite/graph/exact_layers.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/simd/attention.h"
#include "operators/cpu/tuned/attention.h"
#include "operators/nn/matmul.h"
#include "operators/nn/softmax.h"
#include "operators/rewrites/match.h"
#include "operators/rewrites/view_chain.h"

namespace caffe2_lite {
namespace {

constexpr int kMask = FusedAttentionArgs::kMask;
constexpr int kFirstLayout = FusedAttentionArgs::kFirstLayout;
// More operators than any model has between the product and the softmax, or just before the product. It bounds the
// search.
constexpr int kMaxSteps = 7;

// An operator between the product and the softmax that the mask must go through.
struct Masking {
  enum class Kind : uint8_t { kAdd, kFill, kScale, kReshape };

  Kind kind;
  const Node* node;
  int scores_input = 0;
  float fill = 0;  // What a Where puts in the place of some scores.
};
using enum Masking::Kind;

struct Scores {
  bool Has(Masking::Kind kind) const { return std::ranges::count(steps, kind, &Masking::kind) > 0; }

  const Node* product;
  float scale = 1;
  std::vector<Masking> steps = {};  // In the order in which they apply.
};

std::optional<Masking> AsMasking(const Node& node, int input) {
  if (IsReshape(node) && input == 0 && node.device == nullptr) return Masking{kReshape, &node};
  if (node.type() == "Add") return Masking{kAdd, &node, input};
  if (node.type() != "Where" || input == 0) return {};
  const std::optional<float> fill = ScalarBeside(node.input(3 - input), node.input(input));
  return fill && *fill < 0 ? std::optional(Masking{kFill, &node, input, *fill}) : std::nullopt;
}

bool IsReadOnlyBy(const Value& value, const Node& reader) {
  return value.producer != nullptr && value.producer->device == reader.device && HasOneReaderOfElements(value);
}

// Matches a product, and then scalings, masks and reshapes. No scaling may follow a Where.
std::optional<Scores> AsScores(const Value& value, const Node& reader, int steps = kMaxSteps) {
  if (steps < 0 || !IsReadOnlyBy(value, reader)) return {};
  const Node& node = *value.producer;
  if (node.type() == "BatchMatMul") return Scores{&node};
  if (const std::optional<WithScalar> scaled = AsScaling(node)) {
    std::optional<Scores> scores = AsScores(*scaled->operand, node, steps - 1);
    if (!scores || scores->Has(kFill) || !IsModerateFactor(scores->scale * scaled->scalar)) return {};
    scores->scale *= scaled->scalar;
    if (scores->Has(kAdd)) scores->steps.push_back({kScale, &node, scaled->operand == node.inputs[0] ? 0 : 1});
    return scores;
  }
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    const std::optional<Masking> masking = AsMasking(node, input);
    if (!masking) continue;
    if (std::optional<Scores> scores = AsScores(node.input(input), node, steps - 1)) {
      scores->steps.push_back(*masking);
      return scores;
    }
  }
  return {};
}

// Several masks can be merged into one only if each fill is so low that adding a score to it changes nothing.
bool CanMerge(const std::vector<Masking>& steps) {
  const auto is_mask = [](const Masking& step) { return step.kind == kAdd || step.kind == kFill; };
  const auto absorbs = [](const Masking& step) { return step.kind != kFill || step.fill <= simd::kHidingMask; };
  return std::ranges::count_if(steps, is_mask) < 2 || std::ranges::all_of(steps, absorbs);
}

// The mask is what the operators make of a score of zero. Returns the scores to whose shape it broadcasts.
Value& SetMask(Graph& graph, const Node& before, NodeSpec& fused, const Scores& scores) {
  Value*& mask = fused.inputs[kMask];
  Value* masked = scores.product->outputs[0];
  bool is_reshaped = false;  // Since the last mask.
  for (const auto& [kind, node, scores_input, fill] : scores.steps) {
    is_reshaped |= kind == kReshape;
    if (kind == kReshape) continue;
    if (std::exchange(is_reshaped, false) && mask != nullptr) {
      const auto shape_of = [&](Value* value) { return &graph.Insert(before, {"Shape", {value}}); };
      mask = &graph.Insert(before, {"Expand", {mask, shape_of(masked)}});
      mask =
          &graph.Insert(before, {"Reshape", {mask, shape_of(node->inputs[scores_input])}, {{"allowzero", int64_t{1}}}});
    }
    masked = node->outputs[0];
    if (mask == nullptr && kind == kAdd) {
      mask = node->inputs[1 - scores_input];
      continue;
    }
    if (kind == kFill) fused.args.Set("fill", std::max(fill, simd::kHidingMask));
    NodeSpec spec = {node->type(), node->inputs, node->args, node};
    spec.inputs[scores_input] = mask != nullptr ? mask : &graph.AddConstant(Tensor::FromValues<float>({}, {0}));
    mask = &graph.Insert(before, std::move(spec));
  }
  return *masked;
}

// Makes an operand of a BatchMatMul input `index` of the fused operator. Transposes and constant factors go into the
// arguments, which costs nothing when preparing, unless there are other views to read through as well.
void SetOperand(Graph& graph, const Node& before, NodeSpec& fused, int index, Value& value, bool swapped) {
  const bool takes_factor = index < 2;
  Shape unmoved(value.rank.value_or(0));
  std::iota(unmoved.begin(), unmoved.end(), 0);
  if (swapped) std::swap(unmoved.end()[-2], unmoved.back());

  Value* source = &value;
  Shape perm = unmoved;
  float scale = FusedAttentionArgs(fused.args).scale();
  for (int steps = 0; steps < kMaxSteps && source->producer != nullptr; ++steps) {
    const Node& node = *source->producer;
    const std::optional<WithScalar> scaled = takes_factor ? AsScaling(node) : std::nullopt;
    if (scaled && IsModerateFactor(scale * scaled->scalar)) {
      scale *= scaled->scalar;
      source = scaled->operand;
    } else if (node.type() == "Transpose" && PermOf(node).size() == perm.size()) {
      perm = Permute(PermOf(node), perm);
      source = node.inputs[0];
    } else {
      break;
    }
  }
  if (ViewChain(*source, takes_factor).copies() == 0 || ViewChain(value, takes_factor).copies() == 0) {
    fused.inputs[index] = source;
    fused.args.Set("scale", scale);
  } else {
    const ViewChain::Operand operand = ViewChain(value, takes_factor).Read(graph, before, 2);
    fused.inputs[index] = operand.source;
    fused.inputs[kFirstLayout + index] = operand.layout;
    perm = unmoved;
  }
  fused.args.Set(StrCat("qkv"[index], "_perm"), perm);
}

// Of any type, and with no more axes than a matrix.
bool IsZero(const Value& value) {
  const Tensor* tensor = value.tensor();
  if (tensor == nullptr || tensor->size() != 1 || tensor->rank() > 2) return false;
  const std::string_view bytes(static_cast<const char*>(tensor->raw_data()), tensor->nbytes());
  return bytes.find_first_not_of('\0') == std::string_view::npos;
}

// The x of Where(IsNaN(x), 0, x), with which PyTorch guards against a query that sees no key. Otherwise null.
const Value* GuardedBy(const Node& where) {
  const Node* is_nan = PrivateProducer(where.input(0), "IsNaN", where);
  const Value& x = where.input(2);
  if (is_nan == nullptr || is_nan->inputs[0] != &x || x.fetched || x.uses.size() != 2) return nullptr;
  return IsZero(where.input(1)) ? &x : nullptr;
}

RewriteResult FuseAttention(Graph& graph, Node& output) {
  const Node* reshape = output.input(0).producer;
  if (reshape != nullptr && (!IsReshape(*reshape) || reshape->device != nullptr)) reshape = nullptr;
  const Value& weights = (reshape != nullptr ? *reshape : output).input(0);
  const Node* where = weights.ProducedBy("Where");
  const Value* guarded = where != nullptr ? GuardedBy(*where) : nullptr;
  const Node* softmax = (guarded != nullptr ? *guarded : weights).ProducedBy("Softmax");
  const auto is_fused = [](const Use& use) { return use.node->type() == "ReshapedAttention"; };
  if (softmax == nullptr || std::ranges::any_of(output.input(0).uses, is_fused)) return NoMatch();
  const std::optional<Scores> scores = AsScores(softmax->input(0), *softmax);
  if (!scores || !IsReadOnlyBy(output.input(0), output) || !IsReadOnlyBy(weights, output)) {
    return Declined("the scores are kept, shared or computed in another way");
  }
  const Node& product = *scores->product;
  Value& q = product.input(0);
  Value& k = product.input(1);
  Value& v = output.input(1);
  if (!softmax->input(0).IsLastAxis(ArgsOf<SoftmaxArgs>(*softmax).axis))
    return Declined("the softmax is along another axis");
  if (ArgsOf<MatMulArgs>(output).trans_a) return Declined("the weights are transposed");
  if (!CanMerge(scores->steps)) return Declined("one of several masks has a fill that is not low enough");
  if (q.rank < 2 || k.rank < 2 || v.rank < 2) return Declined("an operand may be a vector");
  if (!ComputesInFloat32(output.output().dtype)) return Declined("the operands may not be float32");
  const bool reshapes = reshape != nullptr || scores->Has(kReshape);
  if (reshapes && (output.output().dtype != DType::kFloat32 || output.input(0).rank < 2))
    return Declined("the scores are reshaped, and may be halves or a vector");

  NodeSpec fused = {"FusedAttention", std::vector<Value*>(kFirstLayout + 3), {{"scale", scores->scale}}, softmax};
  if (guarded != nullptr) fused.args.Set("nan_to_zero", int64_t{1});
  Value& masked = SetMask(graph, output, fused, *scores);
  SetOperand(graph, output, fused, 0, q, ArgsOf<MatMulArgs>(product).trans_a);
  SetOperand(graph, output, fused, 1, k, !ArgsOf<MatMulArgs>(product).trans_b);
  SetOperand(graph, output, fused, 2, v, ArgsOf<MatMulArgs>(output).trans_b);
  if (reshapes) {
    Value& original = graph.Insert(output, {output.type(), output.inputs, output.args});
    fused.type = "ReshapedAttention";
    fused.inputs.insert(fused.inputs.end(),
                        {product.outputs[0], &masked, softmax->inputs[0], output.inputs[0], &original});
  }
  InheritExactness(*graph.Replace(output, std::move(fused)).producer, {&product, &output});
  return Applied();
}

// The attention writes its result transposed. If a Reshape comes between the two, the hope is that it changes nothing:
// the attention is followed by the inverse transpose, and the three views cancel when their shapes are known.
RewriteResult TransposeIntoAttention(Graph& graph, Node& transpose) {
  const Node* reshape = transpose.input(0).ProducedBy("Reshape");
  Value& y = reshape != nullptr ? reshape->input(0) : transpose.input(0);
  const Node* attention = y.producer;
  const auto* const args = attention != nullptr ? FindArgs<FusedAttentionArgs>(*attention) : nullptr;
  if (args == nullptr || args->transposes_result()) return NoMatch();
  if (!HasOneReaderOfElements(y) || !HasOneReaderOfElements(transpose.input(0)))
    return Declined("the result is kept or shared");
  const Shape perm = PermOf(transpose);
  if (perm.empty() || perm.back() != std::ssize(perm) - 1) return Declined("the last axis moves");
  if (reshape != nullptr && y.rank != std::ssize(perm)) return Declined("the Reshape may change the rank");

  NodeSpec fused = {attention->type(), attention->inputs, attention->args, attention};
  fused.args.Set("y_perm", perm);
  Value& transposed = graph.Insert(*attention, std::move(fused));
  graph.Replace(y, InsertTranspose(graph, *attention, transposed, InversePermutation(perm)));
  if (reshape == nullptr) {
    graph.Replace(transpose.output(), transposed);
  } else {
    Value& last = InsertTranspose(graph, transpose, transpose.input(0), perm);
    graph.Replace(transpose.output(), ViewChain(last, /*scalings=*/false).Collapse(graph, transpose));
  }
  return Applied();
}

// The Attention operator has its heads before its steps, and can take or give any operand the other way round.
RewriteResult TakeStepsFirst(Graph& graph, Node& node) {
  const auto swaps_heads = [](const Node* op) {
    return op != nullptr && op->type() == "Transpose" && PermOf(*op) == Shape{0, 2, 1, 3};
  };
  if (!HasOneOutput(node)) return NoMatch();
  NodeSpec spec = {"StepsFirstAttention", node.inputs, node.args};
  Shape steps_first;
  for (int i = 0; i < 3; ++i) {
    if (!swaps_heads(node.input(i).producer)) continue;
    steps_first.push_back(i);
    spec.inputs[i] = node.input(i).producer->inputs[0];
  }
  const Value& y = node.output();
  const bool swaps_y = y.rank == 4 && !y.fetched && y.uses.size() == 1 && swaps_heads(y.uses.front().node);
  if (steps_first.empty() && !swaps_y) return NoMatch();
  spec.args.Set("steps_first", steps_first);
  spec.args.Set("y_steps_first", int64_t{swaps_y});
  Value& replaced = swaps_y ? y.uses.front().node->output() : node.output();
  graph.Replace(replaced, graph.Insert(node, std::move(spec)));
  return Applied();
}

// Each layer may make the same mask from one condition and its own copies of two numbers. Once they share the numbers,
// the masks are merged like any identical nodes.
RewriteResult ShareMaskValues(Graph& graph, Node& where) {
  const Node& first = *where.input(0).uses.front().node;
  if (first.type() != "Where" || first.inputs[0] != where.inputs[0] || first.inputs == where.inputs) return NoMatch();
  const auto bits = [](const Value& value) {
    const std::optional<float> number = ScalarBeside(value, value);
    return number ? std::optional(std::pair(std::bit_cast<uint32_t>(*number), value.rank)) : std::nullopt;
  };
  for (const int i : {1, 2}) {
    if (!bits(where.input(i)) || bits(where.input(i)) != bits(first.input(i))) return NoMatch();
  }
  graph.Replace(where, {"Where", first.inputs});
  return Applied();
}

// A decoder may get all its caches as one input. Each is then copied once, as it grows, and not cut out first.
RewriteResult AppendThroughViews(Graph& graph, Node& concat) {
  if (concat.inputs.size() != 2 || concat.input(0).rank < 3) return NoMatch();
  const ViewChain past(concat.input(0), /*scalings=*/false);
  if (past.copies() == 0 || !past.source().fed) return NoMatch();
  if (past.transposes()) return Declined("a Transpose is faster than a strided copy");
  const ViewChain::Operand operand = past.Read(graph, concat);
  graph.Replace(concat, {"AppendViews", {operand.source, concat.inputs[1], operand.layout}, concat.args});
  return Applied();
}

}  // namespace

void RegisterAttention(Registry& registry) {
  registry.Add({"fuse-attention", Stage::kFuse, {"BatchMatMul"}, FuseAttention});
  registry.Add({"transpose-into-attention", Stage::kFuse, {"Transpose"}, TransposeIntoAttention});
  registry.Add({"share-mask-values", Stage::kFuse, {"Where"}, ShareMaskValues});
  registry.Add({"take-steps-first", Stage::kFuse, {"Attention"}, TakeStepsFirst});
  registry.Add({"append-to-cache", Stage::kFuse, {"Concat"}, AppendThroughViews});
}

}  // namespace caffe2_lite
