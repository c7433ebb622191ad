// Vector kernels for one sample of the usual LSTM and GRU cells: sigmoid gates, tanh elsewhere, no clipping and no
// peepholes. `x` and `r` hold the input's and the previous state's contributions to each gate, `size` floats a gate.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

// The gates are i, o, f and c.
void LstmCell(const float* x, const float* r, const float* c_before, float* h, float* c, int64_t size);

// The gates are z, r and n. `candidate` is the state's contribution to n with the reset gate applied. If it is null,
// `r` has that contribution without.
void GruCell(const float* x, const float* r, const float* candidate, const float* h_before, float* h, int64_t size);

// h_before times the reset gate.
void GruReset(const float* x, const float* r, const float* h_before, float* reset, int64_t size);

}  // namespace caffe2_lite::simd
