#include "operators/cuda/runtime/dnn.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "caffe2_lite/device/device_tensor.h"

namespace caffe2_lite::cuda {
namespace {

// The scaling factors are float for float16 too.
constexpr float kOne = 1;
constexpr float kZero = 0;

constexpr size_t kMaxWorkspaceBytes = size_t{1} << 30;
constexpr size_t kMaxRememberedAlgorithms = 4096;

using Ints = std::vector<int>;

cudnnDataType_t DataTypeOf(DType dtype) { return dtype == DType::kFloat32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_HALF; }

// cuDNN has no windows along just one axis.
Window AtLeastTwoAxes(Window window) {
  if (window.axes.size() == 1) window.axes.insert(window.axes.begin(), {.input = 1, .output = 1, .kernel = 1});
  return window;
}

Ints IntsOf(const Window& window, int64_t WindowAxis::* field, Shape front = {}) {
  for (const WindowAxis& axis : window.axes) front.push_back(axis.*field);
  return {front.begin(), front.end()};
}

TensorDescriptor DescribeTensor(DType dtype, const Ints& dims) {
  cudnnTensorDescriptor_t raw = nullptr;
  C2L_CUDA(cudnnCreateTensorDescriptor(&raw));
  TensorDescriptor descriptor(raw);
  const Shape strides = StridesOf(Shape(dims.begin(), dims.end()));
  C2L_CUDA(cudnnSetTensorNdDescriptor(raw, DataTypeOf(dtype), static_cast<int>(dims.size()), dims.data(),
                                      Ints(strides.begin(), strides.end()).data()));
  return descriptor;
}

// Left to itself, cuDNN uses TF32 for float32.
cudnnMathType_t MathTypeOf(DType dtype, bool tf32) {
  if (dtype == DType::kFloat16) return CUDNN_TENSOR_OP_MATH;
  return tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

// A Fourier transform spreads the rounding of large values over the whole image, and a NaN too. Winograd's does so over
// a tile, and here nothing mends that.
bool IsInexact(cudnnConvolutionFwdAlgo_t id) {
  return id == CUDNN_CONVOLUTION_FWD_ALGO_FFT || id == CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING ||
         id == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD || id == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
}
bool IsInexact(cudnnConvolutionBwdDataAlgo_t id) {
  return id == CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT || id == CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING ||
         id == CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD || id == CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED;
}

// One that gives the same bits on every run is preferred, and the `general` ones come last, since the heuristics are
// known to overlook them. The ranking may be for another math type than ours, so `measure(id, &bytes)` asks about each
// under our descriptors.
template <class Ranked, class Id, class Measure>
std::optional<DnnConv::Algorithm> FirstSuitable(std::span<Ranked> ranking, std::initializer_list<Id> general,
                                                const Measure& measure) {
  std::ranges::stable_partition(ranking, [](const Ranked& entry) { return entry.determinism == CUDNN_DETERMINISTIC; });
  std::vector<Id> candidates;
  for (const Ranked& entry : ranking) {
    if (entry.status == CUDNN_STATUS_SUCCESS && !IsInexact(entry.algo)) candidates.push_back(entry.algo);
  }
  candidates.insert(candidates.end(), general);
  for (const Id id : candidates) {
    size_t bytes = 0;
    const cudnnStatus_t status = measure(id, &bytes);
    const int category = CUDNN_STATUS_CATEGORY(status);
    if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) continue;
    CheckStatus(status, "sizing a convolution's workspace");
    if (bytes <= kMaxWorkspaceBytes) return DnnConv::Algorithm{id, bytes};
  }
  return {};
}

// The algorithm was chosen without seeing the addresses, and a misaligned access would break the whole context.
void CheckAligned(std::initializer_list<const void*> addresses) {
  for (const void* address : addresses) {
    C2L_CHECK(reinterpret_cast<uintptr_t>(address) % kDeviceAlignment == 0, "an operand is not aligned for cuDNN");
  }
}

}  // namespace

bool FitsSymmetricPadding(const WindowAxis& axis) {
  const int64_t room = axis.input + 2 * axis.pad_begin - ((axis.kernel - 1) * axis.dilation + 1);
  return axis.pad_begin >= 0 && room >= 0 && room / axis.stride + 1 == axis.output;
}

DnnConv::DnnConv(const ConvShape& shape, bool transposed, DType dtype, bool tf32) : transposed_(transposed) {
  const Window window = AtLeastTwoAxes(shape.window);
  const auto axes = static_cast<int>(window.axes.size());
  rank_ = 2 + axes;
  const int64_t wide_channels = (transposed ? shape.output : shape.input).channels;
  const int64_t narrow_channels = (transposed ? shape.input : shape.output).channels;
  const Ints wide = IntsOf(window, &WindowAxis::input, {shape.input.batch, wide_channels});
  const Ints narrow = IntsOf(window, &WindowAxis::output, {shape.input.batch, narrow_channels});
  const Ints filter = IntsOf(window, &WindowAxis::kernel, {narrow_channels, wide_channels / shape.groups});
  const Ints pads = IntsOf(window, &WindowAxis::pad_begin);
  const Ints strides = IntsOf(window, &WindowAxis::stride);
  const Ints dilations = IntsOf(window, &WindowAxis::dilation);
  key_ = {transposed, DataTypeOf(dtype), MathTypeOf(dtype, tf32)};
  for (const Ints* part : {&wide, &filter, &pads, &strides, &dilations})
    key_.insert(key_.end(), part->begin(), part->end());

  wide_ = DescribeTensor(dtype, wide);
  narrow_ = DescribeTensor(dtype, narrow);
  cudnnFilterDescriptor_t raw_filter = nullptr;
  C2L_CUDA(cudnnCreateFilterDescriptor(&raw_filter));
  filter_.reset(raw_filter);
  C2L_CUDA(cudnnSetFilterNdDescriptor(raw_filter, DataTypeOf(dtype), CUDNN_TENSOR_NCHW, rank_, filter.data()));
  cudnnConvolutionDescriptor_t conv = nullptr;
  C2L_CUDA(cudnnCreateConvolutionDescriptor(&conv));
  conv_.reset(conv);
  C2L_CUDA(cudnnSetConvolutionNdDescriptor(conv, axes, pads.data(), strides.data(), dilations.data(),
                                           CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  C2L_CUDA(cudnnSetConvolutionGroupCount(conv, static_cast<int>(shape.groups)));
  C2L_CUDA(cudnnSetConvolutionMathType(conv, MathTypeOf(dtype, tf32)));
  C2L_CHECK(std::ranges::equal(NarrowShape(), narrow), "cuDNN makes the convolution's result ", NarrowShape());
}

Shape DnnConv::NarrowShape() const {
  Ints dims(rank_);
  C2L_CUDA(cudnnGetConvolutionNdForwardOutputDim(conv_.get(), wide_.get(), filter_.get(), rank_, dims.data()));
  return {dims.begin(), dims.end()};
}

std::optional<DnnConv::Algorithm> DnnConv::Choose(cudnnHandle_t handle) const {
  constexpr int kCapacity = 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT;  // Each may be ranked with and without tensor cores.
  int count = 0;
  if (transposed_) {
    std::array<cudnnConvolutionBwdDataAlgoPerf_t, kCapacity> ranking = {};
    C2L_CUDA(cudnnGetConvolutionBackwardDataAlgorithm_v7(handle, filter_.get(), narrow_.get(), conv_.get(), wide_.get(),
                                                         kCapacity, &count, ranking.data()));
    return FirstSuitable(std::span(ranking.data(), count),
                         {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0},
                         [&](cudnnConvolutionBwdDataAlgo_t id, size_t* bytes) {
                           return cudnnGetConvolutionBackwardDataWorkspaceSize(handle, filter_.get(), narrow_.get(),
                                                                               conv_.get(), wide_.get(), id, bytes);
                         });
  }
  std::array<cudnnConvolutionFwdAlgoPerf_t, kCapacity> ranking = {};
  C2L_CUDA(cudnnGetConvolutionForwardAlgorithm_v7(handle, wide_.get(), filter_.get(), conv_.get(), narrow_.get(),
                                                  kCapacity, &count, ranking.data()));
  return FirstSuitable(std::span(ranking.data(), count),
                       {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM},
                       [&](cudnnConvolutionFwdAlgo_t id, size_t* bytes) {
                         return cudnnGetConvolutionForwardWorkspaceSize(handle, wide_.get(), filter_.get(), conv_.get(),
                                                                        narrow_.get(), id, bytes);
                       });
}

void DnnConv::Run(const RunContext& run, const Algorithm& algorithm, const void* x, const void* w, void* workspace,
                  void* y) const {
  CheckAligned({x, w, y});
  constexpr uintptr_t kSlack = Algorithm::kWorkspaceSlack;
  workspace = static_cast<std::byte*>(workspace) + (kSlack - reinterpret_cast<uintptr_t>(workspace) % kSlack) % kSlack;
  cudnnHandle_t handle = GpuQueue::Of(run).Dnn();
  if (transposed_) {
    C2L_CUDA(cudnnConvolutionBackwardData(handle, &kOne, filter_.get(), w, narrow_.get(), x, conv_.get(),
                                          static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm.id), workspace,
                                          algorithm.workspace_bytes, &kZero, wide_.get(), y));
  } else {
    C2L_CUDA(cudnnConvolutionForward(handle, &kOne, wide_.get(), x, filter_.get(), w, conv_.get(),
                                     static_cast<cudnnConvolutionFwdAlgo_t>(algorithm.id), workspace,
                                     algorithm.workspace_bytes, &kZero, narrow_.get(), y));
  }
}

std::optional<DnnConv::Algorithm> ConvAlgorithms::For(const DnnConv& conv) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = chosen_.find(conv.key()); found != chosen_.end()) return found->second;
  const CurrentGpu current(gpu_);
  if (handle_ == nullptr) handle_ = CreateDnnHandle();
  if (chosen_.size() == kMaxRememberedAlgorithms) chosen_.clear();
  return chosen_.emplace(conv.key(), conv.Choose(handle_.get())).first->second;
}

// cuDNN accepts the descriptors of a larger batch or window, but has been reported to fail or to be wrong when it runs.
bool DnnPool::Suits(const Image& input, const Window& window, bool counts_padding) {
  constexpr int64_t kMaxPlanesOnAnAxis = 65535;
  constexpr int64_t kMaxTaps = 256;
  if (std::max(input.batch, input.channels) > kMaxPlanesOnAnAxis || window.Count(&WindowAxis::kernel) > kMaxTaps)
    return false;
  return std::ranges::all_of(window.axes, [&](const WindowAxis& axis) {
    return axis.dilation == 1 && FitsSymmetricPadding(axis) && axis.pad_begin < axis.kernel &&
           (!counts_padding || axis.PaddedTaps(axis.output - 1) == axis.kernel);
  });
}

DnnPool::DnnPool(const Image& input, const Window& window, bool is_max, bool counts_padding, DType dtype) {
  const Window wide = AtLeastTwoAxes(window);
  rank_ = 2 + static_cast<int>(wide.axes.size());
  const Ints output = IntsOf(wide, &WindowAxis::output, {input.batch, input.channels});
  input_ = DescribeTensor(dtype, IntsOf(wide, &WindowAxis::input, {input.batch, input.channels}));
  output_ = DescribeTensor(dtype, output);
  cudnnPoolingDescriptor_t pool = nullptr;
  C2L_CUDA(cudnnCreatePoolingDescriptor(&pool));
  pool_.reset(pool);
  const cudnnPoolingMode_t mode = is_max           ? CUDNN_POOLING_MAX
                                  : counts_padding ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                                   : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  C2L_CUDA(cudnnSetPoolingNdDescriptor(
      pool, mode, CUDNN_PROPAGATE_NAN, rank_ - 2, IntsOf(wide, &WindowAxis::kernel).data(),
      IntsOf(wide, &WindowAxis::pad_begin).data(), IntsOf(wide, &WindowAxis::stride).data()));
  C2L_CHECK(std::ranges::equal(OutputShape(), output), "cuDNN makes the pool's result ", OutputShape());
}

Shape DnnPool::OutputShape() const {
  Ints dims(rank_);
  C2L_CUDA(cudnnGetPoolingNdForwardOutputDim(pool_.get(), input_.get(), rank_, dims.data()));
  return {dims.begin(), dims.end()};
}

void DnnPool::Run(const RunContext& run, const void* x, void* y) const {
  CheckAligned({x, y});
  C2L_CUDA(cudnnPoolingForward(GpuQueue::Of(run).Dnn(), pool_.get(), &kOne, input_.get(), x, &kZero, output_.get(), y));
}

}  // namespace caffe2_lite::cuda
