#pragma once

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

struct Node;

// Lets a tool put kernels of its own into Plans, to watch the nodes that really run: after the rewrites, and in subnets
// too. While it lives, it is asked for the host's kernel of each node that this thread prepares. It must outlive the
// use of those Plans.
class PrepareHook {
 public:
  PrepareHook();
  PrepareHook(const PrepareHook&) = delete;
  PrepareHook& operator=(const PrepareHook&) = delete;
  virtual ~PrepareHook();

  // This thread's newest, or null.
  static PrepareHook* Current();

  // `prepare` gives what the operator itself prepares at a precision.
  virtual Prepared Prepare(const Node& node, FunctionRef<Prepared(Precision)> prepare) = 0;

 private:
  PrepareHook* outer_;
};

}  // namespace caffe2_lite
