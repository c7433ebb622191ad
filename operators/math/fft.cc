// Eigen's FFT takes O(n p) for a prime factor p. A length with a large one goes through Bluestein's algorithm, which
// writes the transform as a convolution with a chirp, and so as transforms whose length is a power of two.
#include "operators/math/fft.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"

namespace caffe2_lite {
namespace {

// Eigen counts in int, and the convolution may be four times as long.
constexpr int64_t kMaxLength = 1 << 28;
// About how many times the length the tables and buffers hold at most, which must fit in memory.
constexpr int64_t kWorkingCopies = 32;
constexpr int64_t kLargestDirectFactor = 23;

bool HasOnlySmallFactors(int64_t length) {
  for (int64_t factor = 2; factor <= kLargestDirectFactor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

}  // namespace

struct Fft::State {
  void PrepareConvolution() {
    const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
    padded.resize(size);
    for (int64_t k = 0; k < length; ++k) {
      const double turns = static_cast<double>(k * k % (2 * length)) / static_cast<double>(length);
      chirp.push_back(std::polar(1.0, -std::numbers::pi * turns));
      padded[k] = padded[(size - k) % size] = std::conj(chirp[k]);
    }
    filter.resize(size);
    product.resize(size);
    eigen.fwd(filter.data(), padded.data(), size);
  }

  // The inverse transform in the middle is a forward one between two conjugations.
  void Convolve(const Complex* signal, Complex* spectrum) {
    const int64_t size = std::ssize(padded);
    for (int64_t k = 0; k < size; ++k) padded[k] = k < length ? signal[k] * chirp[k] : 0;
    eigen.fwd(product.data(), padded.data(), size);
    for (int64_t k = 0; k < size; ++k) product[k] = std::conj(product[k] * filter[k]);
    eigen.fwd(padded.data(), product.data(), size);
    for (int64_t k = 0; k < length; ++k) spectrum[k] = std::conj(padded[k]) * chirp[k] / static_cast<double>(size);
  }

  int64_t length = 0;
  Eigen::FFT<double> eigen;
  // These are empty if the transform is direct.
  std::vector<Complex> chirp;
  std::vector<Complex> filter;
  std::vector<Complex> padded;
  std::vector<Complex> product;
};

Fft::Fft(int64_t length) : state_(std::make_unique<State>()) {
  C2L_CHECK(length >= 1 && length <= kMaxLength, "the transform has length ", length, " but must have from 1 to ",
            kMaxLength);
  ByteSize(DType::kComplex128, {{kWorkingCopies, length}});
  state_->length = length;
  if (!HasOnlySmallFactors(length)) {
    state_->PrepareConvolution();
    return;
  }
  // Eigen makes its tables on first use, and copies should inherit them.
  std::vector<Complex> zeros(2 * length);
  (*this)(zeros.data(), zeros.data() + length);
}

Fft::Fft(const Fft& other) : state_(std::make_unique<State>(*other.state_)) {}

Fft::~Fft() = default;

void Fft::operator()(const Complex* signal, Complex* spectrum) {
  if (state_->length == 1) {  // Eigen does not handle it.
    *spectrum = *signal;
  } else if (state_->chirp.empty()) {
    state_->eigen.fwd(spectrum, signal, state_->length);
  } else {
    state_->Convolve(signal, spectrum);
  }
}

}  // namespace caffe2_lite
