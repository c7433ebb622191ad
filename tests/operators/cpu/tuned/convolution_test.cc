// The tuned convolutions and pools against their plain twins, on odd, empty and tail sizes.
#include <algorithm>
#include <numeric>

#include "operators/nn/pool.h"
#include "operators/rewrites/match.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::Not;

// Conv, a residual that has the same shape because it is the same Conv, and an activation. The input is fed with its
// channels last, as if from another convolution.
void ExpectConvTwinsAgree(const Shape& x, const Shape& w, const Args& args, const char* activation = "Relu",
                          const std::string& type = "Conv") {
  SCOPED_TRACE(StrCat(x, " * ", w));
  const int64_t depth = NumElements(ShapeView(w).subspan(1));
  const int64_t outputs = type == "Conv" ? w[0] : w[1] * args.Int("group", 1);
  const Shape to_first = ToChannelsFirst(static_cast<int>(x.size()));
  const TwinCase twins = {{{"Transpose", {"last"}, {"x"}, {{"perm", to_first}}},
                           {type, {"x", "v"}, {"residual"}, args},
                           {type, {"x", "w", "b"}, {"t"}, args},
                           {"Add", {"t", "residual"}, {"t"}},
                           {activation, {"t"}, {"y"}}},
                          {{"last", RandomFloats(Permute(x, InversePermutation(to_first)))}},
                          {{"v", Weights(w, depth)}, {"w", Weights(w, depth)}, {"b", RandomFloats({outputs})}}};
  // Small groups may stay channels first.
  const bool has_small_groups = args.Int("group", 1) > 1 && outputs / args.Int("group", 1) < 8;
  const std::vector<std::string> types = ExpectTwinsAgree(has_small_groups ? NearMiss(twins) : twins);
  if (has_small_groups && std::ranges::count(types, type) > 0) return;
  EXPECT_THAT(types, AllOf(Contains("ChannelsLast" + type), Not(Contains("Add")), Not(Contains(activation))));
}

// A random window, and an input that it fits.
struct RandomWindow {
  RandomWindow(int64_t batch, int64_t channels) : x({batch, channels}) {
    const int64_t rank = RandomInt(1, 3);
    Shape strides, dilations, pads(2 * rank);
    for (int64_t& pad : pads) pad = RandomInt(0, 2);
    for (int64_t i = 0; i < rank; ++i) {
      kernel.push_back(RandomInt(1, 3));
      strides.push_back(RandomInt(1, 3));
      dilations.push_back(RandomInt(1, 2));
      x.push_back((kernel[i] - 1) * dilations[i] + RandomInt(1, 24 / rank / rank + 1));
    }
    args = {{"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  Shape x;
  Shape kernel;
  Args args;
};

TEST(ChannelsLastConv, AgreesOnRandomWindows) {
  for (int round = 0; round < 90; ++round) {
    const bool depthwise = round % 3 == 0;
    const int64_t groups = depthwise ? RandomInt(1, 35) : round % 3 == 1 ? 1 : RandomInt(2, 3);
    const int64_t inputs = depthwise ? 1 : RandomInt(0, 6);
    RandomWindow window(RandomInt(0, 5) / 2, groups * inputs);
    Shape w = {groups * (depthwise ? 1 : RandomInt(1, 20)), inputs};
    w.insert(w.end(), window.kernel.begin(), window.kernel.end());
    window.args.Set("group", groups);
    ExpectConvTwinsAgree(window.x, w, window.args, round % 2 == 0 ? "Relu" : "Sigmoid");
  }
}

TEST(ChannelsLastConv, AgreesOnLongSumsAndManyPixels) {
  ExpectConvTwinsAgree({1, 180, 5, 5}, {20, 180, 3, 3}, {{"pads", Shape{1, 1, 1, 1}}});
  ExpectConvTwinsAgree({1, 70, 7, 7}, {9, 70, 3, 3}, {{"dilations", Shape{2, 2}}});
  ExpectConvTwinsAgree({1, 7, 9001}, {3, 7, 3}, {{"pads", Shape{2500, 1}}});
  ExpectConvTwinsAgree({1, 3, 99, 130}, {5, 3, 3, 3}, {{"pads", Shape{1, 2, 3, 4}}});
  ExpectConvTwinsAgree({1, 35, 1001}, {35, 1, 9}, {{"group", int64_t{35}}});
  ExpectConvTwinsAgree({2, 24, 40, 41}, {33, 24, 1, 1}, {});
  ExpectConvTwinsAgree({2, 12, 19, 21}, {15, 4, 1, 1}, {{"group", int64_t{3}}});
  ExpectConvTwinsAgree({2, 12, 19, 21}, {15, 4, 3, 2}, {{"group", int64_t{3}}});
  ExpectConvTwinsAgree({2, 20, 40, 41}, {20, 1, 3, 3}, {{"group", int64_t{20}}, {"auto_pad", "SAME_LOWER"}});
}

TEST(ChannelsLastConv, AgreesOnWinogradTiles) {
  ExpectConvTwinsAgree({1, 16, 12, 12}, {16, 16, 3, 3}, {{"pads", Shape{1, 1, 1, 1}}});
  ExpectConvTwinsAgree({2, 19, 13, 15}, {5, 19, 3, 3}, {}, "Sigmoid");
  ExpectConvTwinsAgree({1, 33, 9, 11}, {70, 33, 3, 3}, {{"pads", Shape{2, 0, 3, 1}}});
  ExpectConvTwinsAgree({3, 40, 46, 45}, {48, 40, 3, 3}, {{"pads", Shape{1, 1, 1, 1}}});
}

TEST(ChannelsLastConv, AgreesOnDilatedWinogradTiles) {
  ExpectConvTwinsAgree({2, 17, 19, 23}, {18, 17, 3, 3}, {{"dilations", Shape{2, 3}}, {"pads", Shape{2, 3, 2, 3}}},
                       "Tanh");
  ExpectConvTwinsAgree({1, 16, 30, 9}, {5, 16, 3, 3}, {{"dilations", Shape{5, 1}}, {"pads", Shape{0, 1, 3, 1}}});
  ExpectConvTwinsAgree({1, 20, 8, 7}, {20, 20, 3, 3}, {{"dilations", Shape{2, 2}}, {"pads", Shape{2, 2, 2, 2}}});
}

TEST(ChannelsLastConv, AgreesOnAFewWinogradTiles) {
  ExpectConvTwinsAgree({1, 16, 7, 7}, {16, 16, 3, 3}, {{"pads", Shape{1, 1, 1, 1}}});
  ExpectConvTwinsAgree({3, 75, 11, 11}, {21, 75, 3, 3}, {}, "Sigmoid");
  ExpectConvTwinsAgree({2, 33, 4, 9}, {70, 33, 3, 3}, {{"pads", Shape{2, 0, 2, 1}}});
  ExpectConvTwinsAgree({11, 130, 8, 8}, {5, 130, 3, 3}, {});
  ExpectConvTwinsAgree({1, 256, 10, 13}, {257, 256, 3, 3}, {{"pads", Shape{1, 1, 1, 1}}});
}

TEST(ChannelsLastConv, AgreesOnLineTilesOfEveryFilterAndStride) {
  for (int64_t taps = 2; taps <= 14; ++taps) {
    for (const int64_t stride : {1, 2, 3}) {
      const int64_t dilation = stride == 1 ? 1 + taps % 3 * 2 : 1;
      const Args args = {{"strides", Shape{stride}},
                         {"dilations", Shape{dilation}},
                         {"pads", Shape{RandomInt(0, 20), RandomInt(0, 20)}}};
      const int64_t inputs = RandomInt(60, 70);
      ExpectConvTwinsAgree({RandomInt(1, 2), inputs, RandomInt(150, 190) * stride}, {RandomInt(80, 99), inputs, taps},
                           args, taps % 2 == 0 ? "Relu" : "Sigmoid");
    }
  }
  ExpectConvTwinsAgree({3, 17, 2101}, {19, 17, 11}, {{"pads", Shape{5, 5}}}, "Tanh");
  ExpectConvTwinsAgree({1, 33, 1500}, {35, 33, 7}, {{"dilations", Shape{64}}, {"pads", Shape{384, 0}}}, "Tanh");
}

TEST(ChannelsLastConv, AgreesOnLineTilesOfRowsAndPlanes) {
  ExpectConvTwinsAgree({2, 17, 15, 21}, {18, 17, 5, 5}, {{"pads", Shape{2, 1, 2, 3}}}, "Tanh");
  ExpectConvTwinsAgree({1, 16, 8, 410}, {17, 16, 7, 2}, {{"pads", Shape{3, 0, 3, 1}}, {"strides", Shape{1, 2}}});
  ExpectConvTwinsAgree({2, 33, 9, 19}, {35, 33, 1, 7}, {{"pads", Shape{0, 3, 0, 3}}}, "Sigmoid");
  ExpectConvTwinsAgree({1, 40, 157, 1}, {41, 40, 5, 1}, {});
  ExpectConvTwinsAgree({1, 18, 23, 13}, {33, 18, 5, 3}, {{"dilations", Shape{3, 2}}, {"pads", Shape{6, 2, 6, 2}}},
                       "Tanh");
  ExpectConvTwinsAgree({1, 70, 31, 15}, {130, 70, 3, 3}, {{"strides", Shape{2, 2}}, {"pads", Shape{1, 1, 1, 1}}});
  ExpectConvTwinsAgree({2, 17, 7, 6, 9}, {19, 17, 3, 3, 3}, {{"pads", Shape{1, 1, 1, 1, 0, 2}}}, "Sigmoid");
  ExpectConvTwinsAgree({1, 32, 3, 8, 9}, {33, 32, 1, 3, 3}, {{"pads", Shape{0, 1, 1, 0, 1, 1}}});
}

TEST(ChannelsLastConv, AgreesOnFewOutputs) {
  for (int64_t outputs = 1; outputs <= 9; ++outputs) {
    const int64_t inputs = RandomInt(15, 40);
    ExpectConvTwinsAgree({2, inputs, 9, RandomInt(5, 20)}, {outputs, inputs, 3, 2},
                         {{"pads", Shape{1, 0, 2, 1}}, {"dilations", Shape{1, 1 + outputs % 2}}},
                         outputs % 2 == 0 ? "Relu" : "Sigmoid");
  }
  ExpectConvTwinsAgree({1, 33, 3001}, {1, 33, 7}, {{"pads", Shape{3, 3}}}, "Tanh");
  ExpectConvTwinsAgree({1, 70, 9, 9}, {4, 35, 1, 1}, {{"group", int64_t{2}}});
}

TEST(ChannelsLastConv, AgreesInSmallGroupsOnEveryRowOfTaps) {
  for (int round = 0; round < 70; ++round) {
    const int64_t group = round % 2 == 0 ? 1 : int64_t{2} << round / 2 % 4;
    const int64_t groups = RandomInt(2, 2 + 70 / group);
    const Shape kernel = {RandomInt(1, 3), 1 + round % 15};
    const Shape dilations = {RandomInt(1, 2), RandomInt(0, 3) == 0 ? 3 : 1};
    const Args args = {{"group", groups},
                       {"strides", Shape{RandomInt(1, 2), RandomInt(0, 7) / 3 + 1}},
                       {"dilations", dilations},
                       {"pads", Shape{RandomInt(0, 3), RandomInt(0, 10), RandomInt(0, 3), RandomInt(0, 10)}}};
    const Shape x = {RandomInt(1, 2), groups * group, (kernel[0] - 1) * dilations[0] + RandomInt(1, 3),
                     (kernel[1] - 1) * dilations[1] + RandomInt(1, 30)};
    ExpectConvTwinsAgree(x, {x[1], group, kernel[0], kernel[1]}, args, round % 3 == 0 ? "Sigmoid" : "Relu");
  }
  ExpectConvTwinsAgree({1, 150, 30, 31}, {150, 1, 3, 3}, {{"group", int64_t{150}}});
}

TEST(ChannelsLastConv, KeepsAnInfinityInsideItsWindowsAndItsGroup) {
  Tensor x = RandomFloats({1, 24, 3, 20});
  x.mutable_data<float>()[(5 * 3 + 1) * 20 + 9] = kInf;
  for (const int64_t group : {1, 4}) {
    ExpectTwinsAgree({{{"Conv", {"x", "w"}, {"y"}, {{"group", 24 / group}, {"pads", Shape{1, 1, 1, 1}}}}},
                      {{"x", x}},
                      {{"w", RandomFloats({24, group, 3, 3})}}});
  }
}

// An inverted residual block: a convolution to more channels, a depthwise one and a pointwise one back.
TwinCase InvertedBlock(const Shape& x, int64_t wide, const Shape& kernel, Args depthwise, int64_t first_kernel = 1) {
  depthwise.Set("group", wide);
  const int64_t pad = first_kernel / 2;
  return {{{"Conv", {"x", "w0", "b0"}, {"expanded"}, {{"pads", Shape{pad, pad, pad, pad}}}},
           {"Sigmoid", {"expanded"}, {"expanded"}},
           {"Conv", {"expanded", "w1", "b1"}, {"slid"}, std::move(depthwise), "depthwise"},
           {"Relu", {"slid"}, {"slid"}},
           {"Conv", {"slid", "w2"}, {"y"}}},
          {{"x", RandomFloats(x)}},
          {{"w0", Weights({wide, x[1], first_kernel, first_kernel}, x[1])},
           {"b0", RandomFloats({wide})},
           {"w1", Weights({wide, 1, kernel[0], kernel[1]}, kernel[0] * kernel[1])},
           {"b1", RandomFloats({wide})},
           {"w2", Weights({x[1], wide, 1, 1}, wide)}}};
}

const Args kSamePads = {{"auto_pad", "SAME_UPPER"}};
const auto kOneChain = ElementsAre("Transpose", "ChannelsLastConvChain", "Transpose");

TEST(ChannelsLastConvChain, AgreesAcrossBandsPanelsAndImages) {
  for (int round = 0; round < 16; ++round) {
    const Shape kernel = {RandomInt(1, 5), RandomInt(1, 3)};
    const Args args = {{"strides", Shape{RandomInt(1, 3), RandomInt(1, 2)}},
                       {"dilations", Shape{RandomInt(1, 2), 1}},
                       {"pads", Shape{RandomInt(0, 9), RandomInt(0, 2), RandomInt(0, 9), RandomInt(0, 2)}}};
    const Shape x = {round == 0 ? 0 : RandomInt(1, 2), 3, RandomInt(9, 30), round % 2 == 0 ? 101 : RandomInt(3, 9)};
    SCOPED_TRACE(round);
    EXPECT_THAT(ExpectTwinsAgree(InvertedBlock(x, RandomInt(8, 150), kernel, args, round % 3 == 0 ? 3 : 1)), kOneChain);
  }
}

TEST(ChannelsLastConvChain, AddsTheBlocksInput) {
  TwinCase block = InvertedBlock({2, 5, 17, 90}, 70, {3, 3}, kSamePads);
  block.ops.insert(block.ops.end(), {{"Add", {"x", "y"}, {"y"}}, {"Tanh", {"y"}, {"y"}}});
  EXPECT_THAT(ExpectTwinsAgree(block), kOneChain);
}

TEST(ChannelsLastConvChain, BreaksAtABlobThatIsFetched) {
  TwinCase block = InvertedBlock({2, 5, 17, 90}, 70, {3, 3}, kSamePads);
  block.outputs = {"y", "expanded"};
  EXPECT_THAT(ExpectTwinsAgree(block), IsSupersetOf({"ChannelsLastConv", "ChannelsLastConvChain"}));
  block.outputs = {"y", "slid"};
  EXPECT_THAT(ExpectTwinsAgree(block), IsSupersetOf({"ChannelsLastConvChain", "ChannelsLastConv"}));
  block.outputs = {"y", "expanded", "slid"};
  EXPECT_THAT(ExpectTwinsAgree(block), Not(Contains("ChannelsLastConvChain")));
}

TEST(ChannelsLastConvChain, LeavesOutAProjectionThatStridesOrPads) {
  for (const Args& args : {Args{{"strides", Shape{1, 2}}}, Args{{"pads", Shape{0, 1, 0, 0}}}}) {
    TwinCase block = InvertedBlock({1, 5, 6, 7}, 20, {3, 3}, kSamePads);
    block.ops.back().args = args;
    EXPECT_THAT(ExpectTwinsAgree(block), Contains("ChannelsLastConv"));
  }
}

TEST(ChannelsLastConvChain, NamesTheLinkThatIsAtFault) {
  const TwinCase block = InvertedBlock({1, 5, 2, 7}, 20, {3, 3}, {});
  const Net net = {.name = "block", .ops = block.ops, .outputs = block.outputs};
  EXPECT_THAT([&] { CompiledNet(net, block.feeds, block.constants, kTuned).Run(block.feeds); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("Conv \"depthwise\"")));
}

TEST(ChannelsLastConvTranspose, AgreesOnRandomWindows) {
  for (int round = 0; round < 30; ++round) {
    RandomWindow window(RandomInt(0, 5) / 2, RandomInt(0, 6));
    for (size_t i = 2; i < window.x.size(); ++i) window.x[i] += 4;  // More than the padding crops.
    Shape w = {window.x[1], round == 0 ? 131 : RandomInt(1, 20)};
    w.insert(w.end(), window.kernel.begin(), window.kernel.end());
    ExpectConvTwinsAgree(window.x, w, window.args, round % 2 == 0 ? "Relu" : "Sigmoid", "ConvTranspose");
  }
}

TEST(ChannelsLastConvTranspose, AgreesOnEveryPhase) {
  for (int round = 0; round < 90; ++round) {
    const int64_t groups = round % 3 == 0 ? 1 : RandomInt(2, 19);
    const int64_t inputs = round % 3 == 1 ? 1 : RandomInt(1, 20);
    const int64_t outputs = round % 3 == 1 ? 1 : RandomInt(1, 12);
    const Shape strides = {RandomInt(1, 3), RandomInt(1, 5)};
    const Args args = {{"group", groups},
                       {"strides", strides},
                       {"dilations", Shape{RandomInt(1, 2), RandomInt(0, 2) == 0 ? RandomInt(2, 4) : 1}},
                       {"output_padding", Shape{RandomInt(0, strides[0] - 1), RandomInt(0, strides[1] - 1)}},
                       {"pads", Shape{RandomInt(0, 1), RandomInt(0, 4), RandomInt(0, 1), RandomInt(0, 4)}}};
    ExpectConvTwinsAgree({RandomInt(1, 2), groups * inputs, RandomInt(3, 6), RandomInt(9, 14)},
                         {groups * inputs, outputs, RandomInt(1, 4), RandomInt(1, 9)}, args,
                         round % 2 == 0 ? "Relu" : "Sigmoid", "ConvTranspose");
  }
  const Args upsampling = {{"strides", Shape{4}}, {"pads", Shape{2, 2}}};
  ExpectConvTwinsAgree({2, 33, 1201}, {33, 17, 8}, upsampling, "Tanh", "ConvTranspose");
  ExpectConvTwinsAgree({1, 9, 3}, {9, 17, 2}, {{"strides", Shape{2}}, {"output_shape", Shape{7}}}, "Tanh",
                       "ConvTranspose");
  ExpectConvTwinsAgree({2, 90, 1, 2}, {90, 131, 4, 4}, {}, "Sigmoid", "ConvTranspose");
}

TEST(ChannelsLastConvTranspose, KeepsAnInfinityInsideItsPatch) {
  Tensor x = RandomFloats({1, 20, 9, 9});
  x.mutable_data<float>()[(5 * 9 + 4) * 9 + 3] = kInf;
  for (const auto& [groups, outputs] : {std::pair<int64_t, int64_t>{1, 1}, {1, 9}, {2, 9}, {20, 1}}) {
    ExpectTwinsAgree({{{"ConvTranspose", {"x", "w"}, {"y"}, {{"group", groups}, {"strides", Shape{2, 2}}}}},
                      {{"x", x}},
                      {{"w", RandomFloats({20, outputs, 3, 3})}}});
  }
}

TEST(Conv, AgreesOnPlanes) {
  for (int round = 0; round < 80; ++round) {
    const bool transposed = round % 2 == 0;
    const int64_t groups = RandomInt(1, 3);
    const int64_t inputs = RandomInt(1, 4);
    const int64_t outputs = RandomInt(1, 14);
    RandomWindow window(RandomInt(1, 2), groups * inputs);
    for (size_t i = 2; i < window.x.size(); ++i) window.x[i] += 4;
    window.x.back() += window.x.size() == 3 ? RandomInt(6, 2000) : RandomInt(6, 30);
    Shape strides = window.args.Ints("strides");
    if (!transposed) strides.back() = 1;
    window.args.Set("strides", strides);
    window.args.Set("group", groups);
    if (round % 4 < 2) window.args.Set("pads", Shape(2 * strides.size(), 0));
    Shape w = transposed ? Shape{groups * inputs, outputs} : Shape{groups * outputs, inputs};
    w.insert(w.end(), window.kernel.begin(), window.kernel.end());
    Tensor x = RandomFloats(window.x);
    x.mutable_data<float>()[RandomInt(0, x.size() - 1)] = kNaN;
    SCOPED_TRACE(StrCat(window.x, " * ", w));
    ExpectTwinsAgree({{{transposed ? "ConvTranspose" : "Conv", {"x", "w", "b"}, {"y"}, window.args}},
                      {{"x", x}, {"w", RandomFloats(w)}, {"b", RandomFloats({groups * outputs})}}});
  }
}

TEST(Conv, DoesNotWriteOutWidePadding) {
  const Args args = {{"pads", Shape(4, 500'000)}, {"dilations", Shape(2, 500'000)}};
  ExpectTwinsAgree(
      {{{"Conv", {"x", "w"}, {"y"}, args}}, {{"x", RandomFloats({1, 1, 8, 8})}, {"w", RandomFloats({1, 1, 3, 3})}}});
}

TEST(Conv, StaysChannelsFirstWithFewOutputs) {
  const auto layer = [](int64_t outputs) {
    return TwinCase{
        {{"Conv", {"x", "w"}, {"y"}}}, {{"x", RandomFloats({1, 9, 5, 20})}}, {{"w", Weights({outputs, 9, 3, 3}, 81)}}};
  };
  ExpectTwinsAgree(
      {{{"Conv", {"x", "w"}, {"y"}}}, {{"x", RandomFloats({2, 3, 21, 1})}}, {{"w", Weights({2, 3, 5, 1}, 15)}}});
  EXPECT_THAT(ExpectTwinsAgree(layer(3)), ElementsAre("Conv"));
  EXPECT_THAT(ExpectTwinsAgree(layer(8)), Contains("ChannelsLastConv"));
}

// An image becomes tokens, and those an image of the given shape.
TwinCase ThroughTokens(const Shape& tokens, const Shape& image) {
  return {.ops = {{"Conv", {"x", "w"}, {"a"}},
                  {"Reshape", {"a", "tokens"}, {"b"}, {{"allowzero", int64_t{0}}}},
                  {"Transpose", {"b"}, {"c"}, {{"perm", Shape{0, 2, 1}}}},
                  {"Transpose", {"c"}, {"d"}, {{"perm", Shape{0, 2, 1}}}},
                  {"Reshape", {"d", "image"}, {"e"}},
                  {"Conv", {"e", "w"}, {"y"}}},
          .feeds = {{"x", RandomFloats({2, 9, 3, 6})}},
          .constants = {{"w", Weights({9, 9, 1, 1}, 9)},
                        {"tokens", Tensor::FromValues({3}, tokens)},
                        {"image", Tensor::FromValues({4}, image)}},
          .outputs = {"y", "c"},
          .rewrite = "reshape-to-channels-last"};
}

TEST(ChannelsLastReshape, LeavesNoTransposeBetweenImagesAndTokens) {
  EXPECT_EQ(std::ranges::count(ExpectTwinsAgree(ThroughTokens({0, 9, -1}, {2, 0, 2, 9})), "Transpose"), 2);
}

TEST(ChannelsLastReshape, MovesElementsIfTheBatchChanges) { ExpectTwinsAgree(ThroughTokens({1, 9, -1}, {3, 9, 2, 6})); }

TEST(ChannelsLastReshape, IsDeclinedIfTheChannelsChange) {
  ExpectTwinsAgree(NearMiss(ThroughTokens({2, 18, -1}, {2, 9, 2, 9})));
}

TEST(Conv, AgreesWithFedWeights) {
  for (const char* type : {"Conv", "ConvTranspose"}) {
    ExpectTwinsAgree(
        {{{type, {"x", "w", "b"}, {"y"}, {{"strides", Shape{2, 1}}, {"pads", Shape{1, 0, 0, 1}}}}},
         {{"x", RandomFloats({2, 5, 9, 7})}, {"w", RandomFloats({5, 5, 2, 3})}, {"b", RandomFloats({5})}}});
  }
}

TEST(ChannelsLastPool, AgreesOnRandomWindows) {
  for (int round = 0; round < 60; ++round) {
    const PoolType& type = kPoolTypes[round % std::size(kPoolTypes)];
    RandomWindow window(RandomInt(0, 5) / 2, RandomInt(1, 35));
    window.args.Set("ceil_mode", RandomInt(0, 1));
    if (!type.is_max) window.args.Set("count_include_pad", RandomInt(0, 1));
    Shape to_last(window.x.size());
    std::iota(to_last.begin() + 1, to_last.end(), 2);
    to_last.back() = 1;
    Tensor x = RandomFloats(Permute(window.x, to_last));
    if (x.size() > 0) x.mutable_data<float>()[RandomInt(0, x.size() - 1)] = kNaN;
    SCOPED_TRACE(round);
    EXPECT_THAT(ExpectTwinsAgree({{{"Transpose", {"x"}, {"t"}, {{"perm", InversePermutation(to_last)}}},
                                   {std::string(type.name), {"t"}, {"y"}, type.is_global ? Args{} : window.args}},
                                  {{"x", x}}}),
                ElementsAre(StrCat("ChannelsLast", type.name), "Transpose"));
  }
}

}  // namespace
}  // namespace caffe2_lite
