#pragma once

#include <google/protobuf/io/tokenizer.h>

#include <string>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

// Keeps the first complaint of protobuf's text parser. The methods were renamed in protobuf 22.
struct FirstError : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int column, const std::string& message) override {
#else
  void RecordError(int line, int column, absl::string_view message) override {
#endif
    if (text.empty()) text = StrCat("line ", line + 1, ", column ", column + 1, ": ", std::string(message));
  }

  std::string text;
};

}  // namespace caffe2_lite
