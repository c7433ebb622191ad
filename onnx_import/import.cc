#include "onnx_import/import.h"

#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/mapping.h"
#include "onnx_import/decode.h"
#include "onnx_import/graph_translator.h"
#include "onnx_import/inline_functions.h"
#include "onnx_import/name_generator.h"
#include "onnx_import/split_nets.h"

namespace caffe2_lite {

NetPair ImportOnnx(const SharedBytes& model, FileSet* files, std::vector<std::string>* problems) {
  OnnxModel decoded = DecodeModel(model, files);
  ReleasePages(model);
  NameGenerator names(decoded.graph);
  const OnnxGraph graph = InlineFunctions(std::move(decoded), names);
  std::vector<std::string> found;
  Net net = GraphTranslator::Translate(graph, names, problems != nullptr ? *problems : found);
  C2L_CHECK(found.size() != 1, found[0]);
  C2L_CHECK(found.empty(), "the model has ", found.size(), " problems:\n  ", Join(found, "\n  "));
  return SplitNets(std::move(net));
}

}  // namespace caffe2_lite
