#include "onnx_export/export.h"

#include "onnx_export/encode.h"
#include "onnx_export/exporter.h"
#include "onnx_export/opset.h"

namespace caffe2_lite {

void WriteOnnx(const Net& net, const std::filesystem::path& path, size_t inline_limit) {
  onnx_export::Context context;
  context.opset = onnx_export::Analyse(net, context.facts);
  context.names.Reserve(net);
  for (const ValueInfo& input : net.input_info) context.names.Reserve(input.name);
  Net graph = ExportOps(net, context);
  graph.metadata = net.metadata;
  const std::vector<Error>& problems = context.problems;
  C2L_CHECK(problems.empty(), "cannot export ", problems.size() > 1 ? StrCat(problems.size(), " operators:\n  ") : "",
            Join(problems, "\n  "));
  onnx_export::WriteModel(graph, context.opset, path, inline_limit);
}

}  // namespace caffe2_lite
