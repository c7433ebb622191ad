// Limits, deadlines and cancellation. Work that is to be interrupted would otherwise take years.
#include <atomic>
#include <thread>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/plugin.h"
#include "caffe2_lite/stream.h"
#include "predictor/predictor_access.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kForever = int64_t{1} << 60;
constexpr size_t kMiB = size_t{1} << 20;

Predictor Load(const std::string& graph, const Limits& limits, bool optimize = true) {
  const std::string bytes = ParseOnnx(17, graph).SerializeAsString();
  return Predictor::LoadFromBuffer(std::as_bytes(std::span(bytes)),
                                   {.threads = 2, .optimize = optimize, .limits = limits});
}

// Its body has the given nodes, which turn `v` into `next`.
std::string Loop(const std::string& head, const std::string& nodes = "next = Neg(v)") {
  return StrCat(head, "{ y = Loop(n, , x) <body = b (int64 i, bool go, float[N] v) => (bool on, float[N] next) {",
                "on = Identity(go)\n", nodes, "}> }");
}
const char* const kFedLoop = "g (float[N] x, int64 n) => (float[N] y)";

TensorMap Trips(int64_t count) { return {{"x", Floats({1}, {1})}, {"n", Int64s({}, {count})}}; }

RunOptions Soon() { return {.deadline = std::chrono::steady_clock::now() + 20ms}; }

TEST(Limits, MemoryIsCheckedBeforeItIsAllocated) {
  const std::string graph = "g (int64[1] n) => (float[N] y) { y = ConstantOfShape(n) }";
  const Predictor predictor = Load(graph, {.memory = kMiB});
  EXPECT_THAT(ErrorOf([&] { predictor.Run({{"n", Int64s({1}, {kMiB})}}); }),
              AllOf(HasSubstr("ConstantOfShape"), HasSubstr("float32[1048576] exceeds the memory limit of 1048576")));
  // What the caller holds is not counted against its next call.
  std::vector<TensorMap> kept(8);
  for (TensorMap& results : kept) results = predictor.Run({{"n", Int64s({1}, {kMiB / 8})}});
  EXPECT_EQ(Load(graph, {.memory = 8 * kMiB}).Run({{"n", Int64s({1}, {kMiB})}}).at("y").nbytes(), 4 * kMiB);
}

TEST(Limits, ACallMayHaveItsOwnLimitOnMemory) {
  const Predictor predictor = Load("g (int64[1] n) => (float[N] y) { y = ConstantOfShape(n) }", {.memory = kMiB});
  const TensorMap inputs = {{"n", Int64s({1}, {kMiB})}};
  EXPECT_EQ(predictor.Run(inputs, {.memory = 8 * kMiB}).at("y").nbytes(), 4 * kMiB);
  EXPECT_THAT(ErrorOf([&] { predictor.Run(inputs); }), HasSubstr("the memory limit of 1048576"));
  EXPECT_THAT(ErrorOf([&] { predictor.Run({{"n", Int64s({1}, {1000})}}, {.memory = 1024}); }),
              HasSubstr("the memory limit of 1024"));
}

TEST(Limits, TheSizesOfAViewAreBoundedAsThoseOfAnyTensorAre) {
  const Shape empty = {0, int64_t{1} << 60};
  EXPECT_THAT(ErrorOf([&] { Tensor::Wrap(DType::kFloat32, empty, nullptr); }), HasSubstr("are too large"));
  EXPECT_THAT(ErrorOf([&] { Tensor().Reshaped(empty); }), HasSubstr("are too large"));
  EXPECT_THAT(ErrorOf([&] { Tensor::Wrap(DType::kFloat32, {int64_t{1} << 62}, std::make_shared<float>()); }),
              HasSubstr("overflow"));
}

TEST(Limits, MemoryCountsAllThatIsHeldAtOnceInFoldingToo) {
  const std::string graph = R"(g () => (float[N] a, float[N] b, float[N] c) <int64[1] n = {100000}> {
    a = ConstantOfShape(n)
    b = Cos(a)
    c = Exp(a)
  })";
  for (const bool optimize : {true, false}) {
    EXPECT_THAT(ErrorOf([&] { Load(graph, {.memory = kMiB}, optimize); }), HasSubstr("the memory limit of 1048576"));
    EXPECT_EQ(Load(graph, {.memory = 2 * kMiB}, optimize).Run({}).size(), 3);
  }
}

TEST(Limits, MemoryThatALoopFreesIsNotCountedButWhatItGathersIs) {
  const TensorMap inputs = {{"x", RandomFloats({10'000})}, {"n", Int64s({}, {1000})}};
  EXPECT_THAT(Load(Loop(kFedLoop), {.memory = kMiB}).Run(inputs).at("y"), TensorEq(inputs.at("x")));
  const Predictor growing = Load(Loop(kFedLoop, "next = Concat<axis = 0>(v, v)"), {.memory = kMiB});
  EXPECT_THAT(ErrorOf([&] { growing.Run(inputs); }), HasSubstr("memory limit"));
}

TEST(Limits, MemoryDoesNotDependOnEarlierCalls) {
  const std::string graph = R"(g (float[N] x) => (float[N] y) {
    a = Softmax(x)
    b = Softsign(a)
    y = Sub(a, b)
  })";
  const Predictor predictor = Load(graph, {.memory = kMiB}, /*optimize=*/false);
  for (int i = 0; i < 3; ++i) {
    EXPECT_THAT(ErrorOf([&] { predictor.Run({{"x", RandomFloats({150'000})}}); }), HasSubstr("memory limit"));
    EXPECT_EQ(predictor.Run({{"x", RandomFloats({60'000})}}).at("y").size(), 60'000);
  }
}

TEST(Limits, MemoryCountsTextAndEmptyTensors) {
  const auto run = [](const std::string& nodes, int64_t n) {
    onnx::ModelProto model = ParseOnnx(20, StrCat("g (string[1] s, int64[1] n) => (int64 y) {", nodes, "}"));
    PredictorAccess::FromNets(Import(model), {.limits = {.memory = kMiB}})
        .RunBlobs({{"s", Tensor::FromValues<std::string>({1}, {std::string(1000, 'a')})}, {"n", Int64s({1}, {n})}});
  };
  const auto loop = [](const std::string& node) {
    return StrCat("y = Loop(n, , s) <body = b (int64 i, bool go, string[1] v) => (bool on, string[1] next) {",
                  "on = Identity(go)\n", node, "}>");
  };
  const std::string parts =
      "zeros = ConstantOfShape<value = int64[1] {0}>(n) \n none = Slice(n, n, n) \n y = SplitToSequence(none, zeros)";
  for (const std::string& nodes : {std::string("y = Expand(s, n)"), loop("next = StringConcat(v, v)"), parts}) {
    EXPECT_NO_THROW(run(nodes, 5));
    EXPECT_THAT(ErrorOf([&] { run(nodes, 10'000); }), HasSubstr("memory limit"));
  }
  EXPECT_NO_THROW(run(loop("both = Concat<axis = 0>(v, s) \n next, rest = Split<num_outputs = 2>(both)"), 10'000));
}

TEST(Limits, Rank) {
  const std::string graph = "g (float[1] x, int64[R] shape) => (float y) { y = Reshape(x, shape) }";
  const auto run = [&](int64_t rank, const Limits& limits) {
    return Load(graph, limits).Run({{"x", Floats({1}, {1})}, {"shape", Int64s({rank}, Shape(rank, 1))}}).at("y").rank();
  };
  EXPECT_EQ(run(64, {}), 64);
  EXPECT_THAT(ErrorOf([&] { run(65, {}); }), AllOf(HasSubstr("Reshape"), HasSubstr("limit on rank, which is 64")));
  EXPECT_EQ(run(65, {.rank = 65}), 65);
  const Predictor flat = Load("g (float[1, 1] x) => (float y) { y = Squeeze(x) }", {});
  EXPECT_THAT(ErrorOf([&] { flat.Run({{"x", Tensor(DType::kFloat32, Shape(65, 1))}}); }),
              HasSubstr("\"x\" has 65 axes"));
}

TEST(Limits, Nesting) {
  const auto nested = [](int depth) {
    std::string nodes = "y0 = Neg(x)";
    for (int i = 1; i <= depth; ++i) {
      nodes = StrCat("y", i, " = If(c) <then_branch = t () => (float[1] y", i - 1, ") {", nodes,
                     "}, else_branch = e () => (float[1] z) { z = Abs(x) }>");
    }
    return StrCat("g (float[1] x, bool c) => (float[1] y", depth, ") {", nodes, "}");
  };
  const TensorMap inputs = {{"x", Floats({1}, {3})}, {"c", Bools({}, {true})}};
  EXPECT_THAT(ErrorOf([&] { Load(nested(33), {}); }), HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(ErrorOf([&] { Load(nested(3), {.nesting = 2}); }), HasSubstr("nested more than 2 deep"));
  EXPECT_THAT(Load(nested(256), {.nesting = 256}).Run(inputs).at("y256"), TensorEq(Floats({1}, {-3})));
  EXPECT_THAT(ErrorOf([&] { Load(nested(1), {.nesting = 257}); }), HasSubstr("must be from 1 to 256"));

  NetDef net;
  NetDef* inner = &net;
  for (int i = 0; i < 40; ++i) inner = inner->add_op()->add_arg()->mutable_n();
  EXPECT_THAT(ErrorOf([&] { Predictor({}, net); }), HasSubstr("nested more than 32 deep"));
}

TEST(Limits, FunctionExpansion) {
  const std::string graph = R"(g (float[1] x) => (float[1] y) { y = local.Twice(x) }
      <domain: "local", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) })";
  EXPECT_THAT(ErrorOf([&] { Load(graph, {.function_bytes = 10}); }),
              HasSubstr("limit of 10 bytes, reached in \"Twice\""));
  EXPECT_THAT(Load(graph, {}).Run({{"x", Floats({1}, {3})}}).at("y"), TensorEq(Floats({1}, {6})));
}

TEST(Limits, TimeBoundsALoadAndEachCall) {
  const auto has_timed_out = ThrowsMessage<Interrupted>(HasSubstr("the time limit of 200 ms has passed"));
  const std::string constant = Loop(StrCat("g () => (float[1] y) <float[1] x = {1}, int64 n = {", kForever, "}>"));
  EXPECT_THAT([&] { Load(constant, {.time = 200ms}); }, has_timed_out);
  const Predictor predictor = Load(Loop(kFedLoop), {.time = 200ms});
  EXPECT_THAT([&] { predictor.Run(Trips(kForever)); }, has_timed_out);
  EXPECT_THAT(predictor.Run(Trips(3)).at("y"), TensorEq(Floats({1}, {-1})));

  Workspace workspace = predictor.ws()->CreateChild();
  for (const auto& [name, tensor] : Trips(kForever)) workspace.FeedBlob(name, tensor);
  EXPECT_THAT([&] { workspace.RunNetOnce(predictor.def()); }, has_timed_out);
  EXPECT_NO_THROW(Load(Loop(kFedLoop), {.time = std::chrono::milliseconds::max()}).Run(Trips(3)));
}

TEST(Deadline, StopsALoopEvenIfItsBodyDoesNothing) {
  for (const char* nodes : {"next = Neg(v)", "next = Identity(v)"}) {
    const Predictor predictor = Load(Loop(kFedLoop, nodes), {});
    EXPECT_THAT([&] { predictor.Run(Trips(kForever), Soon()); }, ThrowsMessage<Interrupted>("the deadline has passed"));
    EXPECT_THAT(predictor.Run(Trips(2)).at("y"), TensorEq(Floats({1}, {1})));
  }
}

// Each would take from a minute to hours.
TEST(Deadline, StopsOneLongOperator) {
  const auto ones = [](const std::string& name, const Shape& shape, const std::string& type = "float") {
    const std::string dims = StrCat(ShapeView(shape));
    return StrCat(name, "_shape = Constant<value_ints = ", dims, ">() \n", name, " = ConstantOfShape<value = ", type,
                  "[1] {1}>(", name, "_shape) \n");
  };
  const std::string image = ones("a", {1, 1, 1500, 1500});
  for (const std::string& nodes : {
           ones("a", {1, 1, 4'000'000}) + "y = MaxPool<kernel_shape = [2000000]>(a)",
           image + "y = LpPool<kernel_shape = [700, 700]>(a)",
           ones("a", {4000, 4000}, "int32") + "y = MatMul(a, a)",
           ones("a", {1, 64, 4, 4}) + ones("r", {1, 4}) +
               "i = Constant<value_ints = [0]>() \n y = RoiAlign<sampling_ratio = 999, output_height = 300, "
               "output_width = 300>(a, r, i)",
           ones("b", {1, 500'000, 4}) + ones("s", {1, 1, 500'000}) +
               "m = Constant<value_int = 500000>() \n y = NonMaxSuppression(b, s, m)",
       }) {
    EXPECT_THROW(Load(StrCat("g () => (float y) {", nodes, "}"), {.time = 200ms}).Run({}), Interrupted) << nodes;
  }
}

// The whole sequence would take several seconds.
TEST(Deadline, StopsARecurrentNetBetweenItsSteps) {
  const std::string graph = R"(g (float[T, 1, 1] x) => (float[1, 1, 2048] h)
      <int64[3] w_shape = {1, 2048, 1}, int64[3] r_shape = {1, 2048, 2048}> {
    w = ConstantOfShape<value = float[1] {1}>(w_shape)
    r = ConstantOfShape(r_shape)
    all, h = RNN<hidden_size = 2048>(x, w, r)
  })";
  const std::string lstm = R"(g (float[T, 1, 1] x) => (float[1, 1, 1024] h)
      <int64[3] w_shape = {1, 4096, 1}, int64[3] r_shape = {1, 4096, 1024}> {
    w = ConstantOfShape<value = float[1] {1}>(w_shape)
    r = ConstantOfShape(r_shape)
    all, h = LSTM<hidden_size = 1024>(x, w, r)
  })";
  for (const std::string& text : {graph, lstm}) {
    const Predictor predictor = Load(text, {});
    const TensorMap inputs = {{"x", RandomFloats({10'000, 1, 1})}};  // A state of zeros would take no time.
    const RunOptions options = {.deadline = std::chrono::steady_clock::now() + 300ms};
    EXPECT_THROW(predictor.Run(inputs, options), Interrupted);
    EXPECT_THAT(ToDoubles(predictor.Run({{"x", Tensor(DType::kFloat32, {2, 1, 1})}}).at("h")), testing::Each(0));
  }
}

std::atomic<bool> is_cancelled;
int cancellations = 0;

struct Cancel {
  static constexpr plugin::Arity kInputs = {1, 1}, kOutputs = {1, 1};

  explicit Cancel(plugin::Node& /*node*/) {}
  void Infer(plugin::Shapes& shapes) const { shapes.SetOutput(0, DType::kFloat32, {}); }
  void Run(plugin::Call& call) const {
    *call.Output<float>(0, {}) = 0;
    is_cancelled = true;
    ++cancellations;
  }
};

void AddCancel(plugin::Registry& registry) { registry.Add<Cancel>("local", "Cancel"); }

TEST(CancelFlag, IsSeenBeforeTheNextOperator) {
  plugin::Register<AddCancel>();
  const Predictor predictor = Load("g (float x) => (float y) { a = local.Cancel(x) \n y = local.Cancel(a) }", {});
  EXPECT_THAT([&] { predictor.Run({{"x", Floats({}, {1})}}, {.cancel = &is_cancelled}); },
              ThrowsMessage<Interrupted>("the call was cancelled"));
  EXPECT_EQ(cancellations, 1);
}

TEST(CancelFlag, MayBeSetByAnotherThreadAndLeavesAStreamAsItWas) {
  Stream stream(Load(Loop(kFedLoop), {}), {.carry = {{"y", "x"}}});
  stream.Run(Trips(1));
  std::atomic<bool> cancel = false;
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(10ms);
    cancel = true;
  });
  EXPECT_THROW(stream.Run({{"n", Int64s({}, {kForever})}}, {.cancel = &cancel}), Interrupted);
  EXPECT_THAT(stream.state().at("x").tensor(), TensorEq(Floats({1}, {-1})));
}

}  // namespace
}  // namespace caffe2_lite
