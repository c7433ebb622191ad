#include <algorithm>

#include "caffe2_lite/base/describe.h"
#include "predictor/cli/common/text.h"
#include "predictor/cli/inspect/views.h"
#include "predictor/cli/net_text.h"
#include "predictor/editing/weights.h"

namespace caffe2_lite::cli {
namespace {

std::string ValuesText(std::string_view title, const std::vector<ValueInfo>& infos) {
  Table table;
  for (const ValueInfo& info : infos) {
    table.push_back({NameText(info.name), Describe(info), info.has_default ? "has a default" : ""});
  }
  return StrCat(title, '\n', Format(table), '\n');
}

std::string MetadataText(const Net& predict) {
  Table table;
  for (const auto& [key, value] : predict.metadata.props) table.push_back({NameText(key), Escaped(value)});
  return table.empty() ? "" : StrCat("Metadata\n", Format(table), '\n');
}

// Only the net as written has numbers that --until takes.
std::string ListText(const Report& report, std::span<const ListedOp> listed) {
  std::vector<Op> ops;
  std::vector<std::string> labels;
  for (const ListedOp& entry : listed) {
    ops.push_back(entry.op);
    if (!report.is_rewritten()) labels.push_back(StrCat(entry.number));
    if (!entry.placement.empty()) labels.push_back(entry.placement);
  }
  return OperatorsText(ops, labels);
}

std::string RewritesText(const std::vector<RewriteRecord>& records) {
  Table table;
  for (const RewriteRecord& record : records) {
    table.push_back({StrCat(record.rewrite), Printable(record.node),
                     record.declined.empty() ? EditsText(record.edits) : StrCat("declined: ", record.declined)});
  }
  const int64_t applied = std::ranges::count(records, "", &RewriteRecord::declined);
  return StrCat("Rewrites, in order: ", applied, " applied, ", std::ssize(records) - applied, " declined\n",
                Format(table), '\n');
}

std::string InitNetText(const Report& report) {
  std::vector<Op> computed;
  std::ranges::copy_if(report.nets().init.ops, std::back_inserter(computed),
                       [](const Op& op) { return StoredTensor(op) == nullptr; });
  std::string text;
  if (!computed.empty()) {
    text = StrCat("Init net: ", Count(std::ssize(computed), "operator"), " besides the weights\n",
                  OperatorsText(computed), '\n');
  }
  Table table;
  for (const auto& [name, tensor] : report.stored_weights())
    table.push_back({Bytes(tensor.nbytes()), Describe(tensor), NameText(name)});
  const Report::Parameters parameters = report.CountParameters();
  return StrCat(text, "Weights: ", Count(std::ssize(table), "tensor"), ", ", Count(parameters.elements, "element"),
                ", ", Bytes(parameters.bytes), '\n', Format(table, 1), '\n');
}

std::string CostText(const Report& report) {
  std::vector<std::string> sizes;
  for (const auto& [symbol, size] : report.FreeDimensions()) sizes.push_back(StrCat(Printable(symbol), '=', size));
  const auto& [flops, uncounted] = report.arithmetic();
  const auto [bytes, caveat] = report.PlanMemory();
  const Table table = {
      {"parameters", StrCat(report.CountParameters().elements)},
      {"arithmetic",
       StrCat(Flops(flops),
              uncounted > 0 ? StrCat(", without ", Count(uncounted, "operator"), " whose count is not known") : "")},
      {"planned memory", StrCat(bytes ? Bytes(*bytes) : "not known",
                                caveat.empty() ? ""
                                : bytes        ? ", "
                                               : ": ",
                                caveat)}};
  return StrCat("One call", sizes.empty() ? "" : ", with ", Join(sizes, ", "), '\n', Format(table), '\n');
}

std::string ShapeText(const Report& report, const std::string& name) {
  const TensorInfo* info = report.ShapeOf(name);
  return info != nullptr ? StrCat(info->dtype, info->shape) : "?";
}

std::string UseListText(std::string_view title, std::span<const BlobUses::Use> uses) {
  std::vector<Op> ops;
  std::vector<std::string> labels;
  for (const auto& [net, listed] : uses) {
    ops.push_back(listed.op);
    labels.push_back(StrCat(title, ' ', net, ' ', listed.number));
  }
  return OperatorsText(ops, labels);
}

}  // namespace

std::string WholeText(const Report& report) {
  std::string text =
      ValuesText("Inputs", report.signature().inputs()) + ValuesText("Outputs", report.signature().outputs());
  text += MetadataText(report.nets().predict);
  text += StrCat("Predict net: ", Count(std::ssize(report.predict_ops()), "operator"),
                 report.is_rewritten() ? " after rewrites\n" : "\n", ListText(report, report.predict_ops()), '\n');
  if (!report.placement_summary().empty()) text += report.placement_summary() + '\n';
  if (report.is_rewritten()) text += RewritesText(report.program()->rewrites());
  text += InitNetText(report);
  if (!report.problems().empty())
    text += StrCat("Not supported\n", Indented(Join(report.problems(), "\n"), "  "), '\n');
  text += CostText(report);
  Table files;
  for (const auto& [path, bytes, sha256] : report.HashFiles()) files.push_back({sha256, Bytes(bytes), Printable(path)});
  return StrCat(text, "SHA-256\n", Format(files));
}

std::string SelectionText(const Report& report, std::span<const ListedOp> ops) {
  std::string text;
  for (const ListedOp& listed : ops) {
    Table table;
    for (const std::string& name : ReadNames(listed.op))
      table.push_back({"reads", ShapeText(report, name), NameText(name)});
    for (const std::string& name : listed.op.outputs) {
      if (!name.empty()) table.push_back({"writes", ShapeText(report, name), NameText(name)});
    }
    if (listed.flops > 0) table.push_back({"takes", Flops(*listed.flops)});
    const std::string details = Format(table);
    text += ListText(report, {&listed, 1}) + Indented(std::string_view(details).substr(0, details.size() - 1), "     ");
  }
  return text;
}

std::string UsesText(const Report& report, std::span<const BlobUses> blobs) {
  std::string text;
  for (const auto& [name, producers, consumers] : blobs) {
    text += StrCat(NameText(name), ": ", ShapeText(report, name),
                   report.signature().FindInput(name) != nullptr ? ", an input" : "",
                   report.signature().FindOutput(name) != nullptr ? ", an output" : "", '\n',
                   UseListText("written by", producers), UseListText("read by", consumers));
  }
  return text;
}

}  // namespace caffe2_lite::cli
