#pragma once

#include <complex>
#include <cstdint>
#include <memory>

namespace caffe2_lite {

// The forward discrete Fourier transform of one length, in O(n log n) whatever its factors. It holds working memory, so
// each thread needs a copy of its own.
class Fft {
 public:
  using Complex = std::complex<double>;

  // The length must be positive.
  explicit Fft(int64_t length);
  Fft(const Fft& other);
  Fft& operator=(const Fft&) = delete;
  ~Fft();

  // The buffers must not overlap.
  void operator()(const Complex* signal, Complex* spectrum);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace caffe2_lite
