#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::HasSubstr;

Tensor Table() { return Floats({3, 2}, {1, 2, 10, 20, 100, 200}); }

TEST(SparseLengthsSum, AddsTheRowsOfEachBag) {
  const Tensor indices = Int32s({3}, {2, 0, 2});
  const Tensor lengths = Int64s({3}, {2, 0, 1});
  EXPECT_THAT(RunOp("SparseLengthsSum", {Table(), indices, lengths}),
              TensorEq(Floats({3, 2}, {101, 202, 0, 0, 100, 200})));
  EXPECT_THAT(RunOp("SparseLengthsSum", {Table(), indices, lengths, Floats({3}, {1, 5, -1})}),
              TensorEq(Floats({3, 2}, {105, 210, 0, 0, -100, -200})));
  EXPECT_THAT(RunOp("SparseLengthsSum", {Table(), Int32s({0}, {}), Int32s({1}, {0})}),
              TensorEq(Floats({1, 2}, {0, 0})));
  EXPECT_THAT(RunOp("SparseLengthsSum", {Table(), Int32s({0}, {}), Int32s({0}, {})}), TensorEq(Floats({0, 2}, {})));
}

TEST(SparseLengthsSum, ChecksItsLists) {
  const auto error = [](const Tensor& indices, const Tensor& lengths, const std::optional<Tensor>& weights = {}) {
    return ErrorOf([&] { RunOp("SparseLengthsSum", {Table(), indices, lengths, weights}); });
  };
  EXPECT_THAT(error(Int32s({1}, {3}), Int32s({1}, {1})), HasSubstr("3"));
  EXPECT_THAT(error(Int32s({1}, {0}), Int32s({1}, {2})), HasSubstr("add up to 2 but there are 1"));
  EXPECT_THAT(error(Int32s({1}, {0}), Int32s({2}, {2, -1})), HasSubstr("length 1 is -1"));
  EXPECT_THAT(error(Int32s({1, 1}, {0}), Int32s({1}, {1})), HasSubstr("must be a list"));
  EXPECT_THAT(error(Int32s({1}, {0}), Int32s({1}, {1}), Floats({2}, {1, 1})), HasSubstr("one weight for each"));
}

}  // namespace
}  // namespace caffe2_lite
