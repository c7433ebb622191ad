#include "caffe2_lite/base/describe.h"

#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/control_codes.h"

namespace caffe2_lite {

std::string_view KindName(Blob::Kind kind) {
  switch (kind) {
    case Blob::Kind::kTensor: return "tensor";
    case Blob::Kind::kSequence: return "sequence";
    case Blob::Kind::kMap: return "map";
    case Blob::Kind::kEmpty: break;
  }
  return "empty";
}

std::string Describe(const Blob& blob) {
  switch (blob.kind()) {
    case Blob::Kind::kTensor: return StrCat(blob.tensor().dtype(), blob.tensor().shape());
    case Blob::Kind::kSequence: return StrCat("a sequence of ", blob.sequence().size());
    case Blob::Kind::kMap: return StrCat("a map of ", blob.map().keys.size());
    case Blob::Kind::kEmpty: break;
  }
  return "empty";
}

std::string Describe(const ValueInfo& info) {
  std::string text = info.is_optional ? "optional " : "";
  const auto name = [](DType dtype) { return dtype == DType::kUndefined ? "any" : DTypeName(dtype); };
  if (info.kind == Blob::Kind::kSequence) text += "sequence of ";
  if (info.kind == Blob::Kind::kMap || info.key_dtype != DType::kUndefined) {
    return StrCat(text, "map from ", name(info.key_dtype), " to ", name(info.dtype));
  }
  text += name(info.dtype);
  if (!info.shape) return text + "[...]";
  std::vector<std::string> dims;
  for (const Dimension& dim : *info.shape) {
    if (dim.size) {
      dims.push_back(StrCat(*dim.size));
    } else {
      dims.push_back(dim.symbol.empty() ? "?" : EscapeControlCodes(dim.symbol));
    }
  }
  return StrCat(text, '[', Join(dims, ","), ']');
}

}  // namespace caffe2_lite
