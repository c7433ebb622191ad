// Cells that stand in no usual step net, spelt out. operators/recurrent/cells.cc defines them.
#include <utility>

#include "onnx_export/rules.h"

namespace caffe2_lite::onnx_export {
namespace {

using Names = std::vector<std::string>;

Names Parts(Exporter& op, const std::string& gates, int64_t count) {
  Names parts(count);
  for (std::string& part : parts) part = op.NewName("gate");
  op.Emit("Split", {gates}, parts, {{"axis", -1}, {"num_outputs", count}});
  return parts;
}

std::string Activated(Exporter& op, const std::string& role, const std::string& x) {
  Args args;
  for (const char* name : {"alpha", "beta", "gamma", "scale"}) {
    if (const ArgValue* value = op.attributes().Find(StrCat(role, '_', name))) args.Set(name, *value);
  }
  return op.Delegate(op.attributes().String(role, role == "f" ? "Sigmoid" : "Tanh"), {x}, std::move(args));
}

std::string Gate(Exporter& op, const std::string& role, std::string x) {
  if (op.attributes().Has("clip")) {
    const float clip = op.attributes().Float("clip");
    x = op.Compute("Clip", {x, op.ScalarLike(-clip, x), op.ScalarLike(clip, x)});
  }
  return Activated(op, role, x);
}

std::string Complement(Exporter& op, const std::string& x) { return op.Compute("Sub", {op.ScalarLike(1, x), x}); }

}  // namespace

void ExportGruReset(Exporter& op) {
  const std::string sum = op.Compute("Add", {Parts(op, op.Input(0), 3)[1], Parts(op, op.Input(1), 2)[1]});
  op.Finish("Mul", {Gate(op, "f", sum), op.Input(2)});
}

void ExportGruUnit(Exporter& op) {
  std::string candidate = op.OptionalInput(3);
  const Names x = Parts(op, op.Input(0), 3);
  const Names r = Parts(op, op.Input(1), candidate.empty() ? 3 : 2);
  const auto gate = [&](size_t i) { return Gate(op, "f", op.Compute("Add", {x[i], r[i]})); };
  if (candidate.empty()) candidate = op.Compute("Mul", {gate(1), r[2]});
  const std::string z = gate(0);
  const std::string fresh = op.Compute("Mul", {Complement(op, z), Gate(op, "g", op.Compute("Add", {x[2], candidate}))});
  op.Finish("Add", {op.Compute("Mul", {z, op.Input(2)}), fresh});
}

void ExportLstmUnit(Exporter& op) {
  const Names sums = Parts(op, op.Compute("Add", {op.Input(0), op.Input(1)}), 4);
  const Names peepholes = op.OptionalInput(3).empty() ? Names() : Parts(op, op.Input(3), 3);
  const auto gate = [&](size_t i, const std::string& cell) {
    return Gate(op, "f",
                peepholes.empty() ? sums[i] : op.Compute("Add", {sums[i], op.Compute("Mul", {peepholes[i], cell})}));
  };
  const std::string before = op.Input(2);
  const std::string input = gate(0, before);
  const std::string forget = op.attributes().Bool("input_forget", false) ? Complement(op, input) : gate(2, before);
  const std::string cell = op.Output(1);
  op.Emit("Add", {op.Compute("Mul", {forget, before}), op.Compute("Mul", {input, Gate(op, "g", sums[3])})}, {cell});
  op.Finish("Mul", {gate(1, cell), Activated(op, "h", cell)});
}

}  // namespace caffe2_lite::onnx_export
