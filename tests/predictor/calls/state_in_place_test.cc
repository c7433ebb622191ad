// A Stream that updates its state in place, against calls of the plain path that pass the state on by hand.
#include <string>
#include <thread>
#include <vector>

#include "caffe2_lite/execution/planner.h"
#include "caffe2_lite/stream.h"
#include "tests/support/decoders.h"
#include "tests/support/onnx_files.h"
#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::HasSubstr;

// The same calls of a Stream and of the plain path.
class Twins {
 public:
  explicit Twins(const Decoder& decoder)
      : decoder_(decoder), plain_(decoder.Load({.optimize = false})), stream_(decoder.Load(), {decoder.carry}) {}

  void Feed(int64_t count, const RunOptions& options = {}) {
    TensorMap inputs = decoder_.inputs(length_, count);
    const TensorMap actual = stream_.Run(inputs, options);
    inputs.insert(state_.begin(), state_.end());
    const RunOptions all = {.fetch = {"*"}};
    // A new Stream supplies the first state.
    const TensorMap expected =
        length_ == 0 ? Stream(plain_, {decoder_.carry}).Run(inputs, all) : plain_.Run(inputs, all);
    for (const auto& [name, tensor] : actual) EXPECT_THAT(tensor, Near(expected.at(name))) << name << " at " << length_;
    for (const auto& [output, input] : decoder_.carry) state_[input] = expected.at(output);
    length_ += count;
  }

  void FailLate() {
    TensorMap inputs = decoder_.inputs(length_, 1);
    inputs["pick"] = Int64s({1}, {9});
    EXPECT_THAT(ErrorOf([&] { stream_.Run(inputs); }), HasSubstr("Gather"));
  }

  void ExpectState(const BlobMap& state) const {
    for (const auto& [name, expected] : state_) EXPECT_THAT(state.at(name).tensor(), Near(expected)) << name;
  }
  void ExpectState() const { ExpectState(stream_.state()); }

  Stream& stream() { return stream_; }

 private:
  testing::Matcher<const Tensor&> Near(const Tensor& expected) const {
    return TensorNear(expected, decoder_.tolerance, decoder_.tolerance);
  }

  Decoder decoder_;
  Predictor plain_;
  Stream stream_;
  TensorMap state_;
  int64_t length_ = 0;
};

class AnyDecoder : public testing::TestWithParam<Decoder> {};
INSTANTIATE_TEST_SUITE_P(Suitable, AnyDecoder, testing::ValuesIn(InPlaceDecoders()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(NearMiss, AnyDecoder, testing::ValuesIn(NearMissDecoders()),
                         testing::PrintToStringParamName());

TEST_P(AnyDecoder, AgreesWithThePlainPathAsItsCapacityGrows) {
  Twins twins(GetParam());
  for (int token = 0; token < 35; ++token) twins.Feed(1);
  for (const int64_t count : {7, 7, 0, 1, 7, 60, 1}) twins.Feed(count);
  twins.ExpectState();
}

TEST_P(AnyDecoder, ALateErrorLeavesTheStateUnchanged) {
  Twins twins(GetParam());
  for (const int64_t count : {14, 1, 1, 1}) {
    twins.Feed(count);
    twins.FailLate();
    twins.ExpectState();
  }
}

TEST_P(AnyDecoder, CopiesAndTheStateThatWasTakenStayIndependent) {
  Twins twins(GetParam());
  for (const int64_t count : {3, 1, 1}) twins.Feed(count);
  const BlobMap taken = twins.stream().state();
  Twins copy = twins;
  const Twins resting = twins;
  for (int token = 0; token < 3; ++token) {
    twins.Feed(1);
    copy.Feed(1);
  }
  twins.ExpectState();
  copy.ExpectState();
  resting.ExpectState(taken);

  Twins resumed = resting;
  resumed.stream().SetState(taken);
  resumed.Feed(1);
  resumed.ExpectState();
  resting.ExpectState();
}

TEST_P(AnyDecoder, GoesOnFromASavedState) {
  const ScratchFolder folder;
  Twins twins(GetParam());
  for (const int64_t count : {3, 1, 1}) twins.Feed(count);
  twins.stream().Save(folder / "state");
  twins.stream().Reset();
  twins.stream().Restore(folder / "state");
  for (const int64_t count : {1, 1}) twins.Feed(count);
  twins.ExpectState();
}

TEST_P(AnyDecoder, AnyBlobCanBeFetched) {
  Twins twins(GetParam());
  twins.Feed(3);
  for (const std::string name : {"keys", "values", "past_k", "k", "attended", "y"}) {
    for (int token = 0; token < 3; ++token) twins.Feed(1, {.fetch = {name}});
  }
  twins.ExpectState();
}

TEST_P(AnyDecoder, CopiesRunOnThreadsAtOnce) {
  Twins twins(GetParam());
  for (const int64_t count : {3, 1, 1}) twins.Feed(count);
  std::vector<TensorMap> inputs;
  std::vector<Tensor> expected;
  for (int i = 0; i < 3; ++i) {
    inputs.push_back(GetParam().inputs(5, 1));
    expected.push_back(Stream(twins.stream()).Run(inputs.back()).at("y"));
  }
  std::vector<std::jthread> threads;
  threads.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    threads.emplace_back([&, i] {
      for (int round = 0; round < 10; ++round)
        EXPECT_THAT(Stream(twins.stream()).Run(inputs[i]).at("y"), TensorEq(expected[i]));
    });
  }
}

class SuitableDecoder : public testing::TestWithParam<Decoder> {};
INSTANTIATE_TEST_SUITE_P(Each, SuitableDecoder, testing::ValuesIn(InPlaceDecoders()),
                         testing::PrintToStringParamName());

// The lengths pass several capacities.
TEST_P(SuitableDecoder, ATokenMakesNoPlan) {
  Stream stream(GetParam().Load(), {GetParam().carry});
  stream.Run(GetParam().inputs(0, 5));
  for (int64_t length = 5; length < 7; ++length) stream.Run(GetParam().inputs(length, 1));
  const int64_t plans = PlansMade();
  for (int64_t length = 7; length < 100; ++length) stream.Run(GetParam().inputs(length, 1));
  EXPECT_EQ(PlansMade(), plans);
}

TEST_P(SuitableDecoder, GivesTheBitsOfCallsWithoutAStream) {
  const Predictor predictor = GetParam().Load();
  Stream stream(predictor, {GetParam().carry});
  stream.Run(GetParam().inputs(0, 3));
  TensorMap state;
  for (const auto& [name, blob] : stream.state()) state[name] = blob.tensor();
  for (int64_t length = 3; length < 20; ++length) {
    TensorMap inputs = GetParam().inputs(length, 1);
    const Tensor y = stream.Run(inputs).at("y");
    inputs.merge(state);
    const TensorMap expected = predictor.Run(inputs);
    EXPECT_THAT(y, TensorEq(expected.at("y")));
    for (const auto& [output, input] : GetParam().carry) state[input] = expected.at(output);
  }
}

}  // namespace
}  // namespace caffe2_lite
