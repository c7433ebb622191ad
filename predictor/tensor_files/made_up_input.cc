#include "predictor/tensor_files/made_up_input.h"

#include <algorithm>
#include <random>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/half.h"
#include "caffe2_lite/base/types.h"

namespace caffe2_lite {
namespace {

using FilledTypes = NumericTypes::With<bool>;

Tensor Filled(DType dtype, const Shape& shape, std::mt19937& generator) {
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  FilledTypes::Dispatch(dtype, [&]<class T>() {
    if constexpr (std::is_floating_point_v<T>) {
      std::uniform_real_distribution<T> uniform;
      std::generate_n(tensor.mutable_data<T>(), tensor.size(), [&] { return uniform(generator); });
    } else {
      std::fill_n(tensor.mutable_data<T>(), tensor.size(), T{1});
    }
  });
  return tensor;
}

}  // namespace

Tensor MakeUpInput(const ValueInfo& input, const DimensionSizes& sizes, uint32_t seed) {
  C2L_CHECK(input.kind == Blob::Kind::kTensor && input.shape && (FilledTypes::kSet | kHalfTypes).Contains(input.dtype),
            "cannot make up the input ", Quoted(input.name), ", which is ", Describe(input));
  const Shape shape = ShapeOf(input, sizes);
  std::vector<uint32_t> words(input.name.begin(), input.name.end());
  words.push_back(seed);
  std::seed_seq sequence(words.begin(), words.end());
  std::mt19937 generator(sequence);
  if (!kHalfTypes.Contains(input.dtype)) return Filled(input.dtype, shape, generator);
  const Tensor floats = Filled(DType::kFloat32, shape, generator);
  Tensor halves = Tensor::Uninitialized(input.dtype, shape);
  FloatsToHalves(input.dtype, floats.data<float>(), halves.mutable_raw_data(), floats.size());
  return halves;
}

}  // namespace caffe2_lite
