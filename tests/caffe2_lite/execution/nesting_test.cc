// Concat, Split and Slice without a copy.
#include <algorithm>
#include <string>
#include <vector>

#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

const Args kFirstAxis = {{"axis", int64_t{0}}};

// The kernels that run on a feed `x`, once the results have been compared with those of the plain path.
std::vector<std::string> KernelsOf(const std::vector<Op>& ops, const std::vector<std::string>& outputs = {"y"},
                                   const Shape& shape = {4, 16}) {
  const Net net = {.name = "n", .ops = ops, .outputs = outputs};
  const TensorMap feeds = {{"x", RandomFloats(shape)}};
  const Tensor before = feeds.at("x").Clone();
  TensorMap constants;
  for (const int64_t i : {0, 1, 2, 3, 4}) constants[std::to_string(i)] = Int64s({1}, {i});
  CompiledNet tuned(net, feeds, constants);
  const std::vector<Tensor> results = tuned.Run(feeds);
  EXPECT_THAT(feeds.at("x"), TensorEq(before));
  const std::vector<Tensor> expected = CompiledNet(net, feeds, constants, kPlain).Run(feeds);
  for (size_t i = 0; i < results.size(); ++i) EXPECT_THAT(results[i], TensorEq(expected[i])) << outputs[i];
  return tuned.KernelTypes(feeds);
}

TEST(Nesting, PartsAreComputedIntoTheirConcat) {
  const std::vector<Op> ops = {{"Abs", {"x"}, {"a"}},
                               {"Negative", {"x"}, {"b"}},
                               {"Concat", {"a", "b"}, {"c"}, kFirstAxis},
                               {"Sign", {"x"}, {"d"}},
                               {"Concat", {"d", "c"}, {"y"}, kFirstAxis}};
  EXPECT_THAT(KernelsOf(ops), ElementsAre("Abs", "Negative", "Sign"));
  EXPECT_THAT(KernelsOf(ops, {"y", "b"}), ElementsAre("Abs", "Negative", "Concat", "Sign"));
  EXPECT_THAT(KernelsOf(ops, {"y"}, {4, 15}), Contains("Concat").Times(2)) << "a part would not be aligned";
}

TEST(Nesting, PartsAreReadWhereTheyLie) {
  EXPECT_THAT(KernelsOf({{"Split", {"x"}, {"a", "b"}},
                         {"Slice", {"b", "1", "3"}, {"c"}},
                         {"Transpose", {"a"}, {"y"}},
                         {"Transpose", {"c"}, {"z"}}},
                        {"y", "z"}, {8, 16}),
              ElementsAre("Transpose", "Transpose"));
}

TEST(Nesting, ThePartsOfADeadTensorAreWorkedOnInPlace) {
  EXPECT_THAT(KernelsOf({{"Transpose", {"x"}, {"t"}},
                         {"Split", {"t"}, {"a", "b"}},
                         {"Abs", {"b"}, {"gate"}},
                         {"Mul", {"a", "gate"}, {"c"}},
                         {"Transpose", {"c"}, {"y"}}}),
              Not(Contains("Split")));
}

TEST(Nesting, AFeedIsNotOverwritten) {
  EXPECT_THAT(KernelsOf({{"Slice", {"x", "1", "3"}, {"a"}}, {"Abs", {"a"}, {"b"}}, {"Mul", {"b", "b"}, {"y"}}}),
              Contains("Slice"));
}

TEST(Nesting, ASmallPartDoesNotKeepALargeWholeAlive) {
  const std::vector<Op> ops = {{"Abs", {"x"}, {"a"}}, {"Slice", {"a", "1", "2"}, {"b"}}, {"Sub", {"x", "b"}, {"y"}}};
  EXPECT_THAT(KernelsOf(ops), ElementsAre("Abs", "Sub"));
  EXPECT_THAT(KernelsOf(ops, {"y"}, {9, 16}), ElementsAre("Abs", "Slice", "Sub"));
}

// Whichever operators work in place, and whichever results are fetched, none disturbs another.
TEST(Nesting, RandomNets) {
  struct Made {
    std::string name;
    int64_t rows;
  };
  for (int trial = 0; trial < 1000 && !HasFailure(); ++trial) {
    std::vector<Made> made = {{"x", 4}};
    std::vector<Op> ops;
    const auto pick = [&] { return made[RandomInt(std::max<int64_t>(std::ssize(made) - 4, 0), std::ssize(made) - 1)]; };
    const auto make = [&](int64_t rows) {
      made.push_back({StrCat("v", made.size()), rows});
      return made.back().name;
    };
    while (ops.size() < 12) {
      const Made a = pick();
      const Made b = pick();
      const int64_t kind = RandomInt(0, 5);
      if (kind == 0 && a.rows + b.rows <= 16) {
        ops.push_back({"Concat", {a.name, b.name}, {make(a.rows + b.rows)}, kFirstAxis});
      } else if (kind == 1 && a.rows % 2 == 0) {
        ops.push_back({"Split", {a.name}, {make(a.rows / 2), make(a.rows / 2)}});
      } else if (kind == 2) {
        const int64_t end = RandomInt(1, std::min<int64_t>(a.rows, 4));
        const int64_t start = RandomInt(0, end - 1);
        ops.push_back({"Slice", {a.name, StrCat(start), StrCat(end)}, {make(end - start)}});
      } else if (kind == 3) {
        ops.push_back({"Negative", {a.name}, {make(a.rows)}});
      } else if (a.rows == b.rows || b.rows == 1) {
        ops.push_back({"Add", {a.name, b.name}, {make(a.rows)}});
      }
    }
    KernelsOf(ops, {made.back().name, made[RandomInt(1, std::ssize(made) - 2)].name});
  }
}

}  // namespace
}  // namespace caffe2_lite
