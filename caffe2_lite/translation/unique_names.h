#pragma once

#include <string>
#include <string_view>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// Makes blob names that differ from each other, and from all that have been reserved.
class UniqueNames {
 public:
  void Reserve(std::string_view name) { taken_.Add(name); }
  // Every name that the net or its subnets mention.
  void Reserve(const Net& net);

  // `stem` if that is free, and otherwise `stem` with a number.
  std::string New(const std::string& stem);

 private:
  // Every name that is taken, with the last number that was tried after it.
  NameMap<int> taken_;
};

}  // namespace caffe2_lite
