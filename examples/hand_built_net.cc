// Builds a net for exclusive or from Caffe2's operators, runs it in a Workspace, and exports it as xor.onnx.
#include <caffe2_lite/export.h>
#include <caffe2_lite/net.pb.h>

#include <cstdio>
#include <string>
#include <vector>

namespace {

using caffe2_lite::Tensor;

void AddOperator(caffe2_lite::NetDef& net, const std::string& type, const std::vector<std::string>& inputs,
                 const std::string& output) {
  caffe2_lite::OperatorDef& op = *net.add_op();
  op.set_type(type);
  for (const std::string& input : inputs) op.add_input(input);
  op.add_output(output);
}

}  // namespace

int main() try {
  caffe2_lite::NetDef net;
  net.set_name("xor");
  net.add_external_input("x");
  AddOperator(net, "FC", {"x", "w1", "b1"}, "sums");
  AddOperator(net, "Relu", {"sums"}, "hidden");
  AddOperator(net, "FC", {"hidden", "w2", "b2"}, "y");
  net.add_external_output("y");

  caffe2_lite::Workspace weights;
  weights.FeedBlob("w1", Tensor::FromValues<float>({2, 2}, {1, 1, 1, 1}));
  weights.FeedBlob("b1", Tensor::FromValues<float>({2}, {0, -1}));
  weights.FeedBlob("w2", Tensor::FromValues<float>({1, 2}, {1, -2}));
  weights.FeedBlob("b2", Tensor::FromValues<float>({1}, {0}));

  // A workspace keeps every blob that the net writes.
  caffe2_lite::Workspace workspace = weights.CreateChild();
  workspace.FeedBlob("x", Tensor::FromValues<float>({4, 2}, {0, 0, 0, 1, 1, 0, 1, 1}));
  workspace.RunNetOnce(net);
  for (const std::string& name : workspace.LocalBlobs()) {
    const Tensor tensor = workspace.FetchBlob(name).tensor();
    std::printf("%s:", name.c_str());
    for (const float value : tensor.values<float>()) std::printf(" %g", value);
    std::printf("\n");
  }

  // A Predictor fuses what it can, and is what a service would use.
  const caffe2_lite::Predictor predictor(/*init_net=*/{}, net, &weights);
  const caffe2_lite::ValueInfo x = {
      .name = "x", .dtype = caffe2_lite::DType::kFloat32, .shape = {{{.symbol = "batch"}, {.size = 2}}}};
  caffe2_lite::ExportOnnx(predictor, "xor.onnx", {.inputs = {x}});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
