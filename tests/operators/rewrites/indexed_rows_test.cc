#include <string>
#include <vector>

#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Into an axis of this length, from either end.
Tensor Indices(const Shape& shape, int64_t length) {
  std::vector<int64_t> values(NumElements(shape));
  for (int64_t& value : values) value = RandomInt(-length, length - 1);
  return Int64s(shape, values);
}

Tensor WithOutliers(const Shape& shape) {
  Tensor x = RandomFloats(shape);
  for (const float outlier : {kNaN, kInf, -kInf, 0.F, -0.F}) {
    if (x.size() > 0) x.mutable_data<float>()[RandomInt(0, x.size() - 1)] = outlier;
  }
  return x;
}

struct Repeated {
  Shape data;
  int64_t axis;
  Shape narrow;
  std::string repeater;
  Shape sizes;
  Shape wide;
};

std::vector<Repeated> Layouts() {
  return {{{50, 64}, 0, {3000, 1}, "Expand", {3000, 64}, {3000, 64}},
          {{9, 31}, 0, {40, 1}, "Expand", {1, 31}, {40, 31}},
          {{9, 31}, 0, {40, 1}, "Expand", {1, 7}, {40, 7}},
          {{9, 3}, -2, {40, 1}, "Tile", {1, 3}, {40, 3}},
          {{9, 6}, 0, {4, 2}, "Tile", {5, 3}, {20, 6}},
          {{7, 20, 33}, 1, {7, 500, 1}, "Expand", {33}, {7, 500, 33}},
          {{7, 20, 5}, 1, {30, 1}, "Expand", {7, 1, 5}, {7, 30, 5}},
          {{300, 1, 300}, 1, {1}, "Expand", {300, 1, 300}, {300, 1, 300}},
          {{6, 20}, 1, {11}, "Expand", {6, 1}, {6, 11}},
          {{6, 20}, 1, {6, 1}, "Expand", {4}, {6, 4}},
          {{6, 20}, 0, {0, 1}, "Expand", {20}, {0, 20}},
          {{6, 20}, 0, {5, 1}, "Tile", {1, 0}, {5, 0}}};
}

TwinCase Scattering(const Repeated& layout, const std::string& reduction) {
  return {.ops = {{layout.repeater, {"narrow", "sizes"}, {"indices"}},
                  {"ScatterElements",
                   {"x", "indices", "updates"},
                   {"y"},
                   {{"axis", layout.axis}, {"reduction", reduction}}}},
          .feeds = {{"x", WithOutliers(layout.data)},
                    {"narrow", Indices(layout.narrow, SplitAtAxis(layout.data, layout.axis).length)},
                    {"updates", WithOutliers(layout.wide)}},
          .constants = {{"sizes", List(layout.sizes)}},
          .tolerance = 0,
          .rewrite = "scatter-rows"};
}

// A layer of a graph network, in which the indices take their shape from the messages.
TwinCase Passing(const Shape& table, int64_t axis, const Shape& sources, const Shape& data, const Shape& narrow) {
  return {.ops = {{"Gather", {"table", "sources"}, {"messages"}, {{"axis", axis}}},
                  {"Shape", {"messages"}, {"sizes"}},
                  {"Expand", {"narrow", "sizes"}, {"indices"}},
                  {"ScatterElements", {"x", "indices", "messages"}, {"y"}, {{"reduction", "add"}}}},
          .feeds = {{"x", RandomFloats(data)},
                    {"table", RandomFloats(table)},
                    {"sources", Indices(sources, table[axis])},
                    {"narrow", Indices(narrow, data[0])}},
          .tolerance = 0,
          .rewrite = "scatter-gathered"};
}

CompiledNet Compiled(const TwinCase& twins) {
  return {{.name = "n", .ops = twins.ops, .outputs = twins.outputs}, twins.feeds, twins.constants};
}

TEST(IndexedRows, Gathers) {
  for (const Repeated& layout : Layouts()) {
    SCOPED_TRACE(StrCat(layout.data, " by ", layout.wide));
    TwinCase twins = Scattering(layout, "none");
    twins.ops[1] = {"GatherElements", {"x", "indices"}, {"y"}, {{"axis", layout.axis}}};
    twins.rewrite = "gather-rows";
    EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("GatherRepeated"));
  }
}

TEST(IndexedRows, ScattersWithEveryReduction) {
  for (const Repeated& layout : Layouts()) {
    for (const char* reduction : {"none", "add", "mul", "max", "min", "mean"}) {
      SCOPED_TRACE(StrCat(layout.data, " by ", layout.wide, ", ", reduction));
      EXPECT_THAT(ExpectTwinsAgree(Scattering(layout, reduction)), ElementsAre("ScatterRepeated"));
    }
  }
}

TEST(IndexedRows, DeclinesIndicesThatAreNotRepeated) {
  TwinCase twins = Scattering(Layouts()[1], "add");
  twins.ops[0] = {"Concat", std::vector<std::string>(31, "narrow"), {"indices"}, {{"axis", int64_t{1}}}};
  ExpectTwinsAgree(NearMiss(twins));
}

TEST(IndexedRows, ScattersGatheredRowsWithoutStoringThem) {
  for (const TwinCase& twins :
       {Passing({70, 40}, 0, {3000}, {50, 40}, {3000, 1}), Passing({7, 3, 5}, 0, {20}, {4, 3, 5}, {20, 3, 1}),
        Passing({7, 5}, 0, {20, 3}, {4, 3, 5}, {20, 1, 1}), Passing({20, 9}, 1, {6}, {4, 6}, {20, 1})}) {
    ExpectTwinsAgree(twins);
    EXPECT_THAT(Compiled(twins).KernelTypes(twins.feeds), ElementsAre("ScatterRepeated"));
  }
  ExpectTwinsAgree(Passing({7, 5}, 0, {0}, {4, 5}, {0, 1}));
}

TEST(IndexedRows, KeepsAGatherThatIsFetchedOrReadsAWeight) {
  TwinCase fetched = Passing({7, 5}, 0, {20}, {4, 5}, {20, 1});
  TwinCase weight = fetched;
  fetched.outputs.emplace_back("messages");
  ExpectTwinsAgree(NearMiss(fetched));
  weight.constants.insert(weight.feeds.extract("table"));
  ExpectTwinsAgree(NearMiss(weight));
}

TEST(IndexedRows, ChecksBothListsOfIndices) {
  for (const char* list : {"sources", "narrow"}) {
    TwinCase twins = Passing({7, 5}, 0, {20}, {4, 5}, {20, 1});
    twins.feeds.at(list).mutable_data<int64_t>()[19] = -8;
    EXPECT_THAT(ErrorOf([&] { Compiled(twins).Run(twins.feeds); }), HasSubstr("index -8 is out of range for axis 0"));
  }
}

}  // namespace
}  // namespace caffe2_lite
