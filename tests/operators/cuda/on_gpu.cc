#include "tests/operators/cuda/on_gpu.h"

#include <algorithm>

#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

constexpr double kHalfTolerance = 4e-3;

std::vector<std::string> TypesOnCpu(const Program& program, const TensorMap& feeds) {
  std::vector<TensorInfo> infos;
  for (const auto& [_, tensor] : feeds) infos.push_back(InfoOf(tensor));
  const std::vector<Placement> placements = program.Place(infos);
  std::vector<std::string> types;
  for (auto placement = placements.begin(); const Node& node : program.graph().nodes()) {
    if (placement++->where == Placement::Where::kHost || node.schema->is_dynamic()) types.push_back(node.type());
  }
  return types;
}

}  // namespace

void GpuTest::SetUp() {
  try {
    OpenDevice(kCuda.device);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
}

std::vector<std::string> ExpectGpuAgrees(const GpuCase& given) {
  const Net net = {.name = "case", .ops = given.ops, .outputs = given.outputs};
  const std::vector<Tensor> expected = CompiledNet(net, given.feeds, given.constants, kPlain).Run(given.feeds);
  std::vector<std::string> types;
  for (const bool optimize : {false, true}) {
    SCOPED_TRACE(optimize ? "with rewrites" : "without rewrites");
    CompiledNet gpu(net, given.feeds, given.constants, {.device = kCuda.device, .threads = 1, .optimize = optimize});
    std::vector<Tensor> first = gpu.Run(given.feeds, /*to_host=*/true);
    for (size_t i = 0; i < expected.size(); ++i) {
      const DType dtype = expected[i].dtype();
      const double tolerance = dtype == DType::kFloat16 ? std::max(given.tolerance, kHalfTolerance) : given.tolerance;
      const bool is_float = (FloatTypes::kSet | kHalfTypes).Contains(dtype);
      EXPECT_THAT(first[i], is_float ? TensorNear(expected[i], tolerance, tolerance) : TensorEq(expected[i]))
          << given.outputs[i];
    }
    for (int run = 0; run < 2; ++run) {
      const std::vector<Tensor> again = gpu.Run(given.feeds, /*to_host=*/true);
      for (size_t i = 0; i < expected.size(); ++i) EXPECT_THAT(again[i], TensorEq(first[i])) << given.outputs[i];
    }
    types = gpu.NodeTypes();
    if (optimize) {
      EXPECT_EQ(TypesOnCpu(gpu.program(), given.feeds), given.on_cpu);
    }
  }
  return types;
}

// An input that the shape rule reads is a constant, so that the placement is known without running.
void ExpectOpAgrees(const std::string& type, const OpInputs& inputs, const Args& args, int outputs) {
  GpuCase given = {.ops = {{.type = type, .args = args}}, .feeds = {}, .outputs = {}};
  Op& op = given.ops[0];
  std::string description = type;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    op.inputs.push_back(inputs[i] ? StrCat("x", i) : "");
    if (!inputs[i]) continue;
    (Registry::Global().Find(type)->ReadsValueOf(i) ? given.constants : given.feeds)[op.inputs[i]] = *inputs[i];
    description += StrCat(' ', inputs[i]->dtype(), inputs[i]->shape());
  }
  for (int i = 0; i < outputs; ++i) op.outputs.push_back(given.outputs.emplace_back(StrCat("y", i)));
  SCOPED_TRACE(description);
  ExpectGpuAgrees(given);
}

Tensor As(DType dtype, const Tensor& tensor) { return RunOp("Cast", {tensor}, {{"to", static_cast<int64_t>(dtype)}}); }

Tensor RandomInts(DType dtype, const Shape& shape, int64_t low, int64_t high) {
  std::vector<int64_t> values(NumElements(shape));
  std::ranges::generate(values, [&] { return RandomInt(low, high); });
  return As(dtype, Int64s(shape, values));
}

Tensor List(const Shape& values) { return Int64s({std::ssize(values)}, values); }

}  // namespace caffe2_lite
