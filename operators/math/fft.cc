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
#include "operators/common/work_meter.h"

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

// A transform whose length has only small factors. Eigen's cannot be interrupted, so a long one is read as a matrix:
// transforms down its columns, a twiddle, and transforms along its rows.
class SmoothFft {
 public:
  using Complex = Fft::Complex;

  SmoothFft() = default;
  explicit SmoothFft(int64_t length) : columns_(length) {
    for (int64_t factor = kLargestDirectFactor; length > kLongestWhole && factor >= 2; --factor) {
      for (; columns_ % factor == 0 && rows_ * factor < columns_; columns_ /= factor) rows_ *= factor;
    }
    if (rows_ > 1) {
      const auto root = [](int64_t k, int64_t n) {
        return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n));
      };
      for (int64_t k = 0; k < rows_; ++k) coarse_.push_back(root(k, rows_));
      for (int64_t k = 0; k < columns_; ++k) fine_.push_back(root(k, length));
    }
    // Eigen makes its tables on first use, and copies should inherit them.
    std::vector<Complex> zeros(2 * std::max(rows_, columns_));
    for (const int64_t size : {rows_, columns_}) Whole(zeros.data(), zeros.data() + size, size);
  }

  void operator()(const Complex* signal, Complex* spectrum) {
    if (rows_ == 1) return Whole(signal, spectrum, columns_);
    std::vector<Complex> line(std::max(rows_, columns_));
    std::vector<Complex> transformed(line.size());
    // The spectrum is [columns, rows] throughout.
    for (int64_t column = 0; column < columns_; ++column) {
      for (int64_t row = 0; row < rows_; ++row) line[row] = signal[row * columns_ + column];
      Complex* const result = spectrum + column * rows_;
      Whole(line.data(), result, rows_);
      for (int64_t row = 1; row < rows_; ++row)
        result[row] *= coarse_[row * column / columns_] * fine_[row * column % columns_];
    }
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t column = 0; column < columns_; ++column) line[column] = spectrum[column * rows_ + row];
      Whole(line.data(), transformed.data(), columns_);
      for (int64_t column = 0; column < columns_; ++column) spectrum[column * rows_ + row] = transformed[column];
    }
  }

 private:
  // It takes about 20 ms, and is a third faster than in two parts.
  static constexpr int64_t kLongestWhole = 1 << 19;

  void Whole(const Complex* signal, Complex* spectrum, int64_t length) {
    if (length == 1) {  // Eigen does not handle it.
      *spectrum = *signal;
    } else {
      eigen_.fwd(spectrum, signal, length);
    }
    meter_.Add(length);
  }

  int64_t rows_ = 1;
  int64_t columns_ = 1;
  // The roots of unity are the products of one of each.
  std::vector<Complex> coarse_;
  std::vector<Complex> fine_;
  Eigen::FFT<double> eigen_;
  WorkMeter meter_;
};

// Calls `step` on each index below `count`, and heeds a deadline.
template <class Step>
void ForEachIndex(int64_t count, const Step& step) {
  WorkMeter().InPieces(count, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) step(k);
  });
}

std::vector<Fft::Complex> Zeros(int64_t count) {
  std::vector<Fft::Complex> zeros;
  zeros.reserve(count);
  WorkMeter().InPieces(count, [&](int64_t /*begin*/, int64_t end) { zeros.resize(end); });
  return zeros;
}

}  // namespace

struct Fft::State {
  void PrepareConvolution() {
    const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
    smooth = SmoothFft(size);
    padded = Zeros(size);
    chirp.reserve(length);
    ForEachIndex(length, [&](int64_t k) {
      const double turns = static_cast<double>(k * k % (2 * length)) / static_cast<double>(length);
      chirp.push_back(std::polar(1.0, -std::numbers::pi * turns));
      padded[k] = padded[(size - k) % size] = std::conj(chirp[k]);
    });
    filter = Zeros(size);
    product = Zeros(size);
    smooth(padded.data(), filter.data());
  }

  // The inverse transform in the middle is a forward one between two conjugations.
  void Convolve(const Complex* signal, Complex* spectrum) {
    const int64_t size = std::ssize(padded);
    ForEachIndex(size, [&](int64_t k) { padded[k] = k < length ? signal[k] * chirp[k] : 0; });
    smooth(padded.data(), product.data());
    ForEachIndex(size, [&](int64_t k) { product[k] = std::conj(product[k] * filter[k]); });
    smooth(product.data(), padded.data());
    ForEachIndex(length, [&](int64_t k) { spectrum[k] = std::conj(padded[k]) * chirp[k] / static_cast<double>(size); });
  }

  int64_t length = 0;
  SmoothFft smooth;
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
  if (HasOnlySmallFactors(length)) {
    state_->smooth = SmoothFft(length);
  } else {
    state_->PrepareConvolution();
  }
}

Fft::Fft(const Fft& other) : state_(std::make_unique<State>(*other.state_)) {}

Fft::~Fft() = default;

void Fft::operator()(const Complex* signal, Complex* spectrum) {
  if (state_->chirp.empty()) {
    state_->smooth(signal, spectrum);
  } else {
    state_->Convolve(signal, spectrum);
  }
}

}  // namespace caffe2_lite
