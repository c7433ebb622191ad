// Convolution and pooling in cuDNN. Tensors are dense, with their channels first, and have up to three spatial axes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "operators/cuda/runtime/queue.h"
#include "operators/nn/conv.h"

namespace caffe2_lite::cuda {

constexpr size_t kMaxSpatialAxes = 3;

// cuDNN pads both ends of an axis alike and rounds the number of windows down. This says whether, with the padding at
// the beginning, that gives the axis's windows.
bool FitsSymmetricPadding(const WindowAxis& axis);

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

// The descriptors of a convolution or of its transpose. They need no GPU, and any number of threads may run them.
class DnnConv {
 public:
  struct Algorithm {
    // Run needs this much more than the workspace, which it aligns as cudaMalloc would.
    static constexpr size_t kWorkspaceSlack = 256;

    int id = 0;
    size_t workspace_bytes = 0;
  };

  // Every axis must fit symmetric padding. The transpose is the gradient of a convolution's input.
  DnnConv(const ConvShape& shape, bool transposed, DType dtype, bool tf32);

  // Equal for equal problems.
  const Shape& key() const { return key_; }
  // What cuDNN makes of the descriptors: the shape on the side that the window gives, with two or three spatial axes.
  Shape NarrowShape() const;

  // The first that cuDNN's heuristics rank and that suits us. Nothing is timed.
  std::optional<Algorithm> Choose(cudnnHandle_t handle) const;

  void Run(const RunContext& run, const Algorithm& algorithm, const void* x, const void* w, void* workspace,
           void* y) const;

 private:
  bool transposed_;
  int rank_;
  Shape key_;
  TensorDescriptor wide_;    // What the window slides over.
  TensorDescriptor narrow_;  // What it gives.
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filter_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> conv_;
};

// The algorithms that one GPU has chosen. Thread-safe.
class ConvAlgorithms {
 public:
  explicit ConvAlgorithms(int gpu) : gpu_(gpu) {}

  std::optional<DnnConv::Algorithm> For(const DnnConv& conv);

 private:
  int gpu_;
  std::mutex mutex_;
  DnnHandle handle_;
  std::map<Shape, std::optional<DnnConv::Algorithm>> chosen_;
};

class DnnPool {
 public:
  // Whether cuDNN has these very windows, and the same divisors for an average.
  static bool Suits(const Image& input, const Window& window, bool counts_padding);

  DnnPool(const Image& input, const Window& window, bool is_max, bool counts_padding, DType dtype);

  // What cuDNN makes of the descriptors, with two or three spatial axes.
  Shape OutputShape() const;

  void Run(const RunContext& run, const void* x, void* y) const;

 private:
  int rank_;
  TensorDescriptor input_;
  TensorDescriptor output_;
  Owned<cudnnPoolingDescriptor_t, cudnnDestroyPoolingDescriptor> pool_;
};

}  // namespace caffe2_lite::cuda
