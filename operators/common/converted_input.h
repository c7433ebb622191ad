#pragma once

#include <optional>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/converter.h"

namespace caffe2_lite {

// An input as elements of T. If it has another type, each run converts it into scratch memory.
template <class T>
class ConvertedInput {
 public:
  ConvertedInput(PrepareContext& ctx, int index) : index_(index) {
    if (!ctx.HasInput(index) || ctx.Input(index).dtype == DTypeOf<T>()) return;
    convert_.emplace(ctx.Input(index).dtype, DTypeOf<T>());
    size_ = ctx.Input(index).size();
    scratch_ = ctx.ReserveScratch<T>(size_);
  }

  // Null if the input was left out.
  const T* Load(const RunContext& run) const {
    if (!convert_) return run.In<T>(index_);
    (*convert_)(run.In(index_), run.Scratch<T>(scratch_), size_, run.threads);
    return run.Scratch<T>(scratch_);
  }

 private:
  int index_;
  std::optional<Converter> convert_;
  int64_t size_ = 0;
  size_t scratch_ = 0;
};

}  // namespace caffe2_lite
