// Convolution of channels-first planes, read where they lie. Its lanes are neighbouring pixels, so it keeps them busy
// however few the channels are.
#pragma once

#include <cstdint>
#include <span>

namespace caffe2_lite::simd {

// For each output and each pixel i of line l:
//
//   y[output.place + places[l] + i * step] =
//       bias[output.channel] + the sum over all terms of filters[output.filter + term.filter] * x[starts[l] + i +
//       term.input]
struct PlanarProduct {
  struct Term {
    int64_t input;  // The last term's is the largest.
    int64_t filter;
  };
  struct Output {
    int64_t channel;
    int64_t filter;
    int64_t place;
  };

  std::span<const float> x;
  std::span<const Term> terms;
  const float* filters;
  const float* bias;  // May be null.
  std::span<const Output> outputs;

  const int64_t* starts;
  const int64_t* places;
  int64_t width;  // The pixels of a line.

  float* y;
  int64_t step;
};

// Computes pixels [begin, end), counted through all lines. The range changes no bit.
void MultiplyPlanes(const PlanarProduct& product, int64_t begin, int64_t end);

}  // namespace caffe2_lite::simd
