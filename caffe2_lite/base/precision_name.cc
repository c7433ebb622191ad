#include "caffe2_lite/base/precision_name.h"

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

Precision ParsePrecision(std::string_view word) {
  for (const Precision precision : {Precision::kExact, Precision::kFast}) {
    if (word == NameOf(precision)) return precision;
  }
  Fail("precision is ", Quoted(word), " but must be exact or fast");
}

std::string_view NameOf(Precision precision) { return precision == Precision::kFast ? "fast" : "exact"; }

}  // namespace caffe2_lite
