// The shared drivers, on shapes chosen to reach their tails, blocks and thread boundaries. The expected values come
// from direct index arithmetic.
#include <algorithm>
#include <array>
#include <limits>

#include "operators/common/arithmetic.h"
#include "operators/common/converter.h"
#include "operators/common/transposer.h"
#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

const Options kThreaded = {.threads = 3};

// The offset of the element at a row-major position of `shape`, under other strides.
int64_t OffsetAt(int64_t position, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    offset += position % shape[axis] * strides[axis];
  return offset;
}

Tensor ReadAs(const Tensor& x, const Shape& shape, const Shape& strides) {
  std::vector<float> values(NumElements(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = x.data<float>()[OffsetAt(i, shape, strides)];
  return Floats(shape, values);
}

Tensor Stretched(const Tensor& x, const Shape& shape) { return ReadAs(x, shape, BroadcastStrides(x.shape(), shape)); }

TEST(BroadcastTest, AddsAnyShapesOnAnyNumberOfThreads) {
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{}, {}},         {{5}, {}},          {{3, 1}, {4}},          {{2, 1, 3, 1}, {5, 1, 4}}, {{2, 3, 4}, {3, 4}},
      {{0, 3}, {1, 3}}, {{70001}, {70001}}, {{7, 1, 101}, {99, 1}}, {Shape(70, 1), {2, 3}}};
  for (const auto& [a_shape, b_shape] : cases) {
    const Tensor a = RandomFloats(a_shape);
    const Tensor b = RandomFloats(b_shape);
    const Shape shape = BroadcastShapes(a_shape, b_shape);
    Tensor expected = Stretched(a, shape);
    const Tensor addend = Stretched(b, shape);
    for (int64_t i = 0; i < expected.size(); ++i) expected.mutable_data<float>()[i] += addend.data<float>()[i];

    for (const bool tuned : {false, true}) {
      Tensor sum(DType::kFloat32, shape);
      PrepareFloatAdd(a_shape, b_shape, tuned)({a.raw_data(), b.raw_data()}, sum.mutable_raw_data(), tuned ? 3 : 1);
      EXPECT_THAT(sum, TensorEq(expected)) << StrCat(a_shape, " + ", b_shape);
    }
  }
}

// Short rows are joined into blocks, for which an operand that is broadcast within them is spread out.
TEST(BroadcastTest, SpreadsOperandsOfEveryWidthAlongAnyAxes) {
  for (int trial = 0; trial < 120; ++trial) {
    Shape shape(RandomInt(1, 5));
    for (int64_t& size : shape) size = RandomInt(2, 5);
    shape[RandomInt(0, std::ssize(shape) - 1)] = RandomInt(2, trial % 4 == 0 ? 1500 : 150);
    const auto operand = [&] {
      Shape own = shape;
      for (int64_t& size : own) size = RandomInt(0, 1) == 0 ? 1 : size;
      return RunOp("Floor", {RandomFloats(own, 0, 100)});
    };
    const Tensor a = operand();
    const Tensor b = operand();
    Tensor expected = Stretched(a, shape);
    const Tensor addend = Stretched(b, shape);
    for (int64_t i = 0; i < expected.size(); ++i) expected.mutable_data<float>()[i] += addend.data<float>()[i];

    const DType dtype =
        std::array{DType::kUInt8, DType::kInt16, DType::kFloat32, DType::kInt64, DType::kFloat64}[trial % 5];
    const Broadcast add({{dtype, a.shape()}, {dtype, b.shape()}}, {dtype, shape},
                        ArithmeticRow(Arithmetic::kAdd, dtype, true));
    Tensor sum(dtype, shape);
    add({Converted(a, dtype).raw_data(), Converted(b, dtype).raw_data()}, sum.mutable_raw_data(), 3);
    EXPECT_THAT(sum, TensorEq(Converted(expected, dtype))) << StrCat(a.shape(), " + ", b.shape(), " to ", shape);
  }
}

TEST(BroadcastTest, VectorRowsGiveThePlainBitsAndStayInBounds) {
  Tensor a = RandomFloats({70});
  Tensor b = RandomFloats({70});
  a.mutable_data<float>()[2] = b.mutable_data<float>()[5] = std::numeric_limits<float>::quiet_NaN();
  const auto run = [&](Arithmetic operation, bool tuned, StridedLoop::Offsets steps, int64_t count) {
    Tensor y(DType::kFloat32, {70});
    ArithmeticRow(operation, DType::kFloat32,
                  tuned)({{a.raw_data(), b.raw_data()}, steps, y.mutable_raw_data(), count});
    return y;
  };
  ForEachSimdTarget([&] {
    using enum Arithmetic;
    for (const Arithmetic operation : {kAdd, kSub, kMul, kDiv, kMin, kMax, kPRelu}) {
      for (const StridedLoop::Offsets steps : {StridedLoop::Offsets{1, 1}, {1, 0}, {0, 1}, {0, 0}}) {
        for (const int64_t count : {0, 1, 5, 8, 15, 16, 17, 67}) {
          EXPECT_THAT(run(operation, true, steps, count), TensorEq(run(operation, false, steps, count)));
        }
      }
    }
  });
}

void ExpectTransposes(const Shape& shape, const Shape& perm) {
  const Tensor x = RandomFloats(shape);
  const Tensor expected = ReadAs(x, Permute(shape, perm), Permute(StridesOf(shape), perm));
  const auto expect = [&](bool tuned, int threads) {
    Tensor y(DType::kFloat32, expected.shape());
    Transposer(DType::kFloat32, shape, perm, tuned)(x.raw_data(), y.mutable_raw_data(), threads);
    EXPECT_THAT(y, TensorEq(expected)) << StrCat(shape, " by ", perm);
  };
  expect(false, 3);
  ForEachSimdTarget([&] { expect(true, 3); });
}

TEST(TransposerTest, MatricesOfEverySizeAroundATile) {
  for (const int64_t rows : {0, 1, 2, 3, 4, 7, 8, 15, 16, 17, 35}) {
    for (const int64_t cols : {1, 2, 3, 5, 9, 16, 33}) ExpectTransposes({2, rows, cols}, {0, 2, 1});
  }
}

TEST(TransposerTest, ImagesInStripsOnSeveralThreads) {
  for (const int64_t channels : {3, 20}) {
    ExpectTransposes({3, channels, 89, 91}, {0, 2, 3, 1});
    ExpectTransposes({3, 89, 91, channels}, {0, 3, 1, 2});
  }
}

TEST(TransposerTest, EveryPermutationOfFourAxes) {
  Shape perm = {0, 1, 2, 3};
  do {
    ExpectTransposes({3, 17, 5, 18}, perm);
    ExpectTransposes({18, 1, 17, 3}, perm);
  } while (std::ranges::next_permutation(perm).found);
}

TEST(TransposerTest, KnowsWhenNothingMoves) {
  EXPECT_TRUE(TransposeIsReshape(Shape{1, 4, 1, 5}, Shape{2, 1, 3, 0}));
  EXPECT_FALSE(TransposeIsReshape(Shape{1, 4, 1, 5}, Shape{0, 3, 2, 1}));
}

TEST(ReductionTest, SumsOverEverySetOfAxes) {
  for (const Shape& shape : {Shape{3, 4, 5, 19}, {2, 1, 67, 601}, {3, 0, 2, 4}}) {
    const Tensor x = RandomFloats(shape);
    for (int set = 1; set < 16; ++set) {
      Shape axes;
      Shape kept = shape;
      for (int axis = 0; axis < 4; ++axis) {
        if ((set >> axis & 1) == 0) continue;
        axes.push_back(axis);
        kept[axis] = 1;
      }
      Shape strides = StridesOf(kept);
      for (const int64_t axis : axes) strides[axis] = 0;
      std::vector<double> sums(NumElements(kept));
      for (int64_t i = 0; i < x.size(); ++i) sums[OffsetAt(i, shape, strides)] += x.data<float>()[i];

      const OpInputs inputs = {x, Int64s({std::ssize(axes)}, axes)};
      const Tensor y = RunOp("ReduceSum", inputs);
      EXPECT_THAT(y, TensorNear(Floats(kept, {sums.begin(), sums.end()}))) << StrCat(shape, " over ", axes);
      EXPECT_THAT(RunOp("ReduceSum", inputs, {}, kThreaded), TensorEq(y));
    }
  }
}

}  // namespace
}  // namespace caffe2_lite
