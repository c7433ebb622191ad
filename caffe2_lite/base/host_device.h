#pragma once

// Marks a function that CUDA kernels call too.
#ifdef __CUDACC__
#define C2L_HOST_DEVICE __host__ __device__
#else
#define C2L_HOST_DEVICE
#endif
