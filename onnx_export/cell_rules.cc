// Cells that stand in no usual step net, spelt out. operators/recurrent/cells.cc defines them.
#include <utility>

#include "onnx_export/rules.h"
#include "operators/recurrent/args.h"

namespace caffe2_lite::onnx_export {
namespace {

using Names = std::vector<std::string>;

Names Parts(Exporter& op, const std::string& gates, int64_t count) {
  Names parts(count);
  for (std::string& part : parts) part = op.NewName("gate");
  op.Emit("Split", {gates}, parts, {{"axis", -1}, {"num_outputs", count}});
  return parts;
}

std::string Activated(Exporter& op, const NamedActivation& activation, const std::string& x) {
  return op.Delegate(activation.type, {x}, activation.args);
}

std::string Gate(Exporter& op, const CellArgs& cell, const NamedActivation& activation, std::string x) {
  if (cell.clip != CellArgs::kNoClip)
    x = op.Compute("Clip", {x, op.ScalarLike(-cell.clip, x), op.ScalarLike(cell.clip, x)});
  return Activated(op, activation, x);
}

std::string Complement(Exporter& op, const std::string& x) { return op.Compute("Sub", {op.ScalarLike(1, x), x}); }

}  // namespace

void ExportGruReset(Exporter& op) {
  const CellArgs args(op.attributes(), 1);
  const std::string sum = op.Compute("Add", {Parts(op, op.Input(0), 3)[1], Parts(op, op.Input(1), 2)[1]});
  op.Finish("Mul", {Gate(op, args, args.f, sum), op.Input(2)});
}

void ExportGruUnit(Exporter& op) {
  const CellArgs args(op.attributes(), 2);
  std::string candidate = op.OptionalInput(3);
  const Names x = Parts(op, op.Input(0), 3);
  const Names r = Parts(op, op.Input(1), candidate.empty() ? 3 : 2);
  const auto gate = [&](size_t i) { return Gate(op, args, args.f, op.Compute("Add", {x[i], r[i]})); };
  if (candidate.empty()) candidate = op.Compute("Mul", {gate(1), r[2]});
  const std::string z = gate(0);
  const std::string fresh =
      op.Compute("Mul", {Complement(op, z), Gate(op, args, args.g, op.Compute("Add", {x[2], candidate}))});
  op.Finish("Add", {op.Compute("Mul", {z, op.Input(2)}), fresh});
}

void ExportLstmUnit(Exporter& op) {
  const CellArgs args(op.attributes(), 3);
  const Names sums = Parts(op, op.Compute("Add", {op.Input(0), op.Input(1)}), 4);
  const Names peepholes = op.OptionalInput(3).empty() ? Names() : Parts(op, op.Input(3), 3);
  const auto gate = [&](size_t i, const std::string& cell) {
    return Gate(op, args, args.f,
                peepholes.empty() ? sums[i] : op.Compute("Add", {sums[i], op.Compute("Mul", {peepholes[i], cell})}));
  };
  const std::string before = op.Input(2);
  const std::string input = gate(0, before);
  const std::string forget = args.input_forget ? Complement(op, input) : gate(2, before);
  const std::string cell = op.Output(1);
  op.Emit("Add", {op.Compute("Mul", {forget, before}), op.Compute("Mul", {input, Gate(op, args, args.g, sums[3])})},
          {cell});
  op.Finish("Mul", {gate(1, cell), Activated(op, args.h, cell)});
}

}  // namespace caffe2_lite::onnx_export
