// What the operator families of the CUDA device prepare their kernels from.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/node_args.h"
#include "operators/common/strided_layout.h"
#include "operators/cuda/kernels/elements.h"
#include "operators/cuda/runtime/queue.h"

namespace caffe2_lite::cuda {

class Gpu;

// The operator's own Prepare has checked the arguments and the inputs, and has set the outputs. Some output is not
// empty, and no operand has 2^31 elements.
struct Request {
  // Puts a table that a kernel reads on the GPU. The kernel keeps the tensor, and launches on its device_data().
  Tensor Upload(const Tensor& table) const;
  // The same for a constant, of which the model's Plans share one copy.
  Tensor UploadShared(const Tensor& constant) const;

  template <class A>
  const A& args() const {
    return ArgsOf<A>(node);
  }

  const Node& node;
  PrepareContext& ctx;
  Gpu* gpu;  // Null if the device is open only for planning.
};

using KernelTable = std::map<std::string, std::function<Kernel(const Request&)>, std::less<>>;

// The types that we compute in float32, and those that we compute in int64.
constexpr TypeSet kFloats = {DType::kFloat32, DType::kFloat16};
constexpr TypeSet kIntegers = {DType::kBool,   DType::kInt8,  DType::kUInt8,  DType::kInt16,
                               DType::kUInt16, DType::kInt32, DType::kUInt32, DType::kInt64};

// All that follow throw NoKernel for what the kernels cannot do.

template <class... Pieces>
void Require(bool condition, const Pieces&... reason) {
  if (!condition) throw NoKernel(StrCat(reason...));
}

DType RequireType(DType dtype, TypeSet allowed);
// The type of the first input, after checking that it is one of kFloats and that no input is empty.
DType RequireFloats(const PrepareContext& ctx);
// The same, and all inputs must have that type. The host lets float16 mix with float32.
DType RequireSameFloats(const PrepareContext& ctx);

// Whether cuBLAS and cuDNN may round this node's float32 operands to TF32.
bool AllowsTf32(const PrepareContext& ctx);

// A number of elements, as the kernels count them.
uint32_t CountOf(int64_t count);
// The bytes of an element that is to be moved.
int MovedWidth(DType dtype);

Indexer IndexerOf(const StridedLayout& layout);
Indexer IndexerOf(const Shape& shape, ShapeView strides, int64_t offset = 0);
// Reads a dense tensor of `shape` as `target`.
Indexer Broadcasting(ShapeView shape, const Shape& target);

// The kernel that makes one launch, on the first `kInputs` inputs and then on output 0.
template <int kInputs, class K>
Kernel OneLaunch(const K& kernel) {
  return [kernel](const RunContext& run) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
      Launch(run, kernel, {run.In(kIndex)..., run.Out(0)});
    }(std::make_integer_sequence<int, kInputs>());
  };
}

}  // namespace caffe2_lite::cuda
