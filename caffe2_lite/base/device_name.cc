#include "caffe2_lite/base/device_name.h"

#include <charconv>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

int GpuNumber(std::string_view name) {
  if (name == "cpu") return -1;
  if (name == "cuda") return 0;
  constexpr std::string_view kPrefix = "cuda:";
  int number = -1;
  const char* const end = name.data() + name.size();
  C2L_CHECK(
      name.starts_with(kPrefix) && std::from_chars(name.data() + kPrefix.size(), end, number).ptr == end && number >= 0,
      "there is no device ", Quoted(name), "; use cpu, cuda or cuda:N");
  return number;
}

}  // namespace caffe2_lite
