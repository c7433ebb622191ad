#pragma once

#include "operators/cuda/kernels/attention.h"
#include "operators/cuda/kernels/cells.h"
#include "operators/cuda/kernels/lines.h"
#include "operators/cuda/kernels/map.h"
#include "operators/cuda/kernels/movement.h"
#include "operators/cuda/kernels/windows.h"

// Calls `X(Kernel)` on every kernel.
#define C2L_FOR_EACH_CUDA_KERNEL(X) \
  X(AdvanceState)                   \
  X(ArgExtreme<float>)              \
  X(ArgExtreme<int64_t>)            \
  X(Attend)                         \
  X(Cell)                           \
  X(CopyView)                       \
  X(Gather)                         \
  X(Interpolate)                    \
  X(Iota<double>)                   \
  X(Iota<int64_t>)                  \
  X(Map<float>)                     \
  X(Map<int64_t>)                   \
  X(Normalize)                      \
  X(NormalizeChannels)              \
  X(PoolWindows)                    \
  X(Reduce<double>)                 \
  X(Reduce<int64_t>)                \
  X(RemapAxes)                      \
  X(Softmax)                        \
  X(Triangle)                       \
  X(WholeStep)
