// What the engine does when an allocation fails, and that a warm call makes none.
#include <filesystem>
#include <optional>

#include "predictor/tensor_files/tensor_file.h"
#include "tests/predictor/allocation/heap.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;

struct Example {
  std::string name;
  std::function<Predictor(const Options&)> load;
  TensorMap inputs;
  bool uses_libzip = false;  // Which leaks if one of its own allocations fails.
};

void PrintTo(const Example& example, std::ostream* out) { *out << example.name; }

Example FromText(const std::string& name, const std::string& graph, TensorMap inputs) {
  const auto load = [bytes = ParseOnnx(17, graph).SerializeAsString()](const Options& options) {
    return Predictor::LoadFromBuffer(std::as_bytes(std::span(bytes)), options);
  };
  return {name, load, std::move(inputs)};
}

Tensor Ramp(const Shape& shape) {
  Tensor ramp(DType::kFloat32, shape);
  for (int64_t i = 0; i < ramp.size(); ++i) ramp.mutable_data<float>()[i] = static_cast<float>(i % 7) / 7;
  return ramp;
}

// Its weights are folded from one number, so that the text stays short.
Example Convolutional() {
  return FromText("Convolutional", R"(g (float[N, 16, 12, 12] x) => (float[N, 16] y) {
    w_shape = Constant<value = int64[4] {16, 16, 3, 3}>()
    d_shape = Constant<value = int64[4] {16, 1, 3, 3}>()
    f_shape = Constant<value = int64[2] {16, 16}>()
    w = ConstantOfShape<value = float[1] {0.01}>(w_shape)
    d = ConstantOfShape<value = float[1] {0.1}>(d_shape)
    f = ConstantOfShape<value = float[1] {0.5}>(f_shape)
    a = Conv<pads = [1, 1, 1, 1]>(x, w)
    b = Relu(a)
    c = Conv<group = 16, strides = [2, 2]>(b, d)
    m = MaxPool<kernel_shape = [2, 2]>(c)
    p = GlobalAveragePool(m)
    v = Flatten(p)
    z = MatMul(v, f)
    y = Softmax(z)
  })",
                  {{"x", Ramp({2, 16, 12, 12})}});
}

Example Attention() {
  return FromText("Attention", R"(g (float[2, T, 8] x, float[8] scale) => (float[2, T, 8] y, int64[3] shape) {
    k = Transpose<perm = [0, 2, 1]>(x)
    s = MatMul(x, k)
    p = Softmax<axis = -1>(s)
    m = MatMul(p, x)
    r = Add(m, x)
    y = LayerNormalization(r, scale)
    shape = Shape(y)
  })",
                  {{"x", Ramp({2, 9, 8})}, {"scale", Ramp({8})}});
}

Example WithControlFlow() {
  return FromText("ControlFlow", R"(g (float[3] x) => (int64[1, N] y, string[3] text) <int64 n = {2}> {
    doubled = Loop(n, , x) <body = b (int64 i, bool go, float[3] v) => (bool on, float[3] next) {
      on = Identity(go)
      next = Add(v, v)
    }>
    y = NonZero(doubled)
    text = Cast<to = 8>(doubled)
  })",
                  {{"x", Ramp({3})}});
}

Example Recurrent() {
  const fs::path model = fs::path(C2L_TEST_DATA) / "../../examples/digits/model.onnx";
  return {"Recurrent",
          [=](const Options& options) { return Predictor::Load(model, options); },
          {{"images", Ramp({3, 8, 8})}}};
}

Example FromCase(const std::string& name, const std::string& folder, const std::string& model) {
  const fs::path path = fs::path(C2L_TEST_DATA) / "cases" / folder;
  const StoredBlob input = ReadTensorFile(path / "test_data_set_0/input_0.pb")[0];
  return {name,
          [file = path / model](const Options& options) { return Predictor::Load(file, options); },
          {{input.name, input.blob.tensor()}},
          model.ends_with(".zip")};
}

std::string NameOf(const testing::TestParamInfo<Example>& info) { return info.param.name; }

void ExpectSame(const TensorMap& actual, const TensorMap& expected) {
  for (const auto& [name, tensor] : expected)
    EXPECT_THAT(actual.at(name), tensor.dtype() == DType::kFloat32 ? TensorNear(tensor) : TensorEq(tensor));
}

class FailedAllocation : public testing::TestWithParam<Example> {};

// Some failures are absorbed, as when a constant that cannot be folded is left for the run.
TEST_P(FailedAllocation, IsAnErrorThatLeaksNothingAndLeavesThePredictorWorking) {
  const Example& example = GetParam();
  const TensorMap expected = example.load(kTuned).Run(example.inputs);
  Heap& heap = Heap::OfThisThread();
  const int64_t blocks = heap.live_blocks;
  int64_t errors = 0;
  int64_t n = 0;
  for (bool has_failed = true; has_failed && !HasFailure(); ++n) {
    {
      std::optional<Predictor> predictor;
      std::optional<TensorMap> results;
      heap.failing_request = heap.requests + n;
      try {
        predictor = example.load(kTuned);
        results = predictor->Run(example.inputs);
      } catch (const Error&) {
        ++errors;
      }
      has_failed = heap.requests > std::exchange(heap.failing_request, -1);
      if (results) ExpectSame(*results, expected);
      if (predictor) ExpectSame(predictor->Run(example.inputs), expected);
    }
    EXPECT_TRUE(heap.live_blocks <= blocks || example.uses_libzip) << "a leak after allocation " << n << " has failed";
  }
  EXPECT_GT(errors, n * 9 / 10);
  RecordProperty("allocations", static_cast<int>(n - 1));
  RecordProperty("errors", static_cast<int>(errors));
  ExpectSame(example.load(kTuned).Run(example.inputs), expected);
}

INSTANTIATE_TEST_SUITE_P(Models, FailedAllocation,
                         testing::Values(Convolutional(), Attention(), Recurrent(), WithControlFlow(),
                                         FromCase("Archive", "zip/cnn_compressed", "model.zip"),
                                         FromCase("Caffe2", "caffe2/resnet_block", "")),
                         NameOf);

class WarmRunInto : public testing::TestWithParam<Example> {};

TEST_P(WarmRunInto, AllocatesNothing) {
  for (const int threads : {1, 3}) {
    const Predictor predictor = GetParam().load({.threads = threads});
    const TensorMap expected = predictor.Run(GetParam().inputs);
    TensorMap actual;
    std::vector<OutputBuffer> buffers;
    for (const auto& [name, tensor] : expected) {
      void* const data = (actual[name] = Tensor(tensor.dtype(), tensor.shape())).mutable_raw_data();
      buffers.push_back({name, tensor.dtype(), data, tensor.size()});
    }
    const RunOptions options = {.deadline = std::chrono::steady_clock::now() + std::chrono::hours(1)};
    predictor.RunInto(GetParam().inputs, buffers, options);
    const int64_t requests = Heap::OfThisThread().requests;
    predictor.RunInto(GetParam().inputs, buffers, options);
    EXPECT_EQ(Heap::OfThisThread().requests, requests);
    ExpectSame(actual, expected);
  }
}

INSTANTIATE_TEST_SUITE_P(Models, WarmRunInto, testing::Values(Convolutional(), Attention(), Recurrent()), NameOf);

TEST(CachedMemory, IsBoundedAsShapesVaryAndIsGivenBack) {
  const Predictor predictor = Attention().load(kTuned);
  const auto blocks_after = [&](int64_t first, int64_t last) {
    for (int64_t length = first; length <= last; ++length)
      predictor.Run({{"x", Ramp({2, length, 8})}, {"scale", Ramp({8})}});
    return Heap::OfThisThread().live_blocks;
  };
  const int64_t cold = blocks_after(10, 10);
  // Plans for tiny tensors are smaller, so the two that are compared have none.
  const int64_t warm = blocks_after(11, 100);
  EXPECT_GT(warm, cold);
  EXPECT_EQ(blocks_after(101, 200), warm);
  predictor.TrimMemory();
  EXPECT_LT(Heap::OfThisThread().live_blocks, cold);
  EXPECT_LE(blocks_after(10, 10), cold);
}

}  // namespace
}  // namespace caffe2_lite
