// Caffe2's RecurrentNetwork, which may have any step net. That becomes the body of a Scan.
#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "operators/caffe2/rules.h"
#include "operators/caffe2/usual_cells.h"

namespace caffe2_lite::caffe2 {
namespace {

using Names = std::vector<std::string>;

// Caffe2 stored the elements of a new state whatever their shape, such as [N, D].
void RestoreRowShapes(const Links& links, Net& body, Context& context) {
  for (const Links::State& state : links.states) {
    if (context.facts.RankOf(state.next) == 3) continue;
    const std::string shape = context.names.New(state.next + "/shape");
    body.ops.push_back({"Shape", {state.previous}, {shape}});
    body.ops.push_back({"Reshape", {state.next, shape}, {state.next}, {{"allowzero", 1}}});
  }
}

// It takes the states, the rows and the timestep, and gives the states twice: to carry and to stack.
Net LowerBody(const Links& links, const Names& operands, Context& context) {
  Net body = {.name = links.step.name, .ops = links.step.ops};
  for (const Links::State& state : links.states) {
    body.inputs.push_back(state.previous);
    body.outputs.push_back(state.next);
  }
  for (const Links::Sequence& sequence : links.sequences) body.inputs.push_back(sequence.row);
  body.inputs.push_back(links.timestep);
  for (const Links::State& state : links.states) body.outputs.push_back(state.next);

  for (size_t i = 0; i < operands.size(); ++i) {
    ValueInfo info = {.name = body.inputs[i], .dtype = context.facts.TypeOf(operands[i])};
    if (const std::optional<int> rank = context.facts.RankOf(operands[i]))
      info.shape.emplace(*rank - (i < links.states.size() ? 0 : 1));
    context.facts.Declare(info);
  }
  const std::vector<Error> problems = LowerOps(body, context);
  C2L_CHECK(problems.empty(), Join(problems, "\n  "));
  RestoreRowShapes(links, body, context);
  return body;
}

// The step net's blobs are its own, so what is known of them says nothing of outer ones with the same names.
void ForgetLocals(const Net& body, FactAnalysis& facts) {
  for (const std::string& name : body.inputs) facts.Forget(name);
  for (const std::string& name : WrittenNames(body)) facts.Forget(name);
}

// What the Scan takes after the states.
Names ScannedInputs(Lowering& op, const Links& links) {
  const std::string axis = op.Ints({1}, "axis");
  Names scanned;
  for (const Links::Sequence& sequence : links.sequences)
    scanned.push_back(op.Compute("ExpandDims", {sequence.whole, axis}));
  const std::string count = op.Compute("Gather", {op.Compute("Shape", {op.Input(0)}), op.Int(0)});
  const std::string steps = op.CastTo(op.Compute("Range", {op.Int(0), count, op.Int(1)}), DType::kInt32);
  scanned.push_back(op.Compute("ExpandDims", {steps, axis}));
  return scanned;
}

// Supplies what `histories` lack. Where that is only an LSTM's cell state at each step, few calls need it, and so few
// run the Scan.
void EmitScan(Lowering& op, Names operands, Net body, std::vector<History>& histories) {
  const size_t count = histories.size();
  Names outputs(2 * count);
  for (std::string& name : outputs) name = op.NewName("scanned");
  const Args args = {{"num_scan_inputs", static_cast<int64_t>(operands.size() - count)},
                     {"body", std::make_shared<const Net>(std::move(body))}};
  operands.insert(operands.begin(), "");
  op.Emit("Scan", std::move(operands), outputs, args);
  ForgetLocals(*args.GetNet("body"), op.context().facts);
  for (size_t i = 0; i < count; ++i) {
    if (histories[i].last.empty()) histories[i].last = outputs[i];
    if (histories[i].all.empty()) histories[i].all = op.Compute("Squeeze", {outputs[count + i], op.Ints({1}, "axis")});
  }
}

void EmitAlias(Lowering& op, const Links::Alias& alias, const std::string& initial, const History& history) {
  if (alias.offset == 1 || alias.offset == -1)
    return op.Emit("Copy", {alias.offset == 1 ? history.all : history.last}, {alias.name});
  const std::string rows = op.Compute("Concat", {initial, history.all}, {{"axis", 0}});
  op.Emit("Slice", {rows, op.Ints({alias.offset}, "start"), op.Ints({std::numeric_limits<int64_t>::max()}, "end")},
          {alias.name});
}

}  // namespace

void LowerRecurrentNetwork(Lowering& op) {
  // For scheduling, and for the gradient.
  op.Ignore({"enable_rnn_executor", "rnn_executor.num_threads", "rnn_executor_debug", "backward_step_net",
             "backward_link_internal", "backward_link_external", "backward_link_offset", "outputs_with_grads", "param",
             "param_grads", "recompute_blobs_on_backward"});
  op.Inputs();  // The step net reads most of them by name.
  const Links links(op);
  const std::string one = op.Ints({1}, "one");
  const std::string batch = op.Compute("Shape", {op.Input(0)}, {{"start", 1}, {"end", 2}});
  const std::string row = op.Compute("Concat", {one, batch, one}, {{"axis", 0}});
  Names initial;
  for (const Links::State& state : links.states) {
    const std::string width = op.Compute("Shape", {state.initial}, {{"start", -1}});
    const std::string shape = op.Compute("Concat", {one, batch, width}, {{"axis", 0}});
    // Reshape gives it a rank that is known.
    initial.push_back(op.Compute("Reshape", {op.Compute("Expand", {state.initial, row}), shape}, {{"allowzero", 1}}));
  }

  Names operands = initial;
  std::ranges::move(ScannedInputs(op, links), std::back_inserter(operands));
  Net body = LowerBody(links, operands, op.context());
  ForgetLocals(body, op.context().facts);
  std::vector<History> histories = LowerUsualCell(op, links, initial);
  if (std::ranges::count(histories, "", &History::all) > 0)
    EmitScan(op, std::move(operands), std::move(body), histories);
  for (const Links::Alias& alias : links.aliases) EmitAlias(op, alias, initial[alias.state], histories[alias.state]);
  if (std::ranges::count(links.aliases, op.Outputs().back(), &Links::Alias::name) == 0)
    op.EmitEmpty(op.Outputs().back());
}

}  // namespace caffe2_lite::caffe2
