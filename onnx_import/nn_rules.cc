// Layers whose meaning or form changed between opsets.
#include <algorithm>
#include <array>
#include <utility>

#include "caffe2_lite/translation/idioms.h"
#include "onnx_import/rules.h"

namespace caffe2_lite {
namespace {

// Old converters leave out is_test in models made for inference, so only an explicit 0 means training.
bool SaysNotTest(const NodeTranslator& node) { return node.opset() < 7 && !node.attributes().Bool("is_test", true); }

bool IsTrainingBatchNormalization(const NodeTranslator& node) {
  if (node.opset() >= 14) return node.attributes().Bool("training_mode", false);
  const auto is_statistic = [&](const std::string& name) { return !name.empty() && name != node.Output(0); };
  return SaysNotTest(node) || std::ranges::any_of(node.Outputs(), is_statistic);
}

// Writes BatchNormalization's outputs after Y. Returns the mean and the variance of the batch `x`.
std::array<std::string, 2> EmitStatistics(NodeTranslator& node, const std::string& x) {
  const float momentum = node.attributes().Float("momentum", 0.9F);
  std::array moments = {node.NewName("mean"), node.NewName("variance")};
  node.Emit("ChannelMoments", {x}, {moments[0], moments[1]});
  for (size_t i = 0; i < moments.size(); ++i) {
    const std::string running = node.Input(3 + i);
    const std::string batch =
        node.Compute("Reshape", {node.Compute("CastLike", {moments[i], running}), node.Compute("Shape", {running})});
    node.Emit("Add",
              {node.Compute("Scale", {running}, {{"scale", momentum}}),
               node.Compute("Scale", {batch}, {{"scale", 1 - momentum}})},
              {node.Output(1 + i)});
    if (node.opset() < 14) node.Emit("Copy", {batch}, {node.Output(3 + i)});
  }
  return moments;
}

void EmitTrainingDropout(NodeTranslator& node) {
  const std::string ratio =
      node.Constant(Tensor::FromValues<float>({}, {node.attributes().Float("ratio", 0.5F)}), "ratio");
  const std::string training = node.Constant(Tensor::FromValues<bool>({}, {true}), "training");
  const std::string mask = node.NewName("mask");
  node.Emit("Dropout", {node.Input(0), ratio, training}, {node.Output(0), mask});
  node.Emit("CastLike", {mask, node.Input(0)}, {node.Output(1)});
}

// Upsample, and Resize in opset 10, had one fixed way to map coordinates.
Args OldResizeArgs(const NodeTranslator& node, std::string nearest_mode) {
  const bool nearest = node.attributes().Choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  Args args = {{"mode", nearest ? "nearest" : "linear"}, {"coordinate_transformation_mode", "asymmetric"}};
  if (nearest) args.Set("nearest_mode", std::move(nearest_mode));
  return args;
}

void TranslateResize10(NodeTranslator& node) {
  std::string x = node.Input(0);
  std::string scales = node.Input(1);
  // Its nearest mode rounds up along the axes that shrink, and down along those that grow.
  if (node.attributes().String("mode", "nearest") == "nearest") {
    const std::string one = node.Constant(Tensor::FromValues<float>({}, {1}), "one");
    x = node.Compute("Resize", {x, "", node.Compute("Min", {scales, one})}, OldResizeArgs(node, "ceil"));
    scales = node.Compute("Max", {scales, one});
  }
  node.Emit("Resize", {x, "", scales}, node.Outputs(), OldResizeArgs(node, "floor"));
}

std::vector<float> UpsampleScales(const NodeTranslator& node) {
  const Args& attributes = node.attributes();
  // Exporters used the list before the standard had it.
  if (attributes.Has("scales")) return attributes.Floats("scales");
  C2L_CHECK(node.opset() < 7, "the attribute \"scales\" is required");
  return {1, 1, attributes.Float("height_scale"), attributes.Float("width_scale")};
}

}  // namespace

void TranslateBatchNormalization(NodeTranslator& node) {
  node.Ignore({"momentum"});
  const Args args = {{"epsilon", node.attributes().Float("epsilon", 1e-5F)}};
  std::vector<std::string> inputs = {node.Input(0), node.Input(1), node.Input(2), node.Input(3), node.Input(4)};

  // spatial=0 means parameters for each position as well as each channel. MXNet writes it for ordinary ones.
  const bool spatial = node.opset() >= 9 || node.attributes().Bool("spatial", true);
  const bool per_channel = spatial || node.Known(inputs[1]).SizeAlong(0, /*of_rank=*/1);
  if (IsTrainingBatchNormalization(node)) {
    std::ranges::copy(EmitStatistics(node, per_channel ? inputs[0] : node.Compute("Flatten", {inputs[0]})),
                      inputs.begin() + 3);
  }
  if (per_channel) return node.Emit("SpatialBN", std::move(inputs), {node.Output(0)}, args);
  const std::string flat = node.Ints({-1}, "flat");
  for (size_t i = 1; i < inputs.size(); ++i) inputs[i] = node.Compute("Reshape", {inputs[i], flat});
  EmitFlattened(node, "SpatialBN", std::move(inputs), args, 1);
}

// The native operator has its bias where Conv has.
void TranslateDeformConv(NodeTranslator& node) {
  node.Emit("DeformConv", {node.Input(0), node.Input(1), node.OptionalInput(3), node.Input(2), node.OptionalInput(4)},
            node.Outputs(), node.TakeAttributes());
}

void TranslateDropout(NodeTranslator& node) {
  if (node.opset() >= 12 && !node.OptionalInput(2).empty()) return Forward(node, "Dropout");
  if (SaysNotTest(node)) return EmitTrainingDropout(node);
  const std::string x = node.Input(0);
  node.Ignore({node.opset() < 12 ? "ratio" : "seed"});
  if (node.opset() >= 12) node.OptionalInput(1);  // The ratio.
  node.Emit("Copy", {x}, {node.Output(0)});
  if (node.Output(1).empty()) return;
  const std::string kept =
      node.opset() < 10 ? node.ScalarLike(1, x, "kept") : node.Constant(Tensor::FromValues<bool>({}, {true}), "kept");
  node.Emit("Expand", {kept, node.Compute("Shape", {x})}, {node.Output(1)});
}

// Before opset 20 the modes were named for two dimensions.
void TranslateGridSample(NodeTranslator& node) {
  Args args = node.TakeAttributes();
  const std::string mode = args.String("mode", "");
  if (mode == "bilinear" || mode == "bicubic") args.Set("mode", mode.substr(2));
  node.Emit("GridSample", node.Inputs(), node.Outputs(), std::move(args));
}

// The variance is taken about the mean, so that a large mean does not cancel it. Before opset 9 the operator was
// experimental, and had two switches.
void TranslateMeanVarianceNormalization(NodeTranslator& node) {
  const Args& attributes = node.attributes();
  const std::string x = node.Input(0);
  const Shape usual =
      node.opset() < 9 && attributes.Bool("across_channels", false) ? Shape{0, 1, 2, 3} : Shape{0, 2, 3};
  const std::string axes = node.Ints(attributes.Has("axes") ? attributes.Ints("axes") : usual, "axes");
  const std::string mean = node.Compute("ReduceMean", {x, axes});
  if (node.opset() < 9 && !attributes.Bool("normalize_variance", true)) return node.Finish("Sub", {x, mean});
  const std::string centred = node.Compute("Sub", {x, mean});
  const std::string variance = node.Compute("ReduceMean", {node.Compute("Mul", {centred, centred}), axes});
  const std::string deviation =
      node.Compute("Affine", {node.Compute("Sqrt", {variance})}, {{"beta", attributes.Float("epsilon", 1e-9F)}});
  node.Emit("Div", {centred, deviation}, node.Outputs());
}

void TranslateResize(NodeTranslator& node) {
  if (node.opset() < 11) return TranslateResize10(node);
  Args args = node.TakeAttributes();
  // Opset 13 dropped this mode. As TensorFlow's converter uses it, floor(x + 0.5) is x rounded with ties up.
  if (args.String("coordinate_transformation_mode", "") == "tf_half_pixel_for_nn" &&
      args.String("mode", "nearest") == "nearest" && args.String("nearest_mode", "") == "floor") {
    args.Set("coordinate_transformation_mode", "half_pixel");
    args.Set("nearest_mode", "round_prefer_ceil");
  }
  node.Emit("Resize", node.Inputs(), node.Outputs(), std::move(args));
}

// The result has the type of the scale, and that of the native operator the type of X.
void TranslateRmsNormalization(NodeTranslator& node) {
  const DType dtype = node.Known(node.Input(0)).dtype;
  if (dtype != DType::kUndefined && dtype == node.Known(node.Input(1)).dtype) return Forward(node, node.type());
  node.Finish("CastLike", {node.Compute(node.type(), node.Inputs(), node.TakeAttributes()), node.Input(1)});
}

// Before opset 17 it is ONNX Runtime's operator, whose Y has the type of the scale.
void TranslateLayerNormalization(NodeTranslator& node) {
  const DType dtype = node.Known(node.Input(0)).dtype;
  if (node.opset() >= 17 || (dtype != DType::kUndefined && dtype == node.Known(node.Input(1)).dtype))
    return Forward(node, node.type());
  std::vector<std::string> inputs = node.Inputs();
  for (std::string& input : inputs) input = input.empty() ? "" : node.Compute("WidenHalves", {input});
  const std::string y = node.NewName("y");
  node.Emit(node.type(), std::move(inputs), {y, node.Output(1), node.Output(2)}, node.TakeAttributes());
  node.Finish("CastLike", {y, node.Input(1)});
}

void TranslateRoiAlign(NodeTranslator& node) {
  Args args = node.TakeAttributes();
  constexpr const char* kMode = "coordinate_transformation_mode";
  if (node.opset() < 16 && !args.Has(kMode)) args.Set(kMode, "output_half_pixel");
  node.Emit("RoiAlign", node.Inputs(), node.Outputs(), std::move(args));
}

// Before opset 6 the defaults had fewer digits.
void TranslateSelu(NodeTranslator& node) {
  if (node.opset() >= 6) return Forward(node, "Selu");
  node.Emit(
      "Selu", node.Inputs(), node.Outputs(),
      {{"alpha", node.attributes().Float("alpha", 1.6732F)}, {"gamma", node.attributes().Float("gamma", 1.0507F)}});
}

// Before opset 13, all the axes from `axis` on were normalised together.
void TranslateSoftmax(NodeTranslator& node) {
  if (node.opset() >= 13) return Forward(node, node.type());
  const int64_t axis = node.attributes().Int("axis", 1);
  const Args last_axis = {{"axis", int64_t{-1}}};
  if (axis == -1) return node.Emit(node.type(), {node.Input(0)}, node.Outputs(), last_axis);
  EmitFlattened(node, node.type(), {node.Input(0)}, last_axis, axis);
}

void TranslateSoftmaxCrossEntropyLoss(NodeTranslator& node) {
  const std::string log_prob = node.Output(1).empty() ? node.NewName("log_prob") : node.Output(1);
  node.Emit("LogSoftmax", {node.Input(0)}, {log_prob}, {{"axis", int64_t{1}}});
  node.Emit("NegativeLogLikelihoodLoss", {log_prob, node.Input(1), node.OptionalInput(2)}, {node.Output(0)},
            node.TakeAttributes());
}

void TranslateUpsample(NodeTranslator& node) {
  const auto from_attributes = [&] {
    const std::vector<float> values = UpsampleScales(node);
    return node.Constant(Tensor::FromValues({std::ssize(values)}, values), "scales");
  };
  const std::string scales = node.opset() < 9 ? from_attributes() : node.Input(1);
  node.Emit("Resize", {node.Input(0), "", scales}, node.Outputs(), OldResizeArgs(node, "floor"));
}

}  // namespace caffe2_lite
