// Between Net and its stored form, NetDef.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "caffe2_lite/memory/byte_range.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

class NetDef;
class OperatorDef;

// The newest version of a NetDef. It added metadata, and a net without any is written as version 1.
constexpr int kNetFormatVersion = 2;

// Where a tensor's bytes are when they are not in the message.
struct ExternalLocation {
  std::string file;
  int64_t offset = 0;
};

// Returns `size` bytes from a location, or throws.
using ExternalReader = std::function<ByteRange(const ExternalLocation& location, size_t size)>;

// Stores a tensor's bytes elsewhere and says where, or returns nothing to keep them in the message.
using ExternalWriter = std::function<std::optional<ExternalLocation>(const Tensor& tensor)>;

struct EncodeOptions {
  // Writes numbers as numbers where NetDef has a field for their type, for the text format. Otherwise as raw bytes.
  bool readable = false;
  ExternalWriter external = {};
};

Net FromProto(const NetDef& def, const ExternalReader& external = {});
Op FromProto(const OperatorDef& def);
NetDef ToProto(const Net& net, const EncodeOptions& options = {});

}  // namespace caffe2_lite
