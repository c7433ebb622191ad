#include "predictor/python/model_info.h"

#include <string_view>

#include "caffe2_lite/net.pb.h"
#include "predictor/python/bindings.h"
#include "predictor/python/values.h"

namespace caffe2_lite::python {
namespace {

nb::object Text(std::string_view text) { return ToPython(text); }

void AddOperatorTypes(const NetDef& net, nb::set& types) {
  for (const OperatorDef& op : net.op()) {
    types.add(Text(op.type()));
    for (const Argument& arg : op.arg()) {
      if (arg.has_n()) AddOperatorTypes(arg.n(), types);
    }
  }
}

nb::dict DimensionDenotations(const MetadataProto& metadata) {
  nb::dict by_name;
  for (const MetadataProto::Value& value : metadata.values()) {
    nb::list denotations;
    for (const std::string_view denotation : value.dimension_denotations()) denotations.append(Text(denotation));
    if (!denotations.empty()) by_name[Text(value.name())] = denotations;
  }
  return by_name;
}

}  // namespace

nb::dict ModelInfoOf(const Predictor& predictor) {
  const NetDef& net = *WithoutGil([&] { return &predictor.def(); });
  const MetadataProto& metadata = net.metadata();
  nb::set types;
  AddOperatorTypes(net, types);
  nb::dict info;
  info["producer_name"] = Text(metadata.producer_name());
  info["producer_version"] = Text(metadata.producer_version());
  info["domain"] = Text(metadata.domain());
  info["model_version"] = metadata.model_version();
  info["ir_version"] = metadata.ir_version();
  info["doc_string"] = Text(metadata.doc_string());
  info["graph_name"] = Text(metadata.graph_name());
  info["graph_doc_string"] = Text(metadata.graph_doc_string());
  info["dimension_denotations"] = DimensionDenotations(metadata);
  info["operator_types"] = types;
  nb::list random;
  for (const std::string& type : predictor.random_operators()) random.append(Text(type));
  info["random_operators"] = random;
  return info;
}

}  // namespace caffe2_lite::python
