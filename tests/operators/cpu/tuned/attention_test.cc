// The attention kernels and the thin product against their plain twins.
#include <algorithm>
#include <functional>
#include <limits>

#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;

constexpr float kLowest = std::numeric_limits<float>::lowest();

Tensor MaskOf(int64_t queries, int64_t keys, const std::function<float(int64_t query, int64_t key)>& value) {
  std::vector<float> values(queries * keys);
  for (int64_t i = 0; i < queries * keys; ++i) values[i] = value(i / keys, i % keys);
  return Floats({queries, keys}, values);
}

TwinCase Masked(int64_t queries, int64_t keys, int64_t size, const Tensor& mask, bool guarded = false) {
  TwinCase twins = {{{"BatchMatMul", {"q", "k"}, {"t"}, {{"trans_b", int64_t{1}}}},
                     {"Add", {"t", "mask"}, {"t"}},
                     {"Softmax", {"t"}, {"t"}},
                     {"BatchMatMul", {"t", "v"}, {"y"}}},
                    {{"q", RandomFloats({2, queries, size})},
                     {"k", RandomFloats({2, keys, size})},
                     {"v", RandomFloats({2, keys, size + 3})},
                     {"mask", mask}},
                    {{"zero", Float(0)}}};
  if (guarded)
    twins.ops.insert(twins.ops.end() - 1, {{"IsNaN", {"t"}, {"nan"}}, {"Where", {"nan", "zero", "t"}, {"t"}}});
  return twins;
}

TEST(FusedAttention, AgreesUnderEveryBroadcast) {
  struct Shapes {
    Shape q, k, v, mask;
  };
  for (const Shapes& s : std::vector<Shapes>{{{2, 3, 50, 17}, {2, 3, 17, 35}, {2, 3, 35, 9}, {2, 1, 1, 35}},
                                             {{130, 32}, {32, 70}, {70, 40}, {130, 70}},
                                             {{2, 1, 5, 4}, {4, 6}, {3, 6, 2}, {5, 1}},
                                             {{1, 4}, {4, 1}, {6, 2}, {2, 3, 6}},
                                             {{3, 0}, {0, 5}, {5, 2}, {}},
                                             {{3, 4}, {4, 0}, {0, 2}, {1}},
                                             {{0, 3, 4}, {4, 5}, {5, 2}, {5}}}) {
    SCOPED_TRACE(StrCat(s.q, s.k, s.v, s.mask));
    const TwinCase twins = {{{"BatchMatMul", {"q", "k"}, {"t"}},
                             {"Scale", {"t"}, {"t"}, {{"scale", 0.7F}}},
                             {"Add", {"mask", "t"}, {"t"}},
                             {"Softmax", {"t"}, {"t"}},
                             {"BatchMatMul", {"t", "v"}, {"y"}}},
                            {{"q", RandomFloats(s.q)},
                             {"k", RandomFloats(s.k)},
                             {"v", RandomFloats(s.v)},
                             {"mask", RandomFloats(s.mask, -9, 0)}}};
    EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("FusedAttention"));
  }
}

TEST(FusedAttention, AgreesOnEveryTail) {
  for (const int64_t queries : {1, 4, 5, 16, 17, 33, 48, 49, 101}) {
    for (const int64_t keys : {1, 7, 128, 129, 300}) {
      SCOPED_TRACE(StrCat(queries, " queries, ", keys, " keys"));
      EXPECT_THAT(ExpectTwinsAgree(Masked(queries, keys, RandomInt(1, 40), RandomFloats({keys}, -30, 30))),
                  ElementsAre("FusedAttention"));
    }
  }
}

TEST(FusedAttention, SkipsOnlyTheKeysThatAreHidden) {
  constexpr int64_t kKeys = 290;
  for (const float hidden : {-kInf, kLowest, -1e4F}) {
    for (const int64_t queries : {1, 3, 150}) {
      const std::vector<std::function<bool(int64_t, int64_t)>> patterns = {
          [&](int64_t query, int64_t key) { return key <= query + kKeys - queries; },
          [](int64_t query, int64_t key) { return key >= query + 130 && key < query + 140; },
          [](int64_t, int64_t key) { return key >= 135; },
          [](int64_t query, int64_t key) { return (query + key) % 7 == 0; },
          // A query that sees no key gives NaN or, unless the mask is just low, the mean of the values.
          [&](int64_t query, int64_t key) { return (query % 5 != 1 || hidden == -1e4F) && key < 20; }};
      for (size_t i = 0; i < 2 * patterns.size(); ++i) {
        SCOPED_TRACE(StrCat("case ", i, " of ", queries, " queries, hidden by ", hidden));
        const Tensor mask = MaskOf(
            queries, kKeys, [&](int64_t query, int64_t key) { return patterns[i / 2](query, key) ? 0 : hidden; });
        EXPECT_THAT(ExpectTwinsAgree(Masked(queries, kKeys, 8, mask, i % 2 != 0)), ElementsAre("FusedAttention"));
      }
    }
  }
}

TEST(FusedAttention, ANaNSpoilsOnlyItsOwnQuery) {
  for (const bool guarded : {false, true}) {
    for (const int64_t queries : {2, 20}) {
      for (const float bad : {kNaN, kInf}) {
        const Tensor mask =
            MaskOf(queries, 200, [&](int64_t query, int64_t key) { return query == 1 && key == 9 ? bad : 0; });
        EXPECT_THAT(ExpectTwinsAgree(Masked(queries, 200, 5, mask, guarded)), ElementsAre("FusedAttention"));
      }
    }
  }
}

TEST(Attention, DecodesGroupsOfEverySize) {
  for (const int64_t group : {1, 2, 3, 5, 16, 17, 36}) {
    for (const int64_t keys : {1, 15, 128, 129, 400}) {
      const int64_t size = RandomInt(1, 80);
      SCOPED_TRACE(StrCat(Shape{group, keys, size}));
      TwinCase twins = {{{"Attention", {"q", "k", "v", "mask"}, {"y"}, {{"softcap", keys % 2 != 0 ? 0.F : 2.F}}}},
                        {{"q", RandomFloats({2, 2 * group, 1, size})},
                         {"k", RandomFloats({2, 2, keys, size})},
                         {"v", RandomFloats({2, 2, keys, RandomInt(1, 140)})},
                         {"mask", RandomFloats({2, keys == 129 ? 2 * group : 1, 1, keys})}}};
      ExpectTwinsAgree(twins);
      float* const mask = twins.feeds["mask"].mutable_data<float>();
      std::fill_n(mask, keys / 2, -kInf);
      mask[keys - 1] = 200;
      twins.feeds["q"].mutable_data<float>()[size] = kNaN;
      ExpectTwinsAgree(twins);
    }
  }
}

TEST(Attention, AgreesWithGroupsLengthsAndMasks) {
  for (int round = 0; round < 32; ++round) {
    SCOPED_TRACE(round);
    const int64_t steps = round % 3 == 0 ? RandomInt(1, 4) : RandomInt(5, 110);
    const int64_t keys = RandomInt(2, 270);
    TwinCase twins = {{{"Attention",
                        {"q", "k", "v", round & 1 ? "mask" : "", "", "", round & 2 ? "lengths" : ""},
                        {"y"},
                        {{"is_causal", int64_t{round >> 2 & 1}}, {"softcap", round & 8 ? 1.5F : 0.F}}}},
                      {{"q", RandomFloats({2, 4, steps, 9})},
                       {"k", RandomFloats({2, 2, keys, 9})},
                       {"v", RandomFloats({2, 2, keys, 18})}}};
    twins.feeds["lengths"] = List({RandomInt(0, keys), RandomInt(0, 1) * keys});
    twins.feeds["mask"] = MaskOf(steps, round & 16 ? keys - 1 : keys, [](int64_t query, int64_t key) {
      return query % 4 == 2 || key < query % 3 ? -kInf : key < 100 ? 0.F : 1.F;
    });
    ExpectTwinsAgree(twins);
  }
}

TEST(Gemv, AgreesOnEveryTail) {
  for (int round = 0; round < 24; ++round) {
    const int64_t m = round % 4 + 1, n = RandomInt(1, round < 16 ? 40 : 1500), k = RandomInt(1, 150);
    const int64_t trans_b = round / 4 % 2;
    SCOPED_TRACE(round);
    ExpectTwinsAgree({{{"BatchMatMul", {"a", "b"}, {"y"}, {{"trans_b", trans_b}}}},
                      {{"a", RandomFloats({2, m, k})}, {"b", RandomFloats({2, trans_b ? n : k, trans_b ? k : n})}}});
  }
}

}  // namespace
}  // namespace caffe2_lite
