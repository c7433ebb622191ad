#include <memory>
#include <utility>

#include "tests/operators/literals.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor Bool(bool value) { return Bools({}, {value}); }

ArgValue Body(std::vector<std::string> inputs, std::vector<Op> ops, std::vector<std::string> outputs,
              std::vector<ValueInfo> declared = {}) {
  return std::make_shared<const Net>(Net{.name = "body",
                                         .ops = std::move(ops),
                                         .inputs = std::move(inputs),
                                         .outputs = std::move(outputs),
                                         .output_info = std::move(declared)});
}

std::vector<Tensor> RunAlone(const Op& op, const TensorMap& feeds, const TensorMap& constants = {}) {
  return CompiledNet({.name = "net", .ops = {op}, .outputs = op.outputs}, feeds, constants).Run(feeds);
}

TEST(IfTest, RunsOnlyTheChosenBranchOnOuterValues) {
  const Op op = {"If",
                 {"c"},
                 {"y"},
                 {{"then_net", Body({}, {{"Div", {"k", "x"}, {"t"}}}, {"t"})}, {"else_net", Body({}, {}, {"x"})}}};
  const auto run = [&](const Tensor& c, int64_t x) {
    return RunAlone(op, {{"c", c}, {"x", Int(x)}}, {{"k", Int(6)}})[0];
  };
  EXPECT_THAT(run(Bool(true), 2), TensorEq(Int(3)));
  EXPECT_THAT(run(List<bool>({false}), 0), TensorEq(Int(0)));
  EXPECT_THAT(ErrorOf([&] { run(Bool(true), 0); }), HasSubstr("division by zero"));
  EXPECT_THAT(ErrorOf([&] { run(Int(1), 1); }), HasSubstr("cond is int64 but must be bool"));
  EXPECT_THAT(ErrorOf([&] { run(List<bool>({}), 1); }), HasSubstr("cond has shape [0] but must be a scalar"));
}

TEST(IfTest, RefusesBranchesThatDoNotFit) {
  const ArgValue one = Body({}, {}, {"x0"});
  EXPECT_THAT(Refusal("If", {Bool(true)}, {{"then_net", one}, {"else_net", Body({}, {}, {"x0", "x0"})}}),
              HasSubstr("then_net has 1 outputs but else_net has 2"));
  EXPECT_THAT(Refusal("If", {Bool(true)}, {{"then_net", one}, {"else_net", one}}, 2), HasSubstr("there are 2 outputs"));
}

// (a, b) <- (b, a + b) while the new b is below the outer `limit`. Scans the old a.
std::vector<Tensor> Fibonacci(const std::optional<Tensor>& trips, const std::optional<Tensor>& condition) {
  const ArgValue body = Body({"i", "go", "a", "b"}, {{"Add", {"a", "b"}, {"sum"}}, {"LT", {"sum", "limit"}, {"more"}}},
                             {"more", "b", "sum", "a"}, {{.name = "a", .dtype = DType::kInt64, .shape = {{{1}}}}});
  TensorMap feeds = {{"a0", List({0})}, {"b0", List({1})}, {"limit", Int(5)}};
  if (trips) feeds["M"] = *trips;
  if (condition) feeds["cond"] = *condition;
  return RunAlone(
      {"Loop", {trips ? "M" : "", condition ? "cond" : "", "a0", "b0"}, {"a", "b", "all"}, {{"body", body}}}, feeds);
}

TEST(LoopTest, CarriedValuesUpdateTogether) {
  EXPECT_THAT(Fibonacci(std::nullopt, Bool(true)),
              ElementsAre(TensorEq(List({3})), TensorEq(List({5})), TensorEq(Int64s({4, 1}, {0, 1, 1, 2}))));
}

TEST(LoopTest, StopsAtTheEarlierOfCountAndCondition) {
  EXPECT_THAT(Fibonacci(Int(2), Bool(true))[1], TensorEq(List({2})));
  EXPECT_THAT(Fibonacci(Int(kMax64), Bool(true))[1], TensorEq(List({5})));
  EXPECT_THAT(Fibonacci(Int(7), std::nullopt)[1], TensorEq(List({5})));
  EXPECT_THAT(Fibonacci(std::nullopt, std::nullopt)[1], TensorEq(List({5})));
}

TEST(LoopTest, NoIterationsGiveTheInitialValuesAndTheDeclaredScan) {
  const auto untouched = ElementsAre(TensorEq(List({0})), TensorEq(List({1})), TensorEq(Int64s({0, 1}, {})));
  EXPECT_THAT(Fibonacci(Int(-1), Bool(true)), untouched);
  EXPECT_THAT(Fibonacci(Int(3), Bool(false)), untouched);
}

TEST(LoopTest, OnlyCarriedValuesMayChangeShape) {
  const std::vector<Op> append = {{"Reshape", {"i", "flat"}, {"item"}},
                                  {"Concat", {"v", "item"}, {"w"}, {{"axis", 0}}}};
  const auto run = [&](const std::vector<std::string>& results) {
    return RunAlone({"Loop", {"M", "", "v0"}, {"y"}, {{"body", Body({"i", "go", "v"}, append, results)}}},
                    {{"M", Int(3)}, {"v0", List({})}}, {{"flat", List({1})}})[0];
  };
  EXPECT_THAT(run({"go", "w"}), TensorEq(List({0, 1, 2})));
  EXPECT_THAT(ErrorOf([&] { run({"go", "w", "w"}); }),
              HasSubstr("iteration 1: a scan output is int64[2] but was int64[1]"));
}

TEST(LoopTest, RefusesABodyThatDoesNotFit) {
  const Args carries_one = {{"body", Body({"i", "go", "v"}, {}, {"go", "v"})}};
  EXPECT_THAT(Refusal("Loop", {Int(1)}, carries_one), HasSubstr("there are 0 initial values but the body carries 1"));
  EXPECT_THAT(Refusal("Loop", {Int(1), std::nullopt, Int(1)}, carries_one, 2), HasSubstr("there are 2 outputs"));
  EXPECT_THAT(Refusal("Loop", {Int(1)}, {{"body", Body({"i"}, {}, {"i"})}}), HasSubstr("the body has 1 inputs"));
  EXPECT_THAT(Refusal("Loop", {Int(1)}, {{"body", Body({"i", "go", "v"}, {}, {"go"})}}),
              HasSubstr("the body has 1 outputs"));
}

}  // namespace
}  // namespace caffe2_lite
