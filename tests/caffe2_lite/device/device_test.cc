// What needs no GPU: the names of devices, and DeviceOption.
#include "caffe2_lite/device/device.h"

#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/net_proto.h"
#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::HasSubstr;

TEST(Device, HasAStrictName) {
  EXPECT_EQ(GpuNumber("cpu"), -1);
  EXPECT_EQ(GpuNumber("cuda"), 0);
  EXPECT_EQ(GpuNumber("cuda:12"), 12);
  for (const char* name : {"", "gpu", "CUDA", "cuda:", "cuda:-1", "cuda:1x", "cuda: 1", "cuda:99999999999", "cpu:0"}) {
    EXPECT_THAT(ErrorOf([&] { GpuNumber(name); }), HasSubstr("use cpu, cuda or cuda:N")) << name;
  }
}

TEST(Device, OfAHostTensorIsTheCpu) {
  const Tensor tensor = Floats({2}, {1, 2});
  EXPECT_EQ(tensor.device(), "cpu");
  EXPECT_EQ(tensor.To("cpu").device_data(), tensor.raw_data());
  EXPECT_THAT(ErrorOf([&] { tensor.To("cuda:99"); }), HasSubstr("\"cuda:99\" is not available"));
}

TEST(DeviceOption, SurvivesReadingAndWriting) {
  NetDef def;
  def.mutable_device_option()->set_device_type(PROTO_CUDA);
  def.add_op();
  def.add_op()->mutable_device_option();
  DeviceOption& option = *def.add_op()->mutable_device_option();
  option.set_device_type(PROTO_CUDA);
  option.set_device_id(3);

  const Net net = FromProto(ToProto(FromProto(def)));
  EXPECT_EQ(net.device, "cuda:0");
  EXPECT_EQ(net.ops[0].device, "");
  EXPECT_EQ(net.ops[1].device, "cpu");
  EXPECT_EQ(net.ops[2].device, "cuda:3");

  option.set_device_id(-1);
  EXPECT_THAT(ErrorOf([&] { FromProto(def); }), HasSubstr("GPU -1"));
  option.set_device_type(6);
  EXPECT_THAT(ErrorOf([&] { FromProto(def); }), HasSubstr("device type 6"));
}

}  // namespace
}  // namespace caffe2_lite
