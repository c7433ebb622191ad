#include <caffe2_lite/predictor.h>

#include <cstdio>

int main(int argc, char** argv) {
  const auto predictor = caffe2_lite::Predictor::Load(argc > 1 ? argv[1] : "model.onnx");
  const caffe2_lite::Tensor blank(caffe2_lite::DType::kFloat32, {1, 8, 8});
  const caffe2_lite::TensorMap outputs = predictor.Run({{"images", blank}});
  for (const float probability : outputs.at("probabilities").values<float>()) std::printf("%.4f\n", probability);
}
