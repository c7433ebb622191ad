#include <gflags/gflags.h>

#include <iostream>

#include "predictor/cli/command.h"
#include "predictor/cli/flags.h"
#include "predictor/model_io.h"

DEFINE_string(to, "", "nets, text or zip");

namespace caffe2_lite::cli {
namespace {

int Convert(Operands operands) {
  if (operands.size() != 2) throw UsageError("a MODEL and an OUT are needed, and nothing more");
  if (FLAGS_to.empty()) throw UsageError("--to is needed");
  const auto format = Choose<ModelFormat>(
      "to", FLAGS_to, {{"nets", ModelFormat::kNets}, {"text", ModelFormat::kTextNets}, {"zip", ModelFormat::kZip}});
  ConvertModel(operands[0], operands[1], format);
  std::cout << operands[0] << " -> " << operands[1] << '\n';
  return kExitSuccess;
}

}  // namespace

Command ConvertCommand() {
  return {
      .name = "convert",
      .synopsis = "MODEL OUT --to=FORM",
      .summary = "Write a model as the two nets or as a zip archive.",
      .details = R"(
Every command takes OUT as a MODEL. What is at OUT is replaced only once the new form is complete.

  nets  a folder with init_net.pb and predict_net.pb
  text  a folder with init_net.pbtxt and predict_net.pbtxt, to read and edit
  zip   one archive, whose weights are mapped into memory instead of being copied
)",
      .flags = {{"to", "FORM"}},
      .run = Convert,
  };
}

}  // namespace caffe2_lite::cli
