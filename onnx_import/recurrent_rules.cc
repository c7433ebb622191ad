// RNN, LSTM and GRU. Each direction becomes one FC over all time steps and a RecurrentNetwork, whose step net is an FC
// and a cell. The operators that cut the weights apart end up in the init net unless the weights are fed.
//
// ONNX Runtime's DynamicQuantizeLSTM has 8-bit layers in the place of both FCs, and W and R transposed. X gets one
// scale for the whole sequence and batch, and the hidden state a new one at each step. So a result depends on later
// steps and on the other samples.
#include <algorithm>
#include <cctype>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "onnx_import/integer_layer_writer.h"
#include "onnx_import/rules.h"

namespace caffe2_lite {
namespace {

using Names = std::vector<std::string>;

// ONNX's input positions, and then DynamicQuantizeLSTM's. Each scale is followed by its zero point.
enum Input : uint8_t { kX, kW, kR, kB, kLengths, kFirstState, kPeepholes = 7, kWScale, kRScale = 10 };

struct ActivationType {
  std::string_view name;
  int parameters;  // Alpha, then beta.
};

constexpr ActivationType kActivationTypes[] = {
    {"Affine", 2},  {"Elu", 1},      {"HardSigmoid", 2}, {"LeakyRelu", 1}, {"Relu", 0},           {"ScaledTanh", 2},
    {"Sigmoid", 0}, {"Softplus", 0}, {"Softsign", 0},    {"Tanh", 0},      {"ThresholdedRelu", 1}};

struct ActivationOp {
  std::string type;
  Args args;
};

// Each activation that has an alpha takes the next of activation_alpha, or its default once they run out. Likewise
// beta.
std::vector<ActivationOp> ReadActivations(const Args& attributes) {
  const std::vector<float> values[] = {attributes.Floats("activation_alpha"), attributes.Floats("activation_beta")};
  size_t used[] = {0, 0};
  std::vector<ActivationOp> activations;
  for (const std::string& name : attributes.Strings("activations")) {
    const auto lower = [](unsigned char c) { return std::tolower(c); };
    const ActivationType* type = std::ranges::find_if(
        kActivationTypes, [&](const ActivationType& t) { return std::ranges::equal(t.name, name, {}, lower, lower); });
    C2L_CHECK(type != std::end(kActivationTypes), ErrorCode::kUnsupported, "the activation ", Quoted(name),
              " is not supported");
    Args args;
    for (int i = 0; i < type->parameters; ++i) {
      if (used[i] < values[i].size()) args.Set(i == 0 ? "alpha" : "beta", values[i][used[i]++]);
    }
    activations.push_back({std::string(type->name), std::move(args)});
  }
  return activations;
}

class Expansion {
 public:
  Expansion(NodeTranslator& node, bool is_quantized)
      : node_(node),
        attributes_(node.attributes()),
        is_quantized_(is_quantized),
        is_lstm_(is_quantized || node.type() == "LSTM"),
        is_gru_(node.type() == "GRU"),
        gates_(is_lstm_  ? 4
               : is_gru_ ? 3
                         : 1),
        states_(is_lstm_ ? 2 : 1),
        direction_(attributes_.Choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == 2 ? 2 : 1),
        batch_first_(node.opset() >= 14 && attributes_.Bool("layout", false)),
        hidden_(
            attributes_.Int("hidden_size", node.Known(node.Input(kR)).SizeAlong(is_quantized ? 1 : 2, /*of_rank=*/3))),
        activations_(ReadActivations(attributes_)) {
    C2L_CHECK(hidden_ > 0, "hidden_size is ", hidden_, " but must be positive");
    if (!is_quantized && node.opset() < 7) node.Ignore({"output_sequence"});
    // RNN's default is a list of two, which exporters write out for one direction too.
    if (gates_ == 1 && activations_.size() == 2) activations_.resize(directions_);
    C2L_CHECK(activations_.empty() || std::cmp_equal(activations_.size(), directions_ * ActivationsPerCell()),
              "there are ", activations_.size(), " activations but there must be ", directions_ * ActivationsPerCell());
    const int64_t rows = CheckedMul(hidden_, 2 * gates_) / 2;
    CheckKnownShape(kW, "W", is_quantized ? Shape{directions_, -1, rows} : Shape{directions_, rows, -1});
    CheckKnownShape(kR, "R", is_quantized ? Shape{directions_, hidden_, rows} : Shape{directions_, rows, hidden_});
    CheckKnownShape(kB, "B", {directions_, 2 * rows});
  }

  void Emit() {
    const std::string x = TimeFirst(node_.Input(kX));
    IntegerLayerWriter integer_layer(node_);
    const QuantizedBlob x_bytes = is_quantized_ ? integer_layer.QuantizeDynamically(x) : QuantizedBlob();
    const std::vector<QuantizedBlob> w = WeightsByDirection(kW, kWScale, "W");
    const std::vector<QuantizedBlob> r = WeightsByDirection(kR, kRScale, "R");
    const Names b = ByDirection(node_.OptionalInput(kB), "B");
    const Names p = ByDirection(is_lstm_ ? node_.OptionalInput(kPeepholes) : "", "P");
    std::vector<Names> initial(states_);
    for (int i = 0; i < states_; ++i) {
      initial[i] = ByDirection(TimeFirst(node_.OptionalInput(kFirstState + i)), i == 0 ? "initial_h" : "initial_c");
    }

    std::vector<Names> results(1 + states_);
    for (int d = 0; d < directions_; ++d) {
      const Names biases = Split(b[d], {gates_ * hidden_, gates_ * hidden_}, {Name(d, "Wb"), Name(d, "Rb")});
      Names inputs = {Name(d, "gates"), node_.OptionalInput(kLengths)};
      if (is_quantized_) {
        integer_layer.Multiply(x_bytes, w[d], biases[0], inputs[0]);
      } else {
        node_.Emit("FC", {x, w[d].values, biases[0]}, {inputs[0]}, {{"axis", int64_t{2}}});
      }
      for (const Names& state : initial) inputs.push_back(state[d]);
      Names outputs;
      for (int i = 0; i <= states_; ++i) {
        outputs.push_back(node_.Output(i).empty() ? "" : Name(d, i == 0 ? "Y" : i == 1 ? "Y_h" : "Y_c"));
        results[i].push_back(outputs.back());
      }
      Args args = {{"step_net", StepNet(d, r[d], biases[1], p[d])}, {"hidden_size", hidden_}};
      if (IsReverse(d)) args.Set("reverse", int64_t{1});
      node_.Emit("RecurrentNetwork", std::move(inputs), std::move(outputs), std::move(args));
    }
    for (int i = 0; i <= states_; ++i) Stack(results[i], /*axis=*/(i == 0 ? 1 : 0), node_.Output(i));
  }

 private:
  int ActivationsPerCell() const { return is_lstm_ ? 3 : is_gru_ ? 2 : 1; }
  bool IsReverse(int d) const { return direction_ == 1 || d == 1; }
  std::string Name(int d, std::string_view hint) {
    return node_.NewName(StrCat(IsReverse(d) ? "reverse/" : "forward/", hint));
  }

  // The operators would find these faults too, but could not tell of them in the model's own terms. -1 is any size.
  void CheckKnownShape(Input input, std::string_view role, const Shape& needed) {
    const std::string name = node_.OptionalInput(input);
    for (int axis = 0; axis < std::ssize(needed); ++axis) {
      const std::optional<int64_t> size = node_.Known(name).SizeAlong(axis, static_cast<int>(needed.size()));
      C2L_CHECK(needed[axis] < 0 || size.value_or(needed[axis]) == needed[axis], role, " = ", Quoted(name),
                " has size ", *size, " along axis ", axis, " but hidden_size and direction need ", needed[axis]);
    }
  }

  // In these three, an input that was left out gives results that are left out.

  std::string TimeFirst(const std::string& blob) {
    return batch_first_ && !blob.empty() ? node_.Compute("Transpose", {blob}, {{"perm", Shape{1, 0, 2}}}) : blob;
  }

  Names Split(const std::string& blob, const Shape& sizes, Names parts) {
    if (blob.empty()) return Names(parts.size());
    node_.Emit("Split", {blob, node_.Ints(sizes, "sizes")}, parts);
    return parts;
  }

  Names ByDirection(const std::string& blob, std::string_view hint) {
    if (blob.empty()) return Names(directions_);
    Names parts = directions_ == 1 ? Names{blob} : Split(blob, {1, 1}, {node_.NewName(hint), node_.NewName(hint)});
    for (int d = 0; d < directions_; ++d) {
      const std::string part = std::exchange(parts[d], Name(d, hint));
      node_.Emit("Squeeze", {part, Axis(0)}, {parts[d]});
    }
    return parts;
  }

  // Float weights have only their values.
  std::vector<QuantizedBlob> WeightsByDirection(Input input, Input scale, std::string_view role) {
    const Names values = ByDirection(node_.Input(input), role);
    const Names scales = ByDirection(is_quantized_ ? node_.Input(scale) : "", StrCat(role, "_scale"));
    const Names zero_points = ByDirection(is_quantized_ ? node_.Input(scale + 1) : "", StrCat(role, "_zero_point"));
    std::vector<QuantizedBlob> weights(directions_);
    for (int d = 0; d < directions_; ++d) weights[d] = {values[d], scales[d], zero_points[d]};
    return weights;
  }

  const std::string& Axis(int axis) {
    if (axes_[axis].empty()) axes_[axis] = node_.Ints({axis}, StrCat("axis", axis));
    return axes_[axis];
  }

  // Gives the directions their own axis. The batch is the axis after it, and moves to the front for layout=1.
  void Stack(Names parts, int axis, const std::string& output) {
    if (output.empty()) return;
    const std::string stacked = batch_first_ ? node_.NewName("time_first") : output;
    if (directions_ == 1) {
      node_.Emit("ExpandDims", {parts[0], Axis(axis)}, {stacked});
    } else {
      for (std::string& part : parts) part = node_.Compute("ExpandDims", {part, Axis(axis)});
      node_.Emit("Concat", std::move(parts), {stacked}, {{"axis", int64_t{axis}}});
    }
    if (batch_first_)
      node_.Emit("Transpose", {stacked}, {output}, {{"perm", axis == 0 ? Shape{1, 0, 2} : Shape{2, 0, 1, 3}}});
  }

  // The arguments of a cell operator that has the first `count` of the activations f, g and h.
  Args CellArgs(int d, int count) const {
    Args args;
    if (attributes_.Has("clip")) args.Set("clip", attributes_.Float("clip"));
    for (int i = 0; i < count && !activations_.empty(); ++i) {
      const ActivationOp& activation = activations_[d * ActivationsPerCell() + i];
      const std::string role(1, "fgh"[i]);
      args.Set(role, activation.type);
      for (const auto& [name, value] : activation.args) args.Set(StrCat(role, "_", name), value);
    }
    return args;
  }

  std::shared_ptr<const Net> StepNet(int d, const QuantizedBlob& recurrent, const std::string& bias,
                                     const std::string& peepholes) {
    Net net = {.name = Name(d, "step"), .inputs = {Name(d, "x_t"), Name(d, "h")}, .outputs = {Name(d, "next_h")}};
    const std::string& r = recurrent.values;
    const std::string x = net.inputs[0];
    const std::string h = net.inputs[1];
    const auto compute = [&](std::string type, Names inputs, std::string_view hint, Args args = {}) {
      std::erase(inputs, "");
      return net.ops.emplace_back(Op{std::move(type), std::move(inputs), {Name(d, hint)}, std::move(args)}).outputs[0];
    };
    const auto finish = [&](std::string type, Names inputs, Args args) {
      std::erase(inputs, "");
      net.ops.push_back({std::move(type), std::move(inputs), net.outputs, std::move(args)});
    };

    if (is_lstm_) {
      net.inputs.push_back(Name(d, "c"));
      net.outputs.push_back(Name(d, "next_c"));
      Args args = CellArgs(d, 3);
      if (attributes_.Bool("input_forget", false)) args.Set("input_forget", int64_t{1});
      const std::string gates = is_quantized_ ? Name(d, "r_t") : compute("FC", {h, r, bias}, "r_t");
      if (is_quantized_) {
        IntegerLayerWriter layer(node_, &net);
        layer.Multiply(layer.QuantizeDynamically(h), recurrent, bias, gates);
      }
      finish("LSTMUnit", {x, gates, net.inputs[2], peepholes}, std::move(args));
    } else if (is_gru_ && attributes_.Int("linear_before_reset", 0) != 0) {
      finish("GRUUnit", {x, compute("FC", {h, r, bias}, "r_t"), h}, CellArgs(d, 2));
    } else if (is_gru_) {
      const Names weights = Split(r, {2 * hidden_, hidden_}, {Name(d, "R_zr"), Name(d, "R_h")});
      const Names biases = Split(bias, {2 * hidden_, hidden_}, {Name(d, "Rb_zr"), Name(d, "Rb_h")});
      const std::string gates = compute("FC", {h, weights[0], biases[0]}, "r_t");
      const std::string reset = compute("GRUReset", {x, gates, h}, "reset_h", CellArgs(d, 1));
      finish("GRUUnit", {x, gates, h, compute("FC", {reset, weights[1], biases[1]}, "candidate")}, CellArgs(d, 2));
    } else {
      std::string sum = compute("Add", {compute("FC", {h, r, bias}, "r_t"), x}, "sum");
      if (attributes_.Has("clip")) {
        const float clip = attributes_.Float("clip");
        C2L_CHECK(clip >= 0, "clip is ", clip, " but must not be negative");
        sum = compute("Clip", {sum, node_.ScalarLike(-clip, r, "min"), node_.ScalarLike(clip, r, "max")}, "clipped");
      }
      const ActivationOp activation = activations_.empty() ? ActivationOp{"Tanh", {}} : activations_[d];
      finish(activation.type, {sum}, activation.args);
    }
    return std::make_shared<const Net>(std::move(net));
  }

  NodeTranslator& node_;
  const Args& attributes_;
  bool is_quantized_;
  bool is_lstm_;
  bool is_gru_;
  int64_t gates_;
  int states_;
  int direction_;
  int directions_;
  bool batch_first_;
  int64_t hidden_;
  std::vector<ActivationOp> activations_;  // Empty for the defaults.
  std::string axes_[2];
};

}  // namespace

void TranslateQuantizedLstm(NodeTranslator& node) { Expansion(node, /*is_quantized=*/true).Emit(); }

void TranslateRecurrent(NodeTranslator& node) { Expansion(node, /*is_quantized=*/false).Emit(); }

}  // namespace caffe2_lite
