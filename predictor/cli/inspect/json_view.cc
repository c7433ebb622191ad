#include <cmath>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "operators/common/number_text.h"
#include "predictor/cli/common/json_text.h"
#include "predictor/cli/inspect/views.h"
#include "predictor/editing/weights.h"

namespace caffe2_lite::cli {
namespace {

constexpr int kIndent = 2;

template <class Range, class Convert>
Json ListOf(const Range& range, const Convert& convert) {
  Json list = Json::array();
  for (const auto& item : range) list.push_back(convert(item));
  return list;
}

// A count may pass 2^64, and is then a float.
Json CountJson(std::optional<double> count) {
  if (!count) return nullptr;
  return *count < 0x1p63 ? Json(static_cast<int64_t>(*count)) : Json(*count);
}

Json TypeJson(const TensorInfo* info) {
  if (info == nullptr) return {{"dtype", nullptr}, {"shape", nullptr}};
  return {{"dtype", DTypeName(info->dtype)}, {"shape", info->shape}};
}

Json Named(const std::string& name, const Json& rest) {
  Json json = {{"name", name}};
  json.update(rest);
  return json;
}

Json OpJson(const Op& op, const Report* report);

Json ValueJson(int64_t value) { return value; }
Json ValueJson(const std::string& value) { return value; }
// With the digits of a float32.
Json ValueJson(float value) {
  if (std::isfinite(value)) return ParseNumber<double>(FormatNumber(value));
  return std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}
Json ValueJson(const Tensor& value) {
  const TensorInfo info = InfoOf(value);
  return TypeJson(&info);
}
Json ValueJson(const std::shared_ptr<const Net>& net) {
  return {{"inputs", net->inputs},
          {"outputs", net->outputs},
          {"operators", ListOf(net->ops, [](const Op& op) { return OpJson(op, nullptr); })}};
}
template <class T>
Json ValueJson(const std::vector<T>& values) {
  return ListOf(values, [](const T& value) { return ValueJson(value); });
}

// The shapes in a subnet are not known, so it has no report.
Json OpJson(const Op& op, const Report* report) {
  const auto operand = [&](const std::string& name) {
    return name.empty() ? Json() : Named(name, TypeJson(report != nullptr ? report->ShapeOf(name) : nullptr));
  };
  Json arguments = Json::object();
  for (const auto& [name, value] : op.args)
    arguments[name] = std::visit([](const auto& held) { return ValueJson(held); }, value);
  return {{"name", op.name},
          {"type", op.type},
          {"domain", op.domain},
          {"inputs", ListOf(op.inputs, operand)},
          {"outputs", ListOf(op.outputs, operand)},
          {"arguments", std::move(arguments)}};
}

Json ListedJson(const Report& report, const ListedOp& listed) {
  Json json = {{"number", listed.number}};
  json.update(OpJson(listed.op, &report));
  json["flops"] = CountJson(listed.flops);
  if (!listed.placement.empty()) json["placement"] = listed.placement;
  return json;
}

Json ListJson(const Report& report, std::span<const ListedOp> ops) {
  return ListOf(ops, [&](const ListedOp& listed) { return ListedJson(report, listed); });
}

Json DeclarationJson(const ValueInfo& info) {
  const auto dimension = [](const Dimension& of) {
    return of.size ? Json(*of.size) : of.symbol.empty() ? Json() : Json(of.symbol);
  };
  return {{"name", info.name},
          {"kind", KindName(info.kind)},
          {"dtype", info.dtype != DType::kUndefined ? Json(DTypeName(info.dtype)) : Json()},
          {"key_dtype", info.key_dtype != DType::kUndefined ? Json(DTypeName(info.key_dtype)) : Json()},
          {"shape", info.shape ? ListOf(*info.shape, dimension) : Json()},
          {"is_optional", info.is_optional},
          {"has_default", info.has_default}};
}

Json RewriteJson(const RewriteRecord& record) {
  const auto type = [](const Schema* schema) { return schema->type(); };
  return {{"rewrite", record.rewrite},
          {"operator", record.node},
          {"declined", record.declined.empty() ? Json() : Json(record.declined)},
          {"removed", ListOf(record.edits.erased, type)},
          {"added", ListOf(record.edits.inserted, type)}};
}

}  // namespace

std::string WholeJson(const Report& report) {
  const auto file = [](const Report::File& of) {
    return Json{{"path", of.path}, {"bytes", of.bytes}, {"sha256", of.sha256}};
  };
  const auto weight = [](const Report::Weight& of) { return Named(of.name, ValueJson(of.tensor)); };
  std::vector<ListedOp> computed = report.init_ops();
  std::erase_if(computed, [](const ListedOp& listed) { return StoredTensor(listed.op) != nullptr; });
  const Report::Memory memory = report.PlanMemory();
  Json metadata = Json::object();
  for (const auto& [key, value] : report.nets().predict.metadata.props) metadata[key] = value;
  Json json = {{"format_version", 1},
               {"files", ListOf(report.HashFiles(), file)},
               {"inputs", ListOf(report.signature().inputs(), DeclarationJson)},
               {"outputs", ListOf(report.signature().outputs(), DeclarationJson)},
               {"metadata", std::move(metadata)},
               {"parameters", report.CountParameters().elements},
               {"parameter_bytes", report.CountParameters().bytes},
               {"dims", report.FreeDimensions()},
               {"flops", CountJson(report.arithmetic().flops)},
               {"uncounted_operators", report.arithmetic().uncounted},
               {"planned_bytes", memory.bytes ? Json(*memory.bytes) : Json()},
               {"planning_note", memory.caveat.empty() ? Json() : Json(memory.caveat)},
               {"unsupported", report.problems()},
               {"operators", ListJson(report, report.predict_ops())},
               {"init_operators", ListJson(report, computed)},
               {"weights", ListOf(report.stored_weights(), weight)}};
  if (report.is_rewritten()) json["rewrites"] = ListOf(report.program()->rewrites(), RewriteJson);
  return ToText(json, kIndent);
}

std::string SelectionJson(const Report& report, std::span<const ListedOp> ops) {
  return ToText({{"operators", ListJson(report, ops)}}, kIndent);
}

std::string UsesJson(const Report& report, std::span<const BlobUses> blobs) {
  const auto use = [&](const BlobUses::Use& of) {
    Json json = {{"net", of.net}};
    json.update(ListedJson(report, of.listed));
    return json;
  };
  const auto blob = [&](const BlobUses& of) {
    Json json = Named(of.name, TypeJson(report.ShapeOf(of.name)));
    json.update({{"producers", ListOf(of.producers, use)}, {"consumers", ListOf(of.consumers, use)}});
    return json;
  };
  return ToText({{"blobs", ListOf(blobs, blob)}}, kIndent);
}

}  // namespace caffe2_lite::cli
