#include "caffe2_lite/translation/unique_names.h"

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

void UniqueNames::Reserve(const Net& net) {
  const auto reserve = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names) Reserve(name);
  };
  reserve(net.inputs);
  reserve(net.outputs);
  for (const Op& op : net.ops) {
    reserve(op.inputs);
    reserve(op.outputs);
    for (const Net* subnet : SubnetsOf(op)) Reserve(*subnet);
  }
}

std::string UniqueNames::New(const std::string& stem) {
  std::string name = stem;
  while (name.empty() || !taken_.Add(name).second) name = StrCat(stem, "_", ++taken_[stem]);
  return name;
}

}  // namespace caffe2_lite
