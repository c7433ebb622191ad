#include "tests/operators/twins.h"

#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <typeindex>
#include <utility>

#include "operators/cpu/simd/target.h"

namespace caffe2_lite {
namespace {

// What tells a tuned kernel from its plain twin: it is another closure, or the same one calls a vector function.
struct KernelTrace {
  std::vector<std::type_index> closures;
  bool is_vectorized = false;

  bool operator==(const KernelTrace&) const = default;
};

KernelTrace TraceKernels(const Net& net, const TwinCase& twins, const Options& options) {
  CompiledNet compiled(net, twins.feeds, twins.constants, options);
  hwy::GetChosenTarget().DeInit();  // Highway's next dispatch initialises it.
  compiled.Run(twins.feeds);
  KernelTrace trace = {{}, hwy::GetChosenTarget().IsInitialized()};
  std::vector<TensorInfo> feeds;
  for (const auto& [_, tensor] : twins.feeds) feeds.push_back({tensor.dtype(), tensor.shape()});
  const auto plan = compiled.program().Prepare(feeds);
  for (const Plan::Step& step : plan->steps) trace.closures.emplace_back(step.kernel.target_type());
  return trace;
}

void ExpectFastPath(const Net& net, const TwinCase& twins, const CompiledNet& plain) {
  const CompiledNet tuned(net, twins.feeds, twins.constants, kTuned);
  if (!twins.rewrite.empty()) {
    const bool applied = std::ranges::any_of(tuned.program().rewrites(), [&](const RewriteRecord& record) {
      return record.rewrite == twins.rewrite && record.declined.empty();
    });
    EXPECT_EQ(applied, !twins.is_near_miss) << "the rewrite " << twins.rewrite << (applied ? " fired" : " never fired");
    return;
  }
  if (twins.is_near_miss || tuned.NodeTypes() != plain.NodeTypes()) return;
  const std::string types = Join(plain.NodeTypes(), ", ");
  if (twins.ops.size() > 1) {
    ADD_FAILURE() << "no rewrite changed " << types << ", and the case is no NearMiss";
    return;
  }
  if (!CanSeeVectorFunctions()) return;
  // An empty operand leaves a kernel nothing to do.
  if (std::ranges::any_of(twins.feeds, [](const auto& feed) { return feed.second.size() == 0; })) return;
  EXPECT_FALSE(TraceKernels(net, twins, kTuned) == TraceKernels(net, twins, kPlain))
      << "no tuned kernel was chosen for " << types << ", and the case is no NearMiss";
}

}  // namespace

void WithAndWithoutDot(const std::function<void()>& body) {
  struct Restore {
    ~Restore() { simd::dot_is_off_for_tests = false; }
  } const restore;
  for (const bool off : {false, true}) {
    SCOPED_TRACE(off ? "without the dot instruction" : "with it, if there is one");
    simd::dot_is_off_for_tests = off;
    body();
  }
}

bool CanSeeVectorFunctions() { return !std::has_single_bit(static_cast<uint64_t>(HWY_TARGETS)); }

Tensor Weights(Shape shape, int64_t depth) {
  const float bound = 1 / std::sqrt(static_cast<float>(std::max<int64_t>(depth, 1)));
  return RandomFloats(std::move(shape), -bound, bound);
}

TwinCase NearMiss(TwinCase twins) {
  twins.is_near_miss = true;
  return twins;
}

std::vector<std::string> ExpectTwinsAgree(const TwinCase& twins) {
  const Net net = {.name = "twins", .ops = twins.ops, .outputs = twins.outputs};
  CompiledNet plain_net(net, twins.feeds, twins.constants, kPlain);
  const std::vector<Tensor> plain = plain_net.Run(twins.feeds);
  ExpectFastPath(net, twins, plain_net);
  std::vector<std::string> types;
  ForEachSimdTarget([&] {
    CompiledNet tuned(net, twins.feeds, twins.constants, kTuned);
    const std::vector<Tensor> results = tuned.Run(twins.feeds);
    const std::vector<Tensor> threaded =
        CompiledNet(net, twins.feeds, twins.constants, {.threads = 3}).Run(twins.feeds);
    for (size_t i = 0; i < plain.size(); ++i) {
      EXPECT_THAT(results[i], TensorNear(plain[i], twins.tolerance, twins.tolerance)) << twins.outputs[i];
      EXPECT_THAT(threaded[i], TensorEq(results[i])) << twins.outputs[i];
    }
    types = tuned.NodeTypes();
  });
  return types;
}

bool HasInt16() { return simd::InstructionSet().starts_with("AVX"); }

double RelativeError(const Tensor& actual, const Tensor& expected) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (actual.shape() != expected.shape()) return kWrong;
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double a = actual.data<float>()[i];
    const double e = expected.data<float>()[i];
    if (std::isfinite(a) && std::isfinite(e)) {
      error += (a - e) * (a - e);
      norm += e * e;
    } else if (a != e && !(std::isnan(a) && std::isnan(e))) {
      return kWrong;
    }
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

void ExpectFastTwinsAgree(const TwinCase& twins) {
  const Net net = {.name = "twins", .ops = twins.ops, .outputs = twins.outputs};
  const auto run = [&](const Options& options) {
    return CompiledNet(net, twins.feeds, twins.constants, options).Run(twins.feeds);
  };
  const std::vector<Tensor> plain = run(kPlain);
  ForEachSimdTarget([&] {
    const std::vector<Tensor> exact = run(kTuned);
    const std::vector<Tensor> fast = run({.threads = 1, .precision = Precision::kFast});
    for (size_t i = 0; i < plain.size(); ++i) {
      SCOPED_TRACE(twins.outputs[i]);
      EXPECT_LE(RelativeError(fast[i], plain[i]), twins.tolerance);
      EXPECT_EQ(RelativeError(fast[i], exact[i]) > 0, HasInt16() && !twins.is_near_miss) << "whether it was rounded";
    }
    if (!HasInt16()) return;
    WithAndWithoutDot([&] {
      const std::vector<Tensor> threaded = run({.threads = 3, .precision = Precision::kFast});
      for (size_t i = 0; i < plain.size(); ++i) EXPECT_THAT(threaded[i], TensorEq(fast[i])) << twins.outputs[i];
    });
  });
}

}  // namespace caffe2_lite
