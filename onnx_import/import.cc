#include "onnx_import/import.h"

#include <utility>

#include "caffe2_lite/base/mapping.h"
#include "onnx_import/decode.h"
#include "onnx_import/graph_translator.h"
#include "onnx_import/inline_functions.h"
#include "onnx_import/name_generator.h"
#include "onnx_import/split_nets.h"

namespace caffe2_lite {

NetPair ImportOnnx(const SharedBytes& model, FileSet* files) {
  OnnxModel decoded = DecodeModel(model, files);
  ReleasePages(model);
  NameGenerator names(decoded.graph);
  const OnnxGraph graph = InlineFunctions(std::move(decoded), names);
  return SplitNets(GraphTranslator::Translate(graph, names));
}

}  // namespace caffe2_lite
