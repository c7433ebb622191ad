// The domain ai.onnx.ml. A model becomes an operator that computes raw scores, and ordinary ones for what follows.
#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "caffe2_lite/net/list_argument.h"
#include "onnx_import/rules.h"
#include "onnx_import/trees_by_id.h"

namespace caffe2_lite {
namespace {

// Numbered as in TreeEnsemble.
enum class Transform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

Transform NamedTransform(NodeTranslator& node) {
  return static_cast<Transform>(
      node.attributes().Choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

std::string Floats(NodeTranslator& node, const std::vector<float>& values, std::string_view hint) {
  return node.Constant(ListTensor(values), hint);
}

// A vector as a matrix of one row.
std::string AtLeast2D(NodeTranslator& node, const std::string& blob) {
  return node.Known(blob).rank >= 2 ? blob : node.Compute("Expand", {blob, node.Ints({1, 1}, "row")});
}

// A softmax in which the scores that are zero take no part, and stay zero.
void EmitSoftmaxZero(NodeTranslator& node, const std::string& scores, const std::string& output) {
  const std::string zero = node.ScalarLike(0, scores, "zero");
  const std::string never = node.ScalarLike(-std::numeric_limits<float>::infinity(), scores, "never");
  const std::string is_zero = node.Compute("EQ", {scores, zero});
  const std::string shares = node.Compute("Softmax", {node.Compute("Where", {is_zero, never, scores})});
  node.Emit("Where", {is_zero, zero, shares}, {output});
}

void EmitScores(NodeTranslator& node, Transform transform, const std::string& scores, const std::string& output) {
  switch (transform) {
    case Transform::kNone: return node.Emit("Copy", {scores}, {output});
    case Transform::kSoftmax: return node.Emit("Softmax", {scores}, {output});
    case Transform::kLogistic: return node.Emit("Sigmoid", {scores}, {output});
    case Transform::kSoftmaxZero: return EmitSoftmaxZero(node, scores, output);
    case Transform::kProbit: return node.Emit("Probit", {scores}, {output});
  }
}

Tensor Labels(NodeTranslator& node, std::string_view integers) {
  Tensor labels = ListArgument(node.attributes(), {"classlabels_strings", integers});
  C2L_CHECK(labels.size() > 0, "there are no class labels");
  return labels;
}

// Writes both outputs of a classifier. Unless a `winner` is given, it is the class with the highest raw score.
void EmitClasses(NodeTranslator& node, const Tensor& labels, const std::string& scores, std::string winner = "") {
  if (winner.empty()) winner = node.Compute("ArgMax", {scores}, {{"axis", 1}, {"keepdims", 0}});
  node.Emit("Gather", {node.Constant(labels, "labels"), winner}, {node.Output(0)});
  EmitScores(node, NamedTransform(node), scores, node.Output(1));
}

// Two classes often share one column s, which scores the second. This is [-s, s].
std::string Mirrored(NodeTranslator& node, const std::string& score) {
  return node.Compute("Mul", {score, Floats(node, {-1, 1}, "signs")});
}

// X * transpose(coefficients) + intercepts, with this many columns.
std::string LinearScores(NodeTranslator& node, int64_t columns, std::vector<float> intercepts) {
  const std::vector<float> weights = node.attributes().Floats("coefficients");
  C2L_CHECK(columns > 0 && !weights.empty() && std::ssize(weights) % columns == 0, "the ", weights.size(),
            " coefficients do not divide among ", columns, " scores");
  if (intercepts.size() <= 1) intercepts.assign(columns, intercepts.empty() ? 0 : float{intercepts[0]});
  C2L_CHECK(std::ssize(intercepts) == columns, "there are ", intercepts.size(), " intercepts for ", columns, " scores");
  const std::string x = node.CastTo(AtLeast2D(node, node.Input(0)), DType::kFloat32);
  const Tensor matrix = Tensor::FromValues({columns, std::ssize(weights) / columns}, weights);
  return node.Compute("FC", {x, node.Constant(matrix, "coefficients"), Floats(node, intercepts, "intercepts")});
}

// Without support vectors a machine is linear, whatever kernel it names.
std::string LinearMachineScores(NodeTranslator& node, int64_t columns) {
  C2L_CHECK(node.attributes().Floats("support_vectors").empty(), "there are support_vectors but they are not counted");
  node.Ignore({"kernel_type", "kernel_params"});
  return LinearScores(node, columns, node.attributes().Floats("rho"));
}

std::string TreeScores(NodeTranslator& node, Args trees) {
  return node.CastTo(node.Compute("TreeEnsemble", {node.Input(0)}, std::move(trees)), DType::kFloat32);
}

// The second class's score, from trees that all vote for one class, whichever that is.
std::string BinaryTreeScores(NodeTranslator& node, TreesById trees) {
  const int64_t voted = trees.targets[0];
  std::ranges::fill(trees.targets, 0);
  if (trees.base_values.size() == 2) trees.base_values = {trees.base_values[voted]};
  const std::string scores = Mirrored(node, TreeScores(node, trees.ToArgs(1)));
  // A forest's leaves hold shares of a probability p, which stands for [1 - p, p]. Boosted trees hold margins.
  const Transform transform = NamedTransform(node);
  const bool is_probability =
      transform == Transform::kProbit || (transform == Transform::kNone && std::ranges::min(trees.weights) >= 0);
  return is_probability ? node.Compute("Add", {scores, Floats(node, {1, 0}, "complement")}) : scores;
}

}  // namespace

void TranslateArrayFeatureExtractor(NodeTranslator& node) {
  const std::string indices = node.Compute("Reshape", {node.Input(1), node.Ints({-1}, "flat")});
  node.Emit("Gather", {AtLeast2D(node, node.Input(0)), indices}, node.Outputs(), {{"axis", -1}});
}

void TranslateBinarizer(NodeTranslator& node) {
  const std::string x = node.Input(0);
  const Tensor threshold = Tensor::FromValues<double>({}, {node.attributes().Float("threshold", 0)});
  const std::string above =
      node.Compute("GT", {node.CastTo(x, DType::kFloat64), node.Constant(threshold, "threshold")});
  node.Emit("CastLike", {above, x}, node.Outputs());
}

// In opset 1 it mapped strings to their positions in a list, or back.
void TranslateLabelEncoder(NodeTranslator& node) {
  if (node.opset() >= 2) return Forward(node, "LabelEncoder");
  std::vector<std::string> classes = node.attributes().Strings("classes_strings");
  std::vector<int64_t> positions(classes.size());
  std::iota(positions.begin(), positions.end(), 0);
  Args args = node.TakeAttributes();
  args.Set("cats_strings", std::move(classes));
  args.Set("cats_int64s", std::move(positions));
  node.Emit("CategoryMapper", node.Inputs(), node.Outputs(), std::move(args));
}

void TranslateLinearClassifier(NodeTranslator& node) {
  node.Ignore({"multi_class"});  // How the model was trained. What follows from that is in post_transform.
  const Tensor labels = Labels(node, "classlabels_ints");
  const std::vector<float> intercepts = node.attributes().Floats("intercepts");
  // Without intercepts, only X's width tells whether two classes share a row of coefficients.
  const bool one_row = intercepts.empty() ? node.Known(node.Input(0)).SizeAlong(1, 2) ==
                                                std::ssize(node.attributes().Floats("coefficients"))
                                          : intercepts.size() == 1;
  const bool shared = labels.size() == 2 && one_row;
  const std::string scores = LinearScores(node, shared ? 1 : labels.size(), intercepts);
  EmitClasses(node, labels, shared ? Mirrored(node, scores) : scores);
}

void TranslateLinearRegressor(NodeTranslator& node) {
  const std::string scores =
      LinearScores(node, node.attributes().Int("targets", 1), node.attributes().Floats("intercepts"));
  EmitScores(node, NamedTransform(node), scores, node.Output(0));
}

void TranslateSVMClassifier(NodeTranslator& node) {
  const Tensor labels = Labels(node, "classlabels_ints");
  const std::vector<int64_t> counts = node.attributes().Ints("vectors_per_class");
  if (std::ranges::count(counts, 0) == std::ssize(counts)) {
    return EmitClasses(node, labels, LinearMachineScores(node, labels.size()));
  }
  C2L_CHECK(std::ssize(counts) == labels.size(), "vectors_per_class has ", counts.size(), " elements for ",
            labels.size(), " classes");
  node.Ignore({"post_transform"});
  Args machine = node.TakeAttributes();
  machine.Set("vectors_per_class", counts);
  const bool shared = labels.size() == 2 && machine.Floats("prob_a").empty();
  const std::string winner = node.NewName("winner");
  const std::string scores = node.NewName("scores");
  node.Emit("SVMClassifier", node.Inputs(), {winner, scores}, std::move(machine));
  EmitClasses(node, labels, shared ? Mirrored(node, scores) : scores, winner);
}

void TranslateSVMRegressor(NodeTranslator& node) {
  const Transform transform = NamedTransform(node);
  const bool one_class = node.attributes().Bool("one_class", false);
  std::string scores;
  if (const int64_t count = node.attributes().Int("n_supports", 0); count == 0) {
    scores = LinearMachineScores(node, 1);
  } else {
    Args machine = node.TakeAttributes();
    machine.Set("n_supports", count);
    scores = node.Compute("SVMRegressor", node.Inputs(), std::move(machine));
  }
  if (one_class) {
    const std::string inside = node.Compute("GT", {scores, Floats(node, {0}, "zero")});
    scores = node.Compute("Where", {inside, Floats(node, {1}, "inlier"), Floats(node, {-1}, "outlier")});
  }
  EmitScores(node, transform, scores, node.Output(0));
}

void TranslateTreeEnsemble(NodeTranslator& node) {
  const int64_t transform = node.attributes().Int("post_transform", 0);
  C2L_CHECK(transform >= 0 && transform <= static_cast<int64_t>(Transform::kProbit), "post_transform is ", transform,
            " but must be from 0 to 4");
  node.Ignore({"nodes_hitrates"});
  const std::string scores = node.Compute("TreeEnsemble", node.Inputs(), node.TakeAttributes());
  EmitScores(node, static_cast<Transform>(transform), scores, node.Output(0));
}

void TranslateTreeEnsembleClassifier(NodeTranslator& node) {
  const Tensor labels = Labels(node, "classlabels_int64s");
  TreesById trees = ReadTreesById(node.attributes(), "class");
  const auto all_vote_for = [&](int64_t target) {
    return !trees.targets.empty() && std::ranges::count(trees.targets, target) == std::ssize(trees.targets);
  };
  const bool shared = labels.size() == 2 && (all_vote_for(0) || all_vote_for(1));
  EmitClasses(node, labels, shared ? BinaryTreeScores(node, trees) : TreeScores(node, trees.ToArgs(labels.size())));
}

void TranslateTreeEnsembleRegressor(NodeTranslator& node) {
  const Args& attributes = node.attributes();
  Args trees = ReadTreesById(attributes, "target").ToArgs(attributes.Int("n_targets"));
  if (attributes.Has("aggregate_function")) {
    trees.Set("aggregate_function", int64_t{attributes.Choice("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"})});
  }
  EmitScores(node, NamedTransform(node), TreeScores(node, std::move(trees)), node.Output(0));
}

}  // namespace caffe2_lite
