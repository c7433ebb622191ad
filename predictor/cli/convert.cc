#include <gflags/gflags.h>

#include <iostream>

#include "caffe2_lite/base/budget.h"
#include "predictor/cli/common/command.h"
#include "predictor/cli/common/flags.h"
#include "predictor/editing/export_nets.h"
#include "predictor/model_files/model_io.h"
#include "predictor/tensor_files/declarations.h"

DEFINE_string(to, "", "nets, text, zip or onnx");
DEFINE_string(feed, "", "for onnx: the blobs to make inputs of, or to declare, as NAME or NAME:TYPE[SIZE,...]");
DECLARE_string(fetch);

namespace caffe2_lite::cli {
namespace {

// Commas part them, but for those within brackets.
std::vector<ValueInfo> ParseDeclarations(std::string_view list) {
  std::vector<ValueInfo> infos;
  while (!list.empty()) {
    size_t end = 0;
    for (int depth = 0; end < list.size() && (depth > 0 || list[end] != ','); ++end) {
      depth += list[end] == '[' ? 1 : list[end] == ']' ? -1 : 0;
    }
    infos.push_back(ParseDeclaration(list.substr(0, end)));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return infos;
}

int Convert(Operands operands) {
  if (operands.size() != 2) throw UsageError("a MODEL and an OUT are needed, and nothing more");
  if (FLAGS_to.empty()) throw UsageError("--to is needed");
  const auto format = Choose<std::optional<ModelFormat>>("to", FLAGS_to,
                                                         {{"nets", ModelFormat::kNets},
                                                          {"text", ModelFormat::kTextNets},
                                                          {"zip", ModelFormat::kZip},
                                                          {"onnx", std::nullopt}});
  if (format && (WasGiven("feed") || WasGiven("fetch"))) throw UsageError("--feed and --fetch need --to=onnx");
  const Options options = EngineOptions();
  WithinLimits(options.limits, [&] {
    if (format) return ConvertModel(operands[0], operands[1], *format, options);
    ExportModel(operands[0], operands[1], {ParseDeclarations(FLAGS_feed), ParseDeclarations(FLAGS_fetch)}, options);
  });
  std::cout << operands[0] << " -> " << operands[1] << '\n';
  return kExitSuccess;
}

}  // namespace

Command ConvertCommand() {
  return {
      .name = "convert",
      .synopsis = "MODEL OUT --to=FORM",
      .summary = "Write a model as the two nets, a zip archive or an ONNX file.",
      .details = R"(
Every command takes OUT as a MODEL. What is at OUT is replaced only once the new form is complete.

  nets  a folder with init_net.pb and predict_net.pb
  text  a folder with init_net.pbtxt and predict_net.pbtxt, to read and edit
  zip   one archive, in which every weight is aligned, so that --map_weights uses it where it lies
  onnx  an ONNX file of the whole model, or of the part between --feed and --fetch

  c2l convert caffe2_nets model.onnx --to=onnx --feed='data:float32[N,3,224,224]'
  c2l convert model.onnx head.onnx --to=onnx --feed=layer4/relu --fetch=logits
)",
      .flags = WithLoadFlags({{"to", "FORM"},
                              {"feed", "A,B"},
                              {"fetch", "A,B", "for onnx: the outputs, by name or glob, or declared like the inputs"}}),
      .run = Convert,
  };
}

}  // namespace caffe2_lite::cli
