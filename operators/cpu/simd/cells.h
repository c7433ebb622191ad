// Vector kernels for one sample of the usual LSTM and GRU cells: sigmoid gates, tanh elsewhere, no clipping and no
// peepholes.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

// The input's and the previous state's contributions to each gate of some units.
struct Gates {
  const float* x;
  const float* r;
  int64_t units;
  int64_t x_stride = units;  // From one gate to the next.
  int64_t r_stride = units;
};

// The gates are i, o, f and c. `c` may be `c_before`.
void LstmCell(const Gates& gates, const float* c_before, float* h, float* c);

// The gates are z, r and n. `candidate` is the state's contribution to n with the reset gate applied. If it is null,
// `gates` has that contribution without.
void GruCell(const Gates& gates, const float* candidate, const float* h_before, float* h);

// h_before times the reset gate.
void GruReset(const Gates& gates, const float* h_before, float* reset);

}  // namespace caffe2_lite::simd
