#include "onnx_export/layer_pattern.h"

#include <algorithm>

#include "operators/common/converter.h"
#include "operators/nn/matmul.h"
#include "operators/recurrent/args.h"

namespace caffe2_lite::onnx_export {
namespace {

using Names = std::vector<std::string>;

// The activations that ONNX's layers have, and which of alpha and beta each takes.
constexpr std::pair<std::string_view, int> kActivations[] = {
    {"Affine", 2},  {"Elu", 1},      {"HardSigmoid", 2}, {"LeakyRelu", 1}, {"Relu", 0},           {"ScaledTanh", 2},
    {"Sigmoid", 0}, {"Softplus", 0}, {"Softsign", 0},    {"Tanh", 0},      {"ThresholdedRelu", 1}};

std::string InputOf(const Op& op, size_t index) { return index < op.inputs.size() ? op.inputs[index] : ""; }

class Matcher {
 public:
  Matcher(const Net& step, const FactAnalysis& facts)
      : step_(step), facts_(facts), x_(step.inputs[0]), h_(step.inputs[1]) {}

  std::optional<LayerPattern> Match() {
    const Op* const last = WriterOf(step_.outputs[0]);
    if (last == nullptr || last->outputs != step_.outputs) return {};
    const bool matches = last->type == "LSTMUnit"  ? IsLstm(*last)
                         : last->type == "GRUUnit" ? IsGru(*last)
                                                   : IsRnn(*last);
    if (!matches) return {};
    const auto is_usual = [](const std::string& name) { return name == "Tanh"; };
    const bool has_sigmoid_first = layer_.gates == 1 || activations_[0] == "Sigmoid";
    if (!has_sigmoid_first ||
        !std::all_of(activations_.begin() + (layer_.gates == 1 ? 0 : 1), activations_.end(), is_usual)) {
      layer_.attributes.Set("activations", activations_);
      layer_.attributes.Set("activation_alpha", parameters_[0]);
      layer_.attributes.Set("activation_beta", parameters_[1]);
    }
    return layer_;
  }

 private:
  const Op* WriterOf(const std::string& name, std::string_view type = {}) const {
    const auto found =
        std::ranges::find_if(step_.ops, [&](const Op& op) { return std::ranges::count(op.outputs, name) > 0; });
    const bool fits =
        found != step_.ops.end() && found->domain == kNativeDomain && (type.empty() || found->type == type);
    return fits ? &*found : nullptr;
  }

  bool IsOuter(const std::string& name) const {
    return std::ranges::count(WrittenNames(step_), name) + std::ranges::count(step_.inputs, name) == 0;
  }

  // Takes note of its weights.
  bool IsProductOf(const std::string& name, const std::string& operand) {
    const Op* const fc = WriterOf(name, "FC");
    if (fc == nullptr || InputOf(*fc, 0) != operand || std::abs(FcArgs(fc->args, false).axis) != 1) return false;
    return IsOuter(layer_.weights.emplace_back(InputOf(*fc, 1))) &&
           IsOuter(layer_.biases.emplace_back(InputOf(*fc, 2)));
  }

  // ONNX hands out its lists of parameters in order, so none may follow one that is left to its default.
  bool AddActivation(const std::string& type, const Args& args) {
    const auto* const known = std::ranges::find(kActivations, type, &std::pair<std::string_view, int>::first);
    if (known == std::end(kActivations)) return false;
    activations_.push_back(type);
    for (int i = 0; i < known->second; ++i) {
      const char* const name = i == 0 ? "alpha" : "beta";
      if (args.Has(name) && has_default_[i]) return false;
      if (args.Has(name)) parameters_[i].push_back(args.Float(name));
      has_default_[i] = !args.Has(name);
    }
    return true;
  }

  bool IsCell(const Op& cell, int activations) {
    const CellArgs args(cell.args, activations);
    if (args.clip != CellArgs::kNoClip) layer_.attributes.Set("clip", args.clip);
    if (args.input_forget) layer_.attributes.Set("input_forget", 1);
    const auto add = [&](const NamedActivation& activation) { return AddActivation(activation.type, activation.args); };
    return InputOf(cell, 0) == x_ && IsProductOf(InputOf(cell, 1), h_) && InputOf(cell, 2) == step_.inputs.back() &&
           add(args.f) && add(args.g) && (activations < 3 || add(args.h));
  }

  bool IsLstm(const Op& cell) {
    layer_.type = "LSTM";
    layer_.gates = 4;
    layer_.peepholes = InputOf(cell, 3);
    return IsCell(cell, 3) && IsOuter(layer_.peepholes);
  }

  bool IsGru(const Op& cell) {
    layer_.type = "GRU";
    layer_.gates = 3;
    if (!IsCell(cell, 2)) return false;
    if (InputOf(cell, 3).empty()) {
      layer_.attributes.Set("linear_before_reset", 1);
      return true;
    }
    const Op* const product = WriterOf(cell.inputs[3], "FC");
    const Op* const reset = product != nullptr ? WriterOf(InputOf(*product, 0), "GRUReset") : nullptr;
    if (reset == nullptr || reset->inputs != Names(cell.inputs.begin(), cell.inputs.begin() + 3)) return false;
    const CellArgs of_reset(reset->args, 1);
    const CellArgs of_cell(cell.args, 2);
    return of_reset.f.function == of_cell.f.function && of_reset.clip == of_cell.clip &&
           IsProductOf(cell.inputs[3], reset->outputs[0]);
  }

  std::optional<float> Scalar(const std::string& name) const {
    const Tensor* const value = facts_.ValueOf(name);
    if (value == nullptr || value->size() != 1) return {};
    return *Converted(*value, DType::kFloat32).data<float>();
  }

  bool IsRnn(const Op& activation) {
    layer_.type = "RNN";
    if (step_.outputs.size() != 1 || !AddActivation(activation.type, activation.args)) return false;
    std::string sum = InputOf(activation, 0);
    if (const Op* clip = WriterOf(sum, "Clip")) {
      const std::optional<float> bound = Scalar(InputOf(*clip, 2));
      if (!bound || *bound < 0 || Scalar(InputOf(*clip, 1)) != -*bound) return false;
      layer_.attributes.Set("clip", *bound);
      sum = clip->inputs[0];
    }
    const Op* const add = WriterOf(sum, "Add");
    return add != nullptr && InputOf(*add, 1) == x_ && IsProductOf(add->inputs[0], h_);
  }

  const Net& step_;
  const FactAnalysis& facts_;
  std::string x_;
  std::string h_;
  LayerPattern layer_;
  Names activations_;
  std::vector<float> parameters_[2];  // The alphas and the betas.
  bool has_default_[2] = {};
};

}  // namespace

std::optional<LayerPattern> LayerPattern::Match(const Net& step, const FactAnalysis& facts) {
  return Matcher(step, facts).Match();
}

}  // namespace caffe2_lite::onnx_export
