// Streams of recurrent operators are compared with ONNX Runtime in python/stream_test.py.
#include "caffe2_lite/stream.h"

#include "caffe2_lite/workspace.pb.h"
#include "predictor/model_files/saved_workspace.h"
#include "tests/support/onnx_files.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Pair;

// y is minus the sum of all that was fed as x.
Predictor Summer() {
  return PredictorOf(ParseOnnx(17, R"(
    g (float[N] x, float[N] sum) => (float[N] y, float[N] next_sum) <float w = {-1}> {
      next_sum = Add(sum, x)
      y = Mul(next_sum, w)
    })"));
}

Stream Sums() { return Stream(Summer(), {.carry = {{"next_sum", "sum"}}}); }
float Add(Stream& stream, float x) { return stream.Run({{"x", Floats({1}, {x})}}).at("y").data<float>()[0]; }

TEST(Stream, CarriesOutputsToInputsFromZeros) {
  Stream stream = Sums();
  EXPECT_THAT(stream.state(), IsEmpty());
  EXPECT_THAT(stream.Run({{"x", Floats({2}, {1, 2})}}), ElementsAre(Pair("y", TensorEq(Floats({2}, {-1, -2})))));
  EXPECT_THAT(stream.Run({{"x", Floats({2}, {1, 2})}}, {.fetch = {"next_sum"}}),
              ElementsAre(Pair("next_sum", TensorEq(Floats({2}, {2, 4})))));
  EXPECT_THAT(stream.state().at("sum").tensor(), TensorEq(Floats({2}, {2, 4})));
  stream.Reset();
  EXPECT_EQ(Add(stream, 5), -5);
}

TEST(Stream, AFedStateTakesThePlaceOfTheCarriedOne) {
  Stream stream = Sums();
  Add(stream, 1);
  stream.Run({{"x", Floats({1}, {1})}, {"sum", Floats({1}, {100})}});
  EXPECT_EQ(Add(stream, 1), -102);
}

TEST(Stream, ACopyGoesOnByItself) {
  Stream stream = Sums();
  Add(stream, 1);
  Stream copy = stream;
  EXPECT_EQ(Add(copy, 10), -11);
  EXPECT_EQ(Add(stream, 2), -3);
}

TEST(Stream, WritingToAResultDoesNotReachTheState) {
  Stream stream = Sums();
  TensorMap results = stream.Run({{"x", Floats({1}, {1})}}, {.fetch = {"next_sum"}});
  results.at("next_sum").mutable_data<float>()[0] = 100;
  EXPECT_EQ(Add(stream, 1), -2);
}

TEST(Stream, SeesReplacedWeights) {
  Predictor predictor = Summer();
  Stream stream(predictor, {.carry = {{"next_sum", "sum"}}});
  Add(stream, 1);
  predictor.ReplaceWeights({{"w", Floats({}, {10})}});
  EXPECT_EQ(Add(stream, 1), 20);
}

TEST(Stream, ACacheBeginsEmptyAndGrows) {
  const Predictor predictor = PredictorOf(ParseOnnx(17, R"(
    g (float[B, T] x, float[B, P] past_key, float[B, P] past_value) => (float[B, Q] new_key, float[B, Q] new_value) {
      new_key = Concat<axis = 1>(past_key, x)
      minus = Neg(x)
      new_value = Concat<axis = 1>(past_value, minus)
    })"));
  Stream stream(predictor, {.carry = {{"new_*", "past_*"}}});
  stream.Run({{"x", Floats({2, 1}, {1, 4})}});
  EXPECT_THAT(stream.Run({{"x", Floats({2, 2}, {2, 3, 5, 6})}}),
              ElementsAre(Pair("new_key", TensorEq(Floats({2, 3}, {1, 2, 3, 4, 5, 6}))),
                          Pair("new_value", TensorEq(Floats({2, 3}, {-1, -2, -3, -4, -5, -6})))));
  EXPECT_THAT(stream.state(), ElementsAre(Key("past_key"), Key("past_value")));
  EXPECT_THAT(ErrorOf([&] { stream.SetState({*stream.state().begin()}); }), HasSubstr("lacks \"past_value\""));
}

TEST(Stream, KeepsItsStateAfterAnError) {
  Stream stream = Sums();
  stream.Run({{"x", Floats({2}, {1, 2})}});
  EXPECT_THAT(ErrorOf([&] { stream.Run({{"x", Floats({3}, {1, 2, 3})}}); }), HasSubstr("Add"));
  EXPECT_THAT(ErrorOf([&] { stream.Run({}, {.until = 0}); }), HasSubstr("takes no `until`"));
  EXPECT_THAT(ErrorOf([&] { stream.SetState({{"sun", Floats({1}, {1})}}); }), HasSubstr("Did you mean \"sum\""));
  EXPECT_THAT(ErrorOf([&] { stream.SetState({{"sum", Int64s({1}, {1})}}); }), HasSubstr("is int64[1]"));
  EXPECT_THAT(stream.state().at("sum").tensor(), TensorEq(Floats({2}, {1, 2})));
}

TEST(Stream, RefusesPairsThatMakeNoSense) {
  const auto error = [](const StreamOptions& options) { return ErrorOf([&] { Stream(Summer(), options); }); };
  EXPECT_THAT(error({}), HasSubstr("has no RNN, LSTM or GRU"));
  EXPECT_THAT(error({{{"next_sun", "sum"}}}), HasSubstr("Did you mean \"next_sum\""));
  EXPECT_THAT(error({{{"sum", "next_sum"}}}), HasSubstr("the output must come first"));
  EXPECT_THAT(error({{{"y", "sum"}, {"next_sum", "sum"}}}), HasSubstr("two outputs are carried to \"sum\""));
  EXPECT_THAT(error({{{"next_*", "sum"}}}), HasSubstr("must have one too"));
  EXPECT_THAT(error({{{"last_*", "*"}}}), HasSubstr("no output like \"last_*\""));
}

TEST(SavedStream, GoesOnWhereItStopped) {
  const ScratchFolder folder;
  Stream stream = Sums();
  Add(stream, 7);
  stream.Save(folder / "state");
  Stream later = Sums();
  later.Restore(folder / "state");
  EXPECT_EQ(Add(later, 1), -8);
}

TEST(SavedStream, AFailedSaveLeavesTheOldFile) {
  const ScratchFolder folder;
  Stream stream = Sums();
  stream.Save(folder / "state");
  const std::string before = ReadFile(folder / "state");
  stream.Run({{"x", RandomFloats({10000})}});
  const FileSizeLimit limit(2000);
  EXPECT_THAT(ErrorOf([&] { stream.Save(folder / "state"); }), HasSubstr("state"));
  EXPECT_EQ(ReadFile(folder / "state"), before);
  EXPECT_THAT(FileNamesIn(folder.path()), ElementsAre("state"));
}

TEST(SavedStream, RefusesOtherFilesAndNewerVersions) {
  const ScratchFolder folder;
  const auto error = [&](const std::string& bytes) {
    return ErrorOf([&] { Sums().Restore(folder.Write("state", bytes)); });
  };
  SavedWorkspaceProto newer;
  newer.set_format_version(3);
  EXPECT_THAT(error(MakeZip({{"workspace.pb", newer.SerializeAsString()}})),
              HasSubstr("format version 3, but this release reads up to 2"));
  EXPECT_THAT(error(MakeZip({{"workspace.pb", "\xff"}})), HasSubstr("truncated or corrupt"));
  EXPECT_THAT(error("text"), HasSubstr("no saved workspace or stream"));
}

TEST(SavedWorkspace, HoldsEveryKindOfBlobUnderAnyName) {
  const ScratchFolder folder;
  const Tensor large = RandomFloats({1000});
  const Tensor words = Tensor::FromValues<std::string>({2}, {"", std::string("a\0\xff", 3)});
  WriteWorkspace({.fed = {{"../\xff\n", large},
                          {"empty", Blob()},
                          {"map", Blob(Blob::Map{words, Int64s({2}, {1, 2})})},
                          {"sequence", Blob(Blob::Sequence{large, Floats({0}, {})})}}},
                 folder / "saved");
  const BlobMap fed = ReadWorkspace(folder / "saved", /*with_nets=*/true).fed;
  EXPECT_THAT(fed.at("../\xff\n").tensor(), TensorEq(large));
  EXPECT_TRUE(fed.at("empty").empty());
  EXPECT_THAT(fed.at("map").map().keys, TensorEq(words));
  EXPECT_THAT(fed.at("map").map().values, TensorEq(Int64s({2}, {1, 2})));
  ASSERT_EQ(fed.at("sequence").sequence().size(), 2);
  EXPECT_THAT(fed.at("sequence").sequence()[0].tensor(), TensorEq(large));
  EXPECT_THAT(fed.at("sequence").sequence()[1].tensor(), TensorEq(Floats({0}, {})));
}

}  // namespace
}  // namespace caffe2_lite
