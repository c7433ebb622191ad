#include "tests/operators/twins.h"

#include <algorithm>
#include <cmath>

namespace caffe2_lite {

Tensor Weights(Shape shape, int64_t depth) {
  const float bound = 1 / std::sqrt(static_cast<float>(std::max<int64_t>(depth, 1)));
  return RandomFloats(std::move(shape), -bound, bound);
}

std::vector<std::string> ExpectTwinsAgree(const TwinCase& twins) {
  const Net net = {.name = "twins", .ops = twins.ops, .outputs = twins.outputs};
  const std::vector<Tensor> plain = CompiledNet(net, twins.feeds, twins.constants, kPlain).Run(twins.feeds);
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

}  // namespace caffe2_lite
