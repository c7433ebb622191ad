#include <exception>
#include <filesystem>
#include <iostream>
#include <vector>

#include "predictor/checking/test_case.h"
#include "predictor/cli/common/command.h"
#include "predictor/cli/common/flags.h"
#include "predictor/cli/common/text.h"

namespace caffe2_lite::cli {
namespace {

// The case is named before it runs, so that a slow one can be told.
bool RunAndReport(const std::filesystem::path& folder, const CaseOptions& options) {
  std::cout << folder.string() << " ... " << std::flush;
  try {
    RunCase(folder, options);
  } catch (const std::exception& error) {
    std::cout << "FAILED\n" << std::flush;
    std::cerr << Indented(error.what(), "    ");
    return false;
  }
  std::cout << "ok\n";
  return true;
}

int Test(Operands operands) {
  if (operands.empty()) throw UsageError("a DIR is needed");
  const CaseOptions options = {EngineOptions(), GivenTolerance("rtol"), GivenTolerance("atol")};
  std::vector<std::filesystem::path> cases;
  for (const std::string& folder : operands) {
    const std::vector<std::filesystem::path> found = FindCases(folder);
    C2L_CHECK(!found.empty(), "there is no case in ", folder, "; a case holds a model and test_data_set_0");
    cases.insert(cases.end(), found.begin(), found.end());
  }

  Table failed;
  for (size_t i = 0; i < cases.size(); ++i) {
    std::cout << '[' << i + 1 << '/' << cases.size() << "] ";
    if (!RunAndReport(cases[i], options)) failed.push_back({cases[i].string()});
  }
  if (!failed.empty()) std::cout << "\nFailed:\n" << Format(failed);
  std::cout << '\n' << cases.size() - failed.size() << " of " << Count(std::ssize(cases), "case") << " passed\n";
  return failed.empty() ? kExitSuccess : kExitFailure;
}

}  // namespace

Command TestCommand() {
  return {
      .name = "test",
      .synopsis = "DIR ...",
      .summary = "Check models against their expected outputs.",
      .details = R"(
A DIR is a case in the layout of ONNX's backend tests, or a folder with cases anywhere below it. A case holds

  model.onnx, model.zip, a folder model/, or the two nets
  test_data_set_N/input_K.pb and test_data_set_N/output_K.pb

The data sets run in numeric order on one loaded model. Tensors are matched by name, or else by position. Floats agree
when |actual - expected| <= atol + rtol * |expected|; everything else must be equal.
)",
      .flags = WithEngineFlags({{"rtol", "X"}, {"atol", "X"}}),
      .run = Test,
  };
}

}  // namespace caffe2_lite::cli
