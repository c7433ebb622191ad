#include "operators/caffe2/usual_cells.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "caffe2_lite/net/list_argument.h"
#include "operators/caffe2/cell_pattern.h"
#include "operators/caffe2/rules.h"

namespace caffe2_lite::caffe2 {
namespace {

using Kind = CellPattern::Kind;
using Names = std::vector<std::string>;

// For each gate in ONNX's order, its place in Caffe2's.
Shape GateOrder(Kind kind) {
  return kind == Kind::kRnn ? Shape{0} : kind == Kind::kLstm ? Shape{0, 2, 1, 3} : Shape{1, 0, 2};
}

// Nothing unless the weights are known, and fit each other.
std::optional<int64_t> HiddenSize(const CellPattern& cell, const FactAnalysis& facts) {
  const Shape* const first = facts.ShapeOf(cell.weights[0]);
  if (first == nullptr || first->size() != 2 || first->back() == 0) return {};
  const Shape needed = {first->back() * (cell.kind == Kind::kLstm ? 4 : 1), first->back()};
  const auto fits = [&](const std::string& name) {
    return facts.ShapeOf(name) != nullptr && *facts.ShapeOf(name) == needed;
  };
  return std::ranges::all_of(cell.weights, fits) ? std::optional(first->back()) : std::nullopt;
}

class Layer {
 public:
  Layer(Lowering& op, const CellPattern& cell, int64_t hidden) : op_(op), cell_(cell), hidden_(hidden) {
    Shape rows;
    for (const int64_t gate : GateOrder(cell.kind)) {
      for (int64_t i = 0; i < hidden; ++i) rows.push_back(gate * hidden + i);
    }
    if (cell.kind != Kind::kRnn) rows_ = op.Ints(rows, "gate_order");
  }

  std::vector<History> Emit(const std::string& x, const Names& initial) {
    const std::string first_axis = op_.Ints({0}, "axis");
    const std::string steps = op_.Compute("Gather", {op_.Compute("Shape", {x}), op_.Int(0)});
    // Caffe2 takes any length.
    const std::string lengths =
        cell_.lengths.empty() ? "" : op_.Compute("Clip", {op_.CastTo(cell_.lengths, DType::kInt64), op_.Int(0), steps});
    Names inputs = {rows_.empty() ? x : op_.Compute("Gather", {x, rows_}, {{"axis", 2}}), lengths};
    Names outputs = {op_.NewName("Y")};
    for (const std::string& state : initial) {
      inputs.push_back(op_.Compute("Squeeze", {state, first_axis}));
      outputs.push_back(op_.NewName("final"));
    }
    op_.Emit("RecurrentNetwork", inputs, outputs, {{"step_net", StepNet()}, {"hidden_size", hidden_}});

    std::vector<History> histories(initial.size());
    for (size_t i = 0; i < initial.size(); ++i) {
      histories[i].last = op_.Compute("ExpandDims", {outputs[1 + i], first_axis});
      if (cell_.drops_states && !lengths.empty()) {
        const std::string is_whole = op_.Compute("GE", {Column(lengths), steps});
        histories[i].last = op_.Compute("Where", {is_whole, histories[i].last, op_.ScalarLike(0, x)});
      }
      // This spells out what the native operator gives after no steps, since ONNX does not promise it.
      const std::string taken = lengths.empty() || cell_.drops_states ? steps : Column(lengths);
      histories[i].last = op_.Compute("Where", {op_.Compute("GE", {taken, op_.Int(1)}), histories[i].last, initial[i]});
    }
    // Beyond a length the native operator gives zeros, where Caffe2 repeats the state unless it drops it.
    const bool repeats = !lengths.empty() && !cell_.drops_states;
    histories[0].all =
        repeats ? op_.Compute("Where", {WithinLengths(op_, x, lengths), outputs[0], histories[0].last}) : outputs[0];
    return histories;
  }

 private:
  std::string Column(const std::string& list) { return op_.Compute("ExpandDims", {list, op_.Ints({1}, "axis")}); }

  std::string Joined(const Names& parts, size_t count) {
    return op_.Compute("Concat", {parts.begin(), parts.begin() + static_cast<ptrdiff_t>(count)}, {{"axis", 0}});
  }

  std::string LstmBias() {
    std::string bias = op_.Compute("Gather", {cell_.biases[0], rows_});
    if (cell_.forget_bias == 0) return bias;
    std::vector<float> added(4 * hidden_);
    std::fill_n(added.begin() + 2 * hidden_, hidden_, cell_.forget_bias);
    return op_.Compute("Add", {bias, op_.Constant(ListTensor(added), "forget_bias")});
  }

  // In the form that ONNX's layers have.
  std::shared_ptr<const Net> StepNet() {
    const std::string x = op_.NewName("x_t");
    const std::string h = op_.NewName("h");
    Net net = {.name = op_.NewName("step"), .inputs = {x, h}, .outputs = {op_.NewName("next_h")}};
    const auto compute = [&](const std::string& type, Names inputs) {
      return net.ops.emplace_back(Op{type, std::move(inputs), {op_.NewName(type)}}).outputs[0];
    };
    const auto finish = [&](const std::string& type, Names inputs) {
      net.ops.push_back({type, std::move(inputs), net.outputs});
    };
    const Names& weights = cell_.weights;
    const Names& biases = cell_.biases;
    if (cell_.kind == Kind::kRnn) {
      finish(cell_.activation, {compute("Add", {compute("FC", {h, weights[0], biases[0]}), x})});
    } else if (cell_.kind == Kind::kLstm) {
      net.inputs.push_back(op_.NewName("c"));
      net.outputs.push_back(op_.NewName("next_c"));
      finish("LSTMUnit",
             {x, compute("FC", {h, op_.Compute("Gather", {weights[0], rows_}), LstmBias()}), net.inputs[2]});
    } else if (cell_.kind == Kind::kGruLinearBeforeReset) {
      finish("GRUUnit", {x, compute("FC", {h, Joined(weights, 3), Joined(biases, 3)}), h});
    } else {
      const std::string gates = compute("FC", {h, Joined(weights, 2), Joined(biases, 2)});
      finish("GRUUnit", {x, gates, h, compute("FC", {compute("GRUReset", {x, gates, h}), weights[2], biases[2]})});
    }
    return std::make_shared<const Net>(std::move(net));
  }

  Lowering& op_;
  const CellPattern& cell_;
  int64_t hidden_;
  std::string rows_;  // For each row of the gates in ONNX's order, its place in Caffe2's.
};

}  // namespace

std::vector<History> LowerUsualCell(Lowering& op, const Links& links, const std::vector<std::string>& initial) {
  const std::optional<CellPattern> cell = CellPattern::Match(links);
  const std::optional<int64_t> hidden = cell ? HiddenSize(*cell, op.facts()) : std::nullopt;
  if (!hidden || links.sequences[0].whole != op.Input(0)) return std::vector<History>(links.states.size());
  return Layer(op, *cell, *hidden).Emit(op.Input(0), initial);
}

}  // namespace caffe2_lite::caffe2
