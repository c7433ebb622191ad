// What Loop and Scan share: running a body again and again on a state that it carries.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/net/net.h"
#include "operators/control/scan_output.h"

namespace caffe2_lite {

// The iterations of one run. The body takes the state with some items, which are new in each iteration, before or after
// it. It returns the next state and then the scanned values, which are stacked.
class Iterations {
 public:
  enum class Items : uint8_t { kBeforeState, kAfterState };

  // `inputs` are the operator's, and carry what the body captures.
  Iterations(const Net& net, const Subnet& body, Items place, std::vector<Blob> state,
             std::span<const Blob* const> inputs, Caller& caller);

  void Run(std::span<const Blob> items);

  int64_t count() const { return count_; }
  const std::vector<Blob>& state() const { return state_; }

  // The last state, and then the stacks. With no iterations, a stack has the type and shape that the body would give
  // for such items or, where only running could tell, that it declares.
  std::vector<Blob> Finish(std::span<const TensorInfo> items);

 private:
  // The plan of a body that has not run.
  struct Forecast {
    std::vector<TensorInfo> feeds;
    std::shared_ptr<const Plan> plan;
  };

  std::optional<Forecast> MakeForecast(std::span<const TensorInfo> items) const;
  TensorInfo ForeseenResult(const std::optional<Forecast>& forecast, size_t index) const;
  TensorInfo DeclaredResult(size_t index) const;

  const Net& net_;
  const Subnet& body_;
  Items place_;
  std::vector<Blob> state_;
  std::span<const Blob* const> inputs_;
  Caller& caller_;
  std::vector<ScanOutput> scans_;
  int64_t count_ = 0;
};

}  // namespace caffe2_lite
