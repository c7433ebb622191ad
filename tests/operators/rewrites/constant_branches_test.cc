#include <memory>

#include "tests/operators/literals.h"
#include "tests/operators/rewrites/variants.h"

namespace caffe2_lite {
namespace {

Op Fill(const std::string& name, const Tensor& values) { return {"GivenTensorFill", {}, {name}, {{"values", values}}}; }

TwinCase Choosing(bool cond, const Op& second) {
  const auto branch = [](const Op& a, const Op& b) {
    return std::make_shared<const Net>(Net{.name = "branch", .ops = {b, a}, .outputs = {"a", "b"}});
  };
  const Args branches = {{"then_net", branch(Fill("a", RandomFloats({2, 3})), Fill("b", List({1, 2})))},
                         {"else_net", branch(Fill("a", RandomFloats({4, 1})), second)}};
  return {.ops = {{"If", {"cond"}, {"y", "z"}, branches}},
          .feeds = {{"cond", Tensor::FromValues<bool>({}, {cond})}, {"x", List({7})}},
          .outputs = {"y", "z"},
          .rewrite = "choose-constants"};
}

TEST(ChooseConstants, GivesEitherBranchAndDeclinesOthers) {
  for (const bool cond : {false, true}) {
    TwinCase twins = Choosing(cond, Fill("b", List({3})));
    ExpectTwinsAgree(twins);
    twins.outputs = {"z"};
    ExpectTwinsAgree(twins);
    ExpectTwinsAgree(NearMiss(Choosing(cond, {"Negative", {"x"}, {"b"}})));
    ExpectTwinsAgree(NearMiss(Choosing(cond, Fill("b", Int(3)))));
  }
}

}  // namespace
}  // namespace caffe2_lite
