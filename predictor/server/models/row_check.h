// Whether requests may share a call. It asks the engine for a proof that no row changes another's results, and
// remembers the answers. Thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "caffe2_lite/predictor.h"
#include "predictor/server/models/interface.h"

namespace caffe2_lite::server {

class RowCheck {
 public:
  RowCheck(Predictor predictor, const ModelConfig& config);

  // Equal for calls that differ only in their rows. Empty for one that cannot be joined to any.
  std::string FormOf(const BoundCall& call) const;

  // Why rows like those of `call` may give other results in calls of these numbers of rows than alone.
  std::optional<std::string> WhyNot(const BoundCall& call, const std::set<int64_t>& row_counts);

 private:
  struct Verdict {
    std::set<int64_t> proved;
    std::optional<std::string> reason;
  };

  std::string ShapesOf(const BoundCall& call) const;

  const Predictor predictor_;
  const int64_t max_batch_;
  const std::optional<bool> given_;
  mutable std::mutex mutex_;
  std::map<std::string, Verdict> verdicts_;  // By form.
};

// The size of the first axis, in a call that has a form.
inline int64_t RowsOf(const BoundCall& call) { return call.inputs[0].blob.tensor().shape()[0]; }

}  // namespace caffe2_lite::server
