// cuDNN's convolution and pooling, computed from what the real library reads back out of the descriptors.
#include <cblas.h>
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "tests/operators/cuda/simulator/floats.h"

using caffe2_lite::simulator::Demand;
using caffe2_lite::simulator::FloatArray;
namespace simulator = caffe2_lite::simulator;

struct cudnnContext {
  int gpu;
  cudaStream_t stream = nullptr;
};

namespace {

constexpr cudnnStatus_t kFailure = CUDNN_STATUS_INTERNAL_ERROR;
constexpr size_t kWorkspaceBytes = 4000;

using Dims = std::array<int, 5>;    // Batch, channels and three spatial axes, of which the last may be unused.
using Triple = std::array<int, 3>;  // For the spatial axes.

void Real(cudnnStatus_t status) {
  Demand(status == CUDNN_STATUS_SUCCESS, "the real cuDNN must accept the descriptors");
}

// cuDNN gives zeros for the axes that a descriptor does not have.
template <class Array>
void ZerosToOnes(Array& values) {
  std::ranges::replace(values, 0, 1);
}

struct Dense {
  explicit Dense(cudnnTensorDescriptor_t descriptor) {
    Dims strides = {};
    Real(cudnnGetTensorNdDescriptor(descriptor, 5, &type, &rank, dims.data(), strides.data()));
    ZerosToOnes(dims);
    Demand(rank == 4 || rank == 5, "a tensor must have rank 4 or 5");
    for (int i = rank - 1, stride = 1; i >= 0; stride *= dims[i--])
      Demand(strides[i] == stride, "a tensor must be dense");
  }

  int pixels() const { return dims[2] * dims[3] * dims[4]; }
  FloatArray At(int gpu, const void* address) const {
    return {gpu, type == CUDNN_DATA_HALF, address, int64_t{dims[0]} * dims[1] * pixels()};
  }

  cudnnDataType_t type;
  int rank;
  Dims dims = {1, 1, 1, 1, 1};
};

struct Windows {
  Windows(cudnnTensorDescriptor_t slid_over, cudnnTensorDescriptor_t given) : wide(slid_over), narrow(given) {}

  int taps() const { return kernel[0] * kernel[1] * kernel[2]; }

  // For each tap and each narrow pixel, the wide pixel that it reads, or -1 in the padding.
  std::vector<int> Sources() const {
    std::vector<int> sources;
    for (int tap = 0; tap < taps(); ++tap) {
      for (int pixel = 0; pixel < narrow.pixels(); ++pixel) {
        int source = 0;
        bool inside = true;
        for (int axis = 2, step = 1, t = tap, p = pixel; axis >= 0; step *= wide.dims[2 + axis--]) {
          const int at = p % narrow.dims[2 + axis] * strides[axis] - pads[axis] + t % kernel[axis] * dilations[axis];
          inside &= at >= 0 && at < wide.dims[2 + axis];
          source += at * step;
          t /= kernel[axis];
          p /= narrow.dims[2 + axis];
        }
        sources.push_back(inside ? source : -1);
      }
    }
    return sources;
  }

  Dense wide;
  Dense narrow;
  Triple kernel = {1, 1, 1};
  Triple pads = {0, 0, 0};
  Triple strides = {1, 1, 1};
  Triple dilations = {1, 1, 1};
};

struct Convolution : Windows {
  Convolution(cudnnTensorDescriptor_t slid_over, cudnnFilterDescriptor_t filter, cudnnConvolutionDescriptor_t conv,
              cudnnTensorDescriptor_t given)
      : Windows(slid_over, given) {
    Dims dims = {1, 1, 1, 1, 1};
    Real(cudnnGetConvolutionNdForwardOutputDim(conv, slid_over, filter, wide.rank, dims.data()));
    Demand(dims == narrow.dims, "the result must have the shape that cuDNN gives it");
    cudnnDataType_t type = {};
    cudnnTensorFormat_t format = {};
    int rank = 0;
    Real(cudnnGetFilterNdDescriptor(filter, 5, &type, &format, &rank, dims.data()));
    std::copy_n(dims.begin() + 2, 3, kernel.begin());
    Real(cudnnGetConvolutionGroupCount(conv, &groups));
    Demand(type == wide.type && type == narrow.type && format == CUDNN_TENSOR_NCHW && dims[1] * groups == wide.dims[1],
           "the filter must suit the tensors");
    cudnnConvolutionMode_t mode = {};
    Real(cudnnGetConvolutionNdDescriptor(conv, 3, &rank, pads.data(), strides.data(), dilations.data(), &mode, &type));
    for (Triple* values : {&kernel, &strides, &dilations}) ZerosToOnes(*values);
    Demand(mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT, "a convolution must correlate, in float32");
    cudnnMathType_t math = {};
    Real(cudnnGetConvolutionMathType(conv, &math));
    allows_tf32 = wide.type == CUDNN_DATA_FLOAT && math != CUDNN_FMA_MATH;
  }

  // Forwards, wide values are unfolded and multiplied. Backwards, narrow ones are multiplied and folded.
  void Run(int gpu, const void* from, const void* weights, void* to, bool backwards) const {
    const int inputs = wide.dims[1] / groups;
    const int m = narrow.dims[1] / groups;
    const int n = narrow.pixels();
    const int k = inputs * taps();
    const std::vector<float> w = FloatArray{gpu, wide.type == CUDNN_DATA_HALF, weights, int64_t{groups} * m * k}.Read();
    const std::vector<float> x = (backwards ? narrow : wide).At(gpu, from).Read();
    const FloatArray result = (backwards ? wide : narrow).At(gpu, to);
    std::vector<float> y(result.count);
    const std::vector<int> sources = Sources();
    std::vector<float> columns(int64_t{k} * n);
    for (int64_t part = 0; part < wide.dims[0] * groups; ++part) {
      const float* const filter = &w[part % groups * m * k];
      const auto for_each_pair = [&](const auto& link) {
        for (int64_t channel = 0; channel < inputs; ++channel) {
          for (size_t i = 0; i < sources.size(); ++i) {
            if (sources[i] >= 0)
              link((part * inputs + channel) * wide.pixels() + sources[i], channel * sources.size() + i);
          }
        }
      };
      if (backwards) {
        cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, k, n, m, 1, filter, k, &x[part * m * n], n, 0,
                    columns.data(), n);
        for_each_pair([&](int64_t pixel, size_t column) { y[pixel] += columns[column]; });
      } else {
        for_each_pair([&](int64_t pixel, size_t column) { columns[column] = x[pixel]; });
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, filter, k, columns.data(), n, 0,
                    &y[part * m * n], n);
      }
    }
    result.Write(y);
  }

  int groups = 0;
  bool allows_tf32 = false;
};

struct Pooling : Windows {
  Pooling(cudnnPoolingDescriptor_t pool, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y) : Windows(x, y) {
    Dims dims = {1, 1, 1, 1, 1};
    Real(cudnnGetPoolingNdForwardOutputDim(pool, x, wide.rank, dims.data()));
    Demand(dims == narrow.dims, "the result must have the shape that cuDNN gives it");
    int rank = 0;
    Real(cudnnGetPoolingNdDescriptor(pool, 3, &mode, &nans, &rank, kernel.data(), pads.data(), strides.data()));
    for (Triple* values : {&kernel, &strides}) ZerosToOnes(*values);
  }

  void Run(int gpu, const void* from, void* to) const {
    const std::vector<float> x = wide.At(gpu, from).Read();
    const std::vector<int> sources = Sources();
    std::vector<float> y(narrow.At(gpu, to).count);
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      float top = -INFINITY;
      float sum = 0;
      int inside = 0;
      for (int tap = 0; tap < taps(); ++tap) {
        const int source = sources[tap * narrow.pixels() + i % narrow.pixels()];
        if (source < 0) continue;
        const float value = x[i / narrow.pixels() * wide.pixels() + source];
        if (value > top || (std::isnan(value) && nans == CUDNN_PROPAGATE_NAN)) top = value;
        sum += value;
        ++inside;
      }
      const int divisor = mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING ? taps() : inside;
      y[i] = mode == CUDNN_POOLING_MAX ? top : sum / static_cast<float>(divisor);
    }
    narrow.At(gpu, to).Write(y);
  }

  cudnnPoolingMode_t mode = {};
  cudnnNanPropagation_t nans = {};
};

void DemandPlainScaling(const void* alpha, const void* beta) {
  Demand(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0, "results are not scaled");
}

// Only the last of these is acceptable. The engine must pass over one that is unsupported, one by Fourier transform,
// one that is not deterministic and one that turns out not to suit its descriptors.
template <class Ranked, class Id>
cudnnStatus_t Rank(Id fourier, Id unsuitable, Id good, int capacity, int* count, Ranked* ranking) {
  ++simulator::TheCounts().algorithm_queries;
  const std::array<Id, 5> ids = {Id{}, fourier, Id{}, unsuitable, good};
  *count = std::min(capacity, simulator::TheSettings().ranks_conv_algorithms ? 5 : 2);
  for (int i = 0; i < *count; ++i) {
    ranking[i] = {};
    ranking[i].algo = ids[i];
    ranking[i].status = i == 0 ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
    ranking[i].determinism = i == 2 ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t Convolve(cudnnHandle_t handle, const Convolution& conv, const void* from, const void* weights, void* to,
                       void* workspace, size_t workspace_bytes, bool backwards) {
  if (workspace_bytes < kWorkspaceBytes) return CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT;
  Demand(reinterpret_cast<uintptr_t>(workspace) % 256 == 0, "the workspace must be aligned");
  simulator::TheCounts().tf32_calls += conv.allows_tf32 ? 1 : 0;
  simulator::EnqueueLaunch(handle->stream, [=, gpu = handle->gpu] {
    std::memset(simulator::Backing(gpu, workspace, kWorkspaceBytes), 0xFF, kWorkspaceBytes);
    conv.Run(gpu, from, weights, to, backwards);
  });
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the vendor's names are in another style.

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  C2L_SIMULATED(kFailure);
  *handle = new cudnnContext{simulator::CurrentGpu()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  C2L_SIMULATED(kFailure);
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  C2L_SIMULATED(kFailure);
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t conv,
                                                     cudnnTensorDescriptor_t y, int capacity, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranking) {
  C2L_SIMULATED(kFailure);
  const Convolution checked(x, w, conv, y);
  return Rank(CUDNN_CONVOLUTION_FWD_ALGO_FFT, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD,
              CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, capacity, count, ranking);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t w,
                                                          cudnnTensorDescriptor_t dy, cudnnConvolutionDescriptor_t conv,
                                                          cudnnTensorDescriptor_t dx, int capacity, int* count,
                                                          cudnnConvolutionBwdDataAlgoPerf_t* ranking) {
  C2L_SIMULATED(kFailure);
  const Convolution checked(dx, w, conv, dy);
  return Rank(CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD,
              CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, capacity, count, ranking);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t /*x*/,
                                                      cudnnFilterDescriptor_t /*w*/,
                                                      cudnnConvolutionDescriptor_t /*conv*/,
                                                      cudnnTensorDescriptor_t /*y*/, cudnnConvolutionFwdAlgo_t id,
                                                      size_t* bytes) {
  C2L_SIMULATED(kFailure);
  *bytes = kWorkspaceBytes;
  return id == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD || !simulator::TheSettings().has_conv_algorithms
             ? CUDNN_STATUS_NOT_SUPPORTED_SHAPE
             : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t /*w*/,
                                                           cudnnTensorDescriptor_t /*dy*/,
                                                           cudnnConvolutionDescriptor_t /*conv*/,
                                                           cudnnTensorDescriptor_t /*dx*/,
                                                           cudnnConvolutionBwdDataAlgo_t id, size_t* bytes) {
  C2L_SIMULATED(kFailure);
  *bytes = kWorkspaceBytes;
  return id == CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD || !simulator::TheSettings().has_conv_algorithms
             ? CUDNN_STATUS_NOT_SUPPORTED
             : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_form,
                                      const void* x, cudnnFilterDescriptor_t w_form, const void* w,
                                      cudnnConvolutionDescriptor_t conv, cudnnConvolutionFwdAlgo_t id, void* workspace,
                                      size_t workspace_bytes, const void* beta, cudnnTensorDescriptor_t y_form,
                                      void* y) {
  C2L_SIMULATED(kFailure);
  DemandPlainScaling(alpha, beta);
  Demand(id == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, "the algorithm must be the acceptable one");
  return Convolve(handle, {x_form, w_form, conv, y_form}, x, w, y, workspace, workspace_bytes, /*backwards=*/false);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, cudnnFilterDescriptor_t w_form,
                                           const void* w, cudnnTensorDescriptor_t dy_form, const void* dy,
                                           cudnnConvolutionDescriptor_t conv, cudnnConvolutionBwdDataAlgo_t id,
                                           void* workspace, size_t workspace_bytes, const void* beta,
                                           cudnnTensorDescriptor_t dx_form, void* dx) {
  C2L_SIMULATED(kFailure);
  DemandPlainScaling(alpha, beta);
  Demand(id == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, "the algorithm must be the acceptable one");
  return Convolve(handle, {dx_form, w_form, conv, dy_form}, dy, w, dx, workspace, workspace_bytes, /*backwards=*/true);
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pool, const void* alpha,
                                  cudnnTensorDescriptor_t x_form, const void* x, const void* beta,
                                  cudnnTensorDescriptor_t y_form, void* y) {
  C2L_SIMULATED(kFailure);
  DemandPlainScaling(alpha, beta);
  ++simulator::TheCounts().pools;
  simulator::EnqueueLaunch(handle->stream,
                           [=, gpu = handle->gpu, pooling = Pooling(pool, x_form, y_form)] { pooling.Run(gpu, x, y); });
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
