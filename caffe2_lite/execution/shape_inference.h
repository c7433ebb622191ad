#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// The types and shapes of a net's blobs as it is written, from the operators' own shape rules. It computes nothing but
// shape arithmetic. Unlike planning it goes on past an operator that is unknown, fails, or sizes its results by their
// data: those results are unknown, and so is what follows from them.
class ShapeInference {
 public:
  ShapeInference();

  void AddInput(const std::string& name, TensorInfo info);
  void Forget(const std::string& name) { blobs_[name].reset(); }
  // Returns whether the operator's results are known.
  bool Add(const Op& op);

  // Null if the blob is unknown or no tensor.
  const TensorInfo* Find(std::string_view name) const;
  // Null unless its elements are known too.
  const Tensor* FindValue(std::string_view name) const;

 private:
  struct Known {
    TensorInfo info;
    std::optional<Tensor> value = {};
  };

  // One for each output that is not left out, or none at all.
  std::vector<Known> ResultsOf(const Op& op);

  Runtime runtime_;
  Caller caller_;
  NameMap<std::optional<Known>> blobs_;
};

}  // namespace caffe2_lite
