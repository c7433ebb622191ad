#include <gflags/gflags.h>

#include <iostream>

#include "predictor/cli/common/command.h"
#include "predictor/cli/common/dimensions.h"
#include "predictor/cli/common/flags.h"
#include "predictor/cli/common/results.h"
#include "predictor/cli/inspect/views.h"

DEFINE_bool(rewritten, false, "show the operators as they run, and what each rewrite did");
DEFINE_string(select, "", "show only the operators that have, or write, one of these names or globs");
DEFINE_string(type, "", "show only the operators of these types");
DEFINE_string(blob, "", "show what writes and what reads these blobs");
DEFINE_string(weight, "", "show these weights, or write them to --out; folded with --rewritten");
DEFINE_string(dot, "", "print a Graphviz picture of the net \"predict\" or \"init\"");
DEFINE_bool(json, false, "print JSON");

namespace caffe2_lite::cli {
namespace {

void CheckFlags() {
  const auto exclude = [](const char* a, const char* b) {
    if (WasGiven(a) && WasGiven(b)) throw UsageError("--", a, " and --", b, " do not go together");
  };
  for (const char* query : {"blob", "weight"}) {
    for (const char* other : {"select", "type", "dot"}) exclude(query, other);
  }
  exclude("blob", "weight");
  exclude("json", "dot");
  exclude("json", "format");
  exclude("json", "out");
  for (const char* flag : {"out", "format"}) {
    if (WasGiven(flag) && !WasGiven("weight")) throw UsageError("--", flag, " needs --weight");
  }
  CheckOutputFlags();
}

int Inspect(Operands operands) {
  if (operands.size() != 1) throw UsageError("one MODEL is needed");
  CheckFlags();
  const bool is_init = WasGiven("dot") && Choose<bool>("dot", FLAGS_dot, {{"predict", false}, {"init", true}});
  const bool is_rewritten = FLAGS_rewritten || WasGiven("device");
  if (is_init && is_rewritten) throw UsageError("only the predict net is rewritten");
  const Report report({operands[0], GivenDimensions(), EngineOptions(), is_rewritten, WasGiven("device")});
  const auto names = [&](const std::string& list) {
    return SplitNames(list, [&](std::string_view name) { return report.signature().HasBlob(name); });
  };

  const Selection selection = {names(FLAGS_select), names(FLAGS_type)};
  if (WasGiven("weight")) {
    if (FLAGS_json) gflags::SetCommandLineOption("format", "json");
    ShowResults(FindWeights(report, names(FLAGS_weight)), report.signature().outputs());
  } else if (WasGiven("blob")) {
    std::cout << (FLAGS_json ? UsesJson : UsesText)(report, FindUses(report, names(FLAGS_blob)));
  } else if (WasGiven("dot")) {
    std::cout << Dot(report, Select(is_init ? report.init_ops() : report.predict_ops(), selection));
  } else if (!selection.empty()) {
    std::cout << (FLAGS_json ? SelectionJson : SelectionText)(report, Select(report.predict_ops(), selection));
  } else {
    std::cout << (FLAGS_json ? WholeJson : WholeText)(report);
  }
  return kExitSuccess;
}

}  // namespace

Command InspectCommand() {
  return {
      .name = "inspect",
      .synopsis = "MODEL",
      .summary = "Show a model's operators, weights and costs without running it.",
      .details = R"(
An operator reads `number  outputs = Type(inputs) arguments  # name`, with its subnets indented below it. Any blob that
the nets write outside a subnet can be fetched or fed by "c2l run". Only constants are ever computed, and the model may
have operators that are not supported. For shapes and costs a free dimension takes its size from --dims, or else is 1.

--device implies --rewritten, and shows where each operator would run. It needs no GPU.

  c2l inspect model.onnx --select='layer1/*' --type=Conv
  c2l inspect model.onnx --weight=conv1.weight --rewritten --out=folded
  c2l inspect model.onnx --dot=predict | dot -Tsvg >model.svg
)",
      .flags = WithLoadFlags({{"select", "A,B"},
                              {"type", "A,B"},
                              {"blob", "A,B"},
                              {"weight", "A,B"},
                              {"out", "DIR"},
                              {"format", "FORMAT"},
                              {"dot", "NET"},
                              {"json"},
                              {"rewritten"},
                              {"device", "DEVICE"},
                              {"dims", "NAME=SIZE,..."},
                              LogFlag()}),
      .run = Inspect,
  };
}

}  // namespace caffe2_lite::cli
