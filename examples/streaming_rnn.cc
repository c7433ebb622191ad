// Shows the digits model a 7 one row at a time, and prints its guess after each row.
//
// The model has no input or output for the state of its LSTM, so a Stream carries that. And it takes only whole images,
// so each row is fed as the blob that comes after the input.
#include <caffe2_lite/stream.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  caffe2_lite::Stream stream(caffe2_lite::Predictor::Load(argc > 1 ? argv[1] : "model.onnx"));
  for (const std::string row :
       {"..#####.", "......#.", ".....##.", "..#####.", "..####..", "...##...", "...#....", "..##...."}) {
    std::vector<float> ink(row.size());
    std::ranges::transform(row, ink.begin(), [](char pixel) { return pixel == '#' ? 1.0F : 0.0F; });

    const auto outputs = stream.Run({{"/0/Div_output_0", caffe2_lite::Tensor::FromValues({1, 1, 8}, ink)}});

    const auto scores = outputs.at("probabilities").values<float>();
    const auto best = std::ranges::max_element(scores);
    std::printf("%s  %td  %.4f\n", row.c_str(), best - scores.begin(), *best);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
