#include "caffe2_lite/operator/row_kernel.h"

#include <utility>

namespace caffe2_lite {
namespace {

struct Holder {
  void operator()(const RunContext& run) const { kernel->Run(run); }

  std::shared_ptr<const RowKernel> kernel;
};

}  // namespace

RowSet::Range RowSet::Hull() const {
  int64_t end = rows();
  while (end > 0 && !Has(end - 1)) --end;
  return {end == 0 || Has(0) ? 0 : RunEnd(0), end};
}

int64_t RowSet::RunEnd(int64_t row) const {
  const bool is_in = Has(row);
  while (row < rows() && Has(row) == is_in) ++row;
  return row;
}

Kernel AsKernel(std::shared_ptr<const RowKernel> kernel) { return Holder{std::move(kernel)}; }

std::shared_ptr<const RowKernel> RowKernelOf(const Kernel& kernel) {
  const auto* const holder = kernel.target<Holder>();
  return holder != nullptr ? holder->kernel : nullptr;
}

}  // namespace caffe2_lite
