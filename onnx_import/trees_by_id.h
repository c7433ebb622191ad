// The trees of TreeEnsembleClassifier and TreeEnsembleRegressor, which name their nodes by ids, as those of the native
// TreeEnsemble, which numbers inner nodes and leaves apart.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

struct TreesById {
  Args ToArgs(int64_t target_count) const;

  Args structure;
  std::vector<int64_t> targets;  // These two have an element for each vote, leaf by leaf.
  std::vector<double> weights;
  std::vector<double> base_values;
};

// The attributes that list the votes begin with `prefix`, which is "class" or "target". Throws on an id that is unknown
// or used twice.
TreesById ReadTreesById(const Args& attributes, const std::string& prefix);

}  // namespace caffe2_lite
