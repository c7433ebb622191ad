#include <gflags/gflags.h>

#include <iostream>

#include "caffe2_lite/operator/custom.h"
#include "caffe2_lite/operator/registry.h"
#include "onnx_import/rules.h"
#include "operators/caffe2/rules.h"
#include "predictor/cli/common/flags.h"

DEFINE_bool(native, false, "list the operators of nets, with their inputs and outputs");
DEFINE_bool(caffe2, false, "list the operators of Caffe2 nets");

namespace caffe2_lite::cli {
namespace {

void PrintOnnxOperators() {
  for (const auto& [domain, type] : OnnxOperators()) std::cout << domain << ' ' << type << '\n';
  for (const CustomDefinition* custom : CustomOperators()) {
    std::cout << custom->domain << ' ' << custom->type << " (from opset " << custom->since_version << ", "
              << custom->source << ")\n";
  }
}

void PrintNativeOperators() {
  for (const auto& [type, schema] : Registry::Global().schemas()) {
    if (!schema.is_internal()) std::cout << type << ' ' << schema.Synopsis() << '\n';
  }
}

void PrintCaffe2Operators() {
  for (const std::string_view type : caffe2::Types()) std::cout << type << '\n';
}

int Ops(Operands operands) {
  if (!operands.empty()) throw UsageError("it takes no argument");
  if (FLAGS_native && FLAGS_caffe2) throw UsageError("--native and --caffe2 do not go together");
  LoadGivenPlugins();
  FLAGS_native ? PrintNativeOperators() : FLAGS_caffe2 ? PrintCaffe2Operators() : PrintOnnxOperators();
  return kExitSuccess;
}

}  // namespace

Command OpsCommand() {
  return {
      .name = "ops",
      .synopsis = "[--native | --caffe2]",
      .summary = "List the operators that the engine has.",
      .details = R"(
Prints the domain and the type of each ONNX operator that a model may use.

With --native it prints the operators that those become, and that a net may name. "B?" is optional, and "X..." is one or
more.
)",
      .flags = {{"native"}, {"caffe2"}, PluginFlag()},
      .run = Ops,
  };
}

}  // namespace caffe2_lite::cli
