// Operators that the program itself registers, through the same interface as a plug-in's.
#include <atomic>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "caffe2_lite/plugin.h"
#include "predictor/predictor_access.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using plugin::Arity;
using testing::AllOf;
using testing::HasSubstr;

Shape ShapeOf(const plugin::TensorView& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }

struct Unary {
  static constexpr Arity kInputs = {1, 1}, kOutputs = {1, 1};

  void Infer(plugin::Shapes& shapes) const { shapes.SetOutput(0, DType::kFloat32, ShapeOf(shapes.Input(0))); }
};

std::atomic<int> runs;
std::atomic<int> packings;

// y = x + the sum of w, times a factor.
struct AddSum : Unary {
  static constexpr Arity kInputs = {2, 2};

  explicit AddSum(plugin::Node& node) : factor(node.Has("factor") ? node.Float("factor") : 1) {}

  void Run(plugin::Call& call) const {
    ++runs;
    const float sum = call.Packed(1, "sum", [this, w = call.Input(1)] {
      ++packings;
      return factor * std::accumulate(w.data<float>(), w.data<float>() + w.size(), 0.F);
    });
    const plugin::TensorView x = call.Input(0);
    auto* const y = call.Output<float>(0, ShapeOf(x));
    call.ParallelFor(x.size(), [&](int64_t i, int worker) {
      plugin::Check(worker >= 0 && worker < call.threads(), "worker ", worker);
      y[i] = x.data<float>()[i] + sum;
    });
  }

  float factor;
};

// Spells out its attributes.
struct Describe {
  static constexpr Arity kInputs = {0, 0}, kOutputs = {1, 1};

  explicit Describe(plugin::Node& node) {
    const plugin::TensorView tensor = node.Tensor("t");
    std::ostringstream out;
    out << node.Int("i") << ' ' << node.Float("f") << ' ' << node.Bytes("s") << ' ' << node.Ints("is").at(1) << ' '
        << node.Floats("fs").at(1) << ' ' << node.Strings("ss").at(1) << ' ' << tensor.data<int32_t>()[1] << ' '
        << node.Int("absent", 9) << ' ' << node.Ints("none").size();
    text = out.str();
  }

  void Run(plugin::Call& call) const { std::ranges::copy(text, call.Output<uint8_t>(0, {std::ssize(text)})); }

  std::string text;
};

// Breaks the rule that `fault` names.
struct Faulty : Unary {
  explicit Faulty(plugin::Node& node) : fault(node.Bytes("fault")) {
    if (fault == "create") throw std::invalid_argument("no such mode");
  }

  void Run(plugin::Call& call) const {
    if (fault == "throw") throw 1;
    if (fault == "silent") return;
    if (fault == "type") call.Output<int32_t>(0, {2});
    if (fault == "shape") call.Output<float>(0, {3});
    if (fault == "negative") call.Output<float>(0, {-2});
    std::fill_n(call.Output<float>(0, {2}), 2, 1);
    if (fault == "twice") call.Output<float>(0, {2});
    if (fault == "input") call.Input(1);
    call.ParallelFor(9, [&](int64_t task, int) { plugin::Check(fault != "task" || task != 7, "task 7 has failed"); });
  }

  std::string fault;
};

// Ones, as many as its last input says, which is a constant. It spins if it has four inputs.
struct Ones {
  static constexpr Arity kInputs = {1, 9}, kOutputs = {1, 1};

  explicit Ones(plugin::Node& /*node*/) {}

  void Infer(plugin::Shapes& shapes) const {
    shapes.SetOutput(0, DType::kFloat32, {*shapes.Input(shapes.num_inputs() - 1).data<int64_t>()});
  }
  void Run(plugin::Call& call) const {
    while (call.num_inputs() == 4) call.CheckInterrupt();
    const int64_t count = *call.Input(call.num_inputs() - 1).data<int64_t>();
    auto* const ones = call.Scratch<float>(count * 1000);
    std::fill_n(ones, count, 1);
    std::copy_n(ones, count, call.Output<float>(0, {count}));
  }
};

// c[targets] += a[sources] * b.
struct AddRows {
  static constexpr Arity kInputs = {5, 5}, kOutputs = {1, 1};

  explicit AddRows(plugin::Node& /*node*/) {}

  void Run(plugin::Call& call) const {
    const plugin::TensorView b = call.Input(1), c = call.Input(2);
    auto* const y = call.Output<float>(0, ShapeOf(c));
    std::copy_n(c.data<float>(), c.size(), y);
    call.Multiply({.rows = call.Input(3).size(),
                   .a = call.Input(0).data<float>(),
                   .a_offsets = call.Input(3).data<int64_t>(),
                   .b = call.CreateMatrix(b.data<float>(), b.shape()[0], b.shape()[1], b.shape()[1]),
                   .c = y,
                   .c_offsets = call.Input(4).data<int64_t>(),
                   .accumulates = true});
  }
};

// Gives its input, which is float16.
struct PassHalves {
  static constexpr Arity kInputs = {1, 1}, kOutputs = {1, 1};

  explicit PassHalves(plugin::Node& /*node*/) {}

  void Run(plugin::Call& call) const {
    const plugin::TensorView x = call.Input(0);
    std::memcpy(call.RawOutput(0, DType::kFloat16, ShapeOf(x)), x.raw_data(), x.size() * DTypeSize(DType::kFloat16));
  }
};

void AddOperators(plugin::Registry& registry) {
  registry.Add<AddSum>("local", "AddSum");
  registry.Add<Describe>("local", "Describe");
  registry.Add<Faulty>("local", "Faulty");
  registry.Add<Ones>("local", "Ones");
  registry.Add<AddRows>("local", "AddRows");
  registry.Add<PassHalves>("local", "PassHalves");
}

class CustomOperators : public testing::Test {
 protected:
  void SetUp() override {
    static const bool is_registered = (plugin::Register<AddOperators>(), true);
    ASSERT_TRUE(is_registered);
    runs = packings = 0;
  }

  static Predictor Load(const std::string& graph) { return PredictorOf(ParseOnnx(17, graph)); }
};

TEST_F(CustomOperators, AreRegisteredOnce) {
  EXPECT_THAT(ErrorOf(plugin::Register<AddOperators>), HasSubstr("local::AddSum of version 1 is already defined"));
}

TEST_F(CustomOperators, HalvesStayInFloat32AfterThem) {
  const Predictor predictor = Load(R"(g (float[2] x) => (float[2] y) {
    half = Cast<to = 10>(x)
    passed = local.PassHalves(half)
    square = Mul(passed, passed)
    root = Sqrt(square)
    y = Cast<to = 1>(root)
  })");
  const TensorMap results = predictor.Run({{"x", Tensor::FromValues<float>({2}, {300, -700})}});
  EXPECT_THAT(results.at("y").values<float>(), testing::ElementsAre(300, 700));
}

TEST_F(CustomOperators, ReadEveryKindOfAttribute) {
  onnx::ModelProto model = ParseOnnx(17, R"(g () => (uint8[N] y) {
    y = local.Describe<s = "", i = -3, f = 0.5, is = [1, 2], fs = [1.5, 2.5], ss = ["a", "b"], t = int32[2] {7, 8}>()
  })");
  const std::string opaque("\0\xff\n", 3);
  model.mutable_graph()->mutable_node(0)->mutable_attribute(0)->set_s(opaque);
  const Tensor y = PredictorOf(model).Run({}).at("y");
  EXPECT_EQ(std::string(y.data<uint8_t>(), y.data<uint8_t>() + y.size()), "-3 0.5 " + opaque + " 2 2.5 b 8 9 0");
}

TEST_F(CustomOperators, PackAWeightOnceAndAnInputEachTime) {
  Predictor predictor = Load("g (float[N] x) => (float[N] y) <float[2] w = {1, 2}> { y = local.AddSum(x, w) }");
  EXPECT_THAT(predictor.Run({{"x", Floats({1}, {1})}}).at("y"), TensorEq(Floats({1}, {4})));
  EXPECT_THAT(predictor.Run({{"x", Floats({2}, {1, 2})}}).at("y"), TensorEq(Floats({2}, {4, 5})));
  EXPECT_THAT(predictor.Run({{"x", Floats({1}, {1})}}, {.fetch = {"y", "x"}}).at("y"), TensorEq(Floats({1}, {4})));
  EXPECT_EQ(packings, 1);
  for (const float w : {5.F, 6.F}) {
    EXPECT_THAT(predictor.Run({{"x", Floats({1}, {1})}, {"w", Floats({2}, {w, 0})}}).at("y"),
                TensorEq(Floats({1}, {1 + w})));
  }
  predictor.ReplaceWeights({{"w", Floats({2}, {10, 20})}});
  EXPECT_THAT(predictor.Run({{"x", Floats({1}, {1})}}).at("y"), TensorEq(Floats({1}, {31})));
}

TEST_F(CustomOperators, WithOtherAttributesShareNeitherResultsNorPackedForms) {
  const TensorMap y = Load(R"(g (float[1] x) => (float[1] a, float[1] b, float[1] c, float[1] d) <float[2] w = {1, 2}> {
    a = local.AddSum<factor = 10.0>(x, w)
    b = local.AddSum<factor = 100.0>(x, w)
    c = local.AddSum<factor = 0.0>(x, w)
    d = local.AddSum<factor = -0.0>(x, w)
  })")
                          .Run({{"x", Floats({1}, {-0.F})}});
  for (const auto& [name, value] : std::map<std::string, float>{{"a", 30}, {"b", 300}, {"c", 0}, {"d", -0.F}}) {
    EXPECT_THAT(y.at(name), TensorEq(Floats({1}, {value})));
  }
}

TEST_F(CustomOperators, ReadConstantsInTheirShapeRuleAndKeepToTheLimits) {
  const auto run = [](const std::string& inputs, int count) {
    const std::string graph =
        StrCat("g (int64 x) => (float[N] y) <int64 n = {", count, "}> { y = local.Ones(", inputs, ") }");
    const Options options = {.limits = {.memory = 100'000, .time = std::chrono::milliseconds(300)}};
    return PredictorAccess::FromNets(Import(ParseOnnx(17, graph)), options).Run({{"x", Int64s({}, {1})}}).at("y");
  };
  EXPECT_THAT(run("x, , n", 2), TensorEq(Floats({2}, {1, 1})));
  EXPECT_THAT(ErrorOf([&] { run("n, x", 2); }), HasSubstr("only the elements of a constant"));
  EXPECT_THAT(ErrorOf([&] { run("x, n", 30); }), HasSubstr("memory limit"));
  EXPECT_THROW(run("x, x, x, n", 2), Interrupted);
}

TEST_F(CustomOperators, AreFoldedMergedAndTapped) {
  const Predictor predictor = Load(R"(g (float[N] x) => (float[N] y) <float[2] w = {1, 2}> {
    folded = local.AddSum(w, w)
    a = local.AddSum(x, folded)
    b = local.AddSum(x, folded)
    y = Mul(a, b)
  })");
  const TensorMap feeds = {{"x", Floats({1}, {1})}};
  EXPECT_THAT(predictor.Run(feeds).at("y"), TensorEq(Floats({1}, {100})));
  runs = 0;
  predictor.Run(feeds);
  EXPECT_EQ(runs, 1);
  EXPECT_THAT(predictor.Run(feeds, {.fetch = {"b"}}).at("b"), TensorEq(Floats({1}, {10})));
}

TEST_F(CustomOperators, RunInsideSubnets) {
  const Predictor predictor = Load(R"(g (float[1] x, int64 n) => (float[1] y) <float[2] w = {1, 2}> {
    y = Loop(n, , x) <body = b (int64 i, bool go, float[1] v) => (bool on, float[1] next) {
      on = Identity(go)
      next = local.AddSum(v, w)
    }>
  })");
  EXPECT_THAT(predictor.Run({{"x", Floats({1}, {1})}, {"n", Int64s({}, {4})}}).at("y"), TensorEq(Floats({1}, {13})));
  EXPECT_EQ(packings, 1);
}

TEST_F(CustomOperators, EachFaultIsAnErrorThatNamesTheNode) {
  const std::map<std::string, std::string> messages = {
      {"create", "no such mode"},
      {"throw", "an exception of an unknown type"},
      {"silent", "gives no output 0"},
      {"type", "gives output 0 as int32[2], but its shape rule says float32[2]"},
      {"shape", "gives output 0 as float32[3], but its shape rule says float32[2]"},
      {"negative", "negative"},
      {"twice", "gives output 0 twice"},
      {"input", "input 1 is required"},
      {"task", "task 7 has failed"}};
  for (const auto& [fault, message] : messages) {
    const std::string graph = "g (float[2] x) => (float[2] y) { y = local.Faulty<fault = \"" + fault + "\">(x) }";
    EXPECT_THAT(ErrorOf([&] { Load(graph).Run({{"x", RandomFloats({2})}}); }),
                AllOf(HasSubstr("Faulty"), HasSubstr(message)));
  }
}

TEST_F(CustomOperators, MultiplyGathersAndScattersRows) {
  const auto check = [](int64_t rows, int64_t depth, int64_t width) {
    const Tensor a = RandomFloats({5, depth}), b = RandomFloats({depth, width}), c = RandomFloats({2 * rows, width});
    std::vector<int64_t> sources, targets;
    std::vector<float> expected(c.data<float>(), c.data<float>() + c.size());
    for (int64_t row = 0; row < rows; ++row) {
      sources.push_back(RandomInt(0, 4) * depth);
      targets.push_back(2 * (rows - 1 - row) * width);
      for (int64_t i = 0; i < depth * width; ++i)
        expected[targets[row] + i % width] += a.data<float>()[sources[row] + i / width] * b.data<float>()[i];
    }
    const TensorMap feeds = {
        {"a", a}, {"b", b}, {"c", c}, {"s", Int64s({rows}, sources)}, {"t", Int64s({rows}, targets)}};
    EXPECT_THAT(RunNodes(17, "y = local.AddRows(a, b, c, s, t)", feeds),
                TensorNear(Floats(c.shape(), expected), 0, 1e-4));
  };
  ForEachSimdTarget([&] {
    for (const int64_t rows : {0, 1, 7, 50}) {
      for (const int64_t depth : {0, 3, 600}) {
        for (const int64_t width : {1, 16, 37, 150}) check(rows, depth, width);
      }
    }
  });
}

}  // namespace
}  // namespace caffe2_lite
