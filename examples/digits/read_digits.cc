// Reads handwritten digits with an LSTM, draws the first few above its answers, and counts how many it gets right.
#include <caffe2_lite/predictor.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int kSide = 8;
constexpr int kClasses = 10;
constexpr int kDrawn = 4;  // As many as fit in 80 columns.

struct Digits {
  std::vector<int> labels;
  std::vector<float> ink;  // [digit, row, column], from 0 to 16.
};

// Each line holds a label and 64 pixels.
Digits ReadDigits(const std::string& path) {
  std::ifstream file(path);
  Digits digits;
  for (int label = 0; file >> label;) {
    digits.labels.push_back(label);
    for (int i = 0; i < kSide * kSide; ++i) {
      if (!(file >> digits.ink.emplace_back())) throw std::runtime_error("a digit in " + path + " lacks pixels");
    }
  }
  if (digits.labels.empty() || !file.eof()) throw std::runtime_error("cannot read digits from " + path);
  return digits;
}

void Draw(const Digits& digits, int count) {
  constexpr std::array kShades = {"  ", "..", "++", "##", "@@"};
  for (int row = 0; row < kSide; ++row) {
    for (int digit = 0; digit < count; ++digit) {
      for (int column = 0; column < kSide; ++column) {
        const float ink = digits.ink[(digit * kSide + row) * kSide + column];
        std::printf("%s", kShades[static_cast<size_t>(std::clamp(ink / 3.4F, 0.0F, 4.0F))]);
      }
      std::printf("   ");
    }
    std::printf("\n");
  }
}

void Run(const std::string& model, const Digits& digits) {
  const int count = static_cast<int>(digits.labels.size());

  const auto predictor = caffe2_lite::Predictor::Load(model);
  const auto images = caffe2_lite::Tensor::FromValues({count, kSide, kSide}, digits.ink);
  const caffe2_lite::TensorMap outputs = predictor.Run({{"images", images}});
  const auto probabilities = outputs.at("probabilities").values<float>();

  Draw(digits, std::min(count, kDrawn));
  int correct = 0;
  for (int digit = 0; digit < count; ++digit) {
    const auto scores = probabilities.subspan(digit * kClasses, kClasses);
    const auto answer = std::ranges::max_element(scores) - scores.begin();
    if (digit < kDrawn) std::printf(" reads %td (%3.0f%%)    ", answer, 100 * scores[answer]);
    if (answer == digits.labels[digit]) ++correct;
  }
  std::printf("\n\n%d of %d digits are read correctly.\n", correct, count);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "usage: read_digits MODEL DIGITS\n");
    return 2;
  }
  try {
    Run(argv[1], ReadDigits(argv[2]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "read_digits: %s\n", error.what());
    return 1;
  }
}
