// Packing reads each weight once, a block at a time, and keeps nothing of it but the packed form.
#include <algorithm>
#include <atomic>

#include "caffe2_lite/memory/deferred_tensor.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

// A deferred tensor of random values that counts how many of them are read.
class WatchedWeights {
 public:
  explicit WatchedWeights(const Shape& shape)
      : values_(RandomFloats(shape, -0.02F, 0.02F)),
        deferred_(DeferredTensor(DType::kFloat32, shape, [this](int64_t first, int64_t count, void* to) {
          ReadElements(values_, first, count, to);
          read_ += count;
        })) {}

  const Tensor& values() const { return values_; }
  const Tensor& deferred() const { return deferred_; }
  double times_read() const { return static_cast<double>(read_) / static_cast<double>(values_.size()); }

  bool IsInMemory() const {
    const int64_t before = read_;
    deferred_.raw_data();
    return read_ == before;
  }

 private:
  Tensor values_;
  Tensor deferred_;
  std::atomic<int64_t> read_ = 0;
};

struct Layer {
  Op op;
  Shape x;
  Shape w;
  Shape scale;  // One for each channel of the output.
};

// Each is several blocks with a ragged last one, except the small groups.
std::vector<Layer> Layers() {
  const auto op = [](const char* type, Args args = {}) { return Op{type, {"x", "w"}, {"t"}, std::move(args)}; };
  return {{op("FC"), {2, 1100}, {135, 1100}, {135}},
          {op("FCTransposed"), {2, 1100}, {1100, 135}, {135}},
          {op("Conv"), {1, 130, 4, 4}, {131, 130, 2, 3}, {131, 1, 1}},
          {op("Conv"), {1, 67, 12, 12}, {133, 67, 3, 3}, {133, 1, 1}},
          {op("Conv", {{"group", int64_t{2}}}), {1, 1040, 3}, {140, 520, 2}, {140, 1}},
          {op("Conv", {{"group", int64_t{9}}}), {1, 45, 3}, {27, 5, 2}, {27, 1}},
          {op("ConvTranspose"), {1, 300, 2, 2}, {300, 70, 2, 3}, {70, 1, 1}}};
}

TEST(PackWeights, AgreesAcrossBlocksWithAFoldedScale) {
  for (const Layer& layer : Layers()) {
    SCOPED_TRACE(StrCat(layer.op.type, layer.w));
    ExpectTwinsAgree({.ops = {layer.op, {"Mul", {"t", "scale"}, {"y"}}},
                      .feeds = {{"x", RandomFloats(layer.x)}},
                      .constants = {{"w", WatchedWeights(layer.w).values()}, {"scale", RandomFloats(layer.scale)}},
                      .rewrite = "fold-scale-or-bias"});
  }
}

TEST(PackWeights, ReadsTheSourceOnceAndLeavesItDeferred) {
  for (const Layer& layer : Layers()) {
    SCOPED_TRACE(StrCat(layer.op.type, layer.w));
    const WatchedWeights w(layer.w);
    const Net net = {.name = "n", .ops = {layer.op, {"Mul", {"t", "scale"}, {"y"}}}, .outputs = {"y"}};
    const TensorMap feeds = {{"x", RandomFloats(layer.x)}};
    CompiledNet(net, feeds, {{"w", w.deferred()}, {"scale", RandomFloats(layer.scale)}}).Run(feeds);
    EXPECT_EQ(w.times_read(), 1);
    EXPECT_FALSE(w.IsInMemory());
  }
}

// A large image and a small one want different packings, and the small ones push the large one's Plan out.
TEST(PackWeights, SurvivesTheEvictionOfEveryPlanThatUsedIt) {
  const WatchedWeights w({32, 32, 3, 3});
  const auto images = [](int64_t batch, int64_t side) {
    return TensorMap{{"x", RandomFloats({batch, 32, side, side})}};
  };
  CompiledNet compiled({.name = "n", .ops = {{"Conv", {"x", "w"}, {"y"}}}, .outputs = {"y"}}, images(1, 3),
                       {{"w", w.deferred()}});
  compiled.Run(images(1, 30));
  for (int64_t batch = 1; batch <= 40; ++batch) compiled.Run(images(batch, 3));
  EXPECT_EQ(w.times_read(), 2);
  compiled.Run(images(1, 30));
  EXPECT_EQ(w.times_read(), 2);
}

TEST(Gather, ReadsRowsOfAMisalignedTableWhereTheyLie) {
  const Tensor values = RandomFloats({2, 5, 20});
  std::vector<std::byte> file(1 + values.nbytes());
  std::copy_n(static_cast<const std::byte*>(values.raw_data()), values.nbytes(), &file[1]);
  const auto refuse = [](int64_t, int64_t, void*) { ADD_FAILURE() << "the table was copied"; };
  const Tensor table = DeferredTensor(DType::kFloat32, values.shape(), refuse, &file[1]);
  const TensorMap feeds = {{"i", Int64s({3}, {4, -5, 2})}};
  const Args args = {{"axis", int64_t{1}}};
  CompiledNet compiled({.name = "n", .ops = {{"Gather", {"w", "i"}, {"y"}, args}}, .outputs = {"y"}}, feeds,
                       {{"w", table}});
  EXPECT_THAT(compiled.Run(feeds)[0], TensorEq(RunOp("Gather", {values, feeds.at("i")}, args, kPlain)));
}

}  // namespace
}  // namespace caffe2_lite
