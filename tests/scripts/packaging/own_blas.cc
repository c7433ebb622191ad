// A program that uses the system's OpenBLAS beside the engine. Both square a matrix.
#include <caffe2_lite/predictor.h>
#include <cblas.h>

#include <iostream>
#include <span>
#include <vector>

namespace {

void Print(std::span<const double> y) { std::cout << y[0] << ' ' << y[1] << ' ' << y[2] << ' ' << y[3] << '\n'; }

}  // namespace

int main(int /*argc*/, char** argv) {
  std::cout << "threads: " << (openblas_get_parallel() != OPENBLAS_SEQUENTIAL) << '\n';
  const std::vector<double> x = {1, 2, 3, 4};
  std::vector<double> y(4);
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 2, 2, 2, 1, x.data(), 2, x.data(), 2, 0, y.data(), 2);
  Print(y);
  const auto predictor = caffe2_lite::Predictor::Load(argv[1]);
  Print(predictor.Run({{"x", caffe2_lite::Tensor::FromValues<double>({2, 2}, x)}}).at("y").values<double>());
}
