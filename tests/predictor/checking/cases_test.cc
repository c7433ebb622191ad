// The models under tests/data/cases that must run and match, each with rewrites on and off.
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

#include "predictor/checking/test_case.h"

namespace caffe2_lite {
namespace {

const std::filesystem::path kCases = C2L_TEST_DATA "/cases";

// A case's path under kCases, and Options::optimize.
using CaseParam = std::tuple<std::string, bool>;

class CaseTest : public testing::TestWithParam<CaseParam> {};

TEST_P(CaseTest, Matches) {
  const auto& [name, optimize] = GetParam();
  CaseOptions options = {.engine = {.optimize = optimize}};
  // Some of the mistakes that the field cases stand for are small ones.
  if (name.starts_with("field/")) options.rtol = 1e-4;
  EXPECT_NO_THROW(RunCase(kCases / name, options));
}

auto CasesIn(const std::string& set) {
  std::vector<std::string> names;
  for (const std::filesystem::path& folder : FindCases(kCases / set)) names.push_back(set / folder.filename());
  return testing::Combine(testing::ValuesIn(names), testing::Bool());
}

std::string NameOf(const testing::TestParamInfo<CaseParam>& info) {
  const auto& [name, optimize] = info.param;
  return std::filesystem::path(name).filename().string() + (optimize ? "_tuned" : "_plain");
}

INSTANTIATE_TEST_SUITE_P(Zip, CaseTest, CasesIn("zip"), NameOf);
INSTANTIATE_TEST_SUITE_P(Caffe2, CaseTest, CasesIn("caffe2"), NameOf);
INSTANTIATE_TEST_SUITE_P(Caffe2Arguments, CaseTest, CasesIn("caffe2_arguments"), NameOf);
INSTANTIATE_TEST_SUITE_P(Untidy, CaseTest, CasesIn("untidy"), NameOf);
INSTANTIATE_TEST_SUITE_P(Field, CaseTest, CasesIn("field"), NameOf);
INSTANTIATE_TEST_SUITE_P(Reports, CaseTest, CasesIn("reports"), NameOf);
INSTANTIATE_TEST_SUITE_P(Vendor, CaseTest, CasesIn("vendor"), NameOf);

}  // namespace
}  // namespace caffe2_lite
