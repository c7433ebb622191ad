#include "onnx_import/wire.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/mapped_file.h"
#include "onnx_import/onnx_model.h"

namespace caffe2_lite {
namespace {

enum class Message : uint8_t { kModel, kFunction, kGraph, kNode, kAttribute, kSparseTensor, kTensor, kRawData };

struct Edge {
  Message parent;
  uint64_t field;
  Message child;
};

// The fields of onnx.proto that lead to a tensor's bytes.
constexpr std::array<Edge, 17> kEdges = {{
    {Message::kModel, 7, Message::kGraph},
    {Message::kModel, 25, Message::kFunction},
    {Message::kFunction, 7, Message::kNode},
    {Message::kFunction, 11, Message::kAttribute},
    {Message::kGraph, 1, Message::kNode},
    {Message::kGraph, 5, Message::kTensor},
    {Message::kGraph, 15, Message::kSparseTensor},
    {Message::kNode, 5, Message::kAttribute},
    {Message::kAttribute, 5, Message::kTensor},
    {Message::kAttribute, 6, Message::kGraph},
    {Message::kAttribute, 10, Message::kTensor},
    {Message::kAttribute, 11, Message::kGraph},
    {Message::kAttribute, 22, Message::kSparseTensor},
    {Message::kAttribute, 23, Message::kSparseTensor},
    {Message::kSparseTensor, 1, Message::kTensor},
    {Message::kSparseTensor, 2, Message::kTensor},
    {Message::kTensor, 9, Message::kRawData},
}};

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

// Reads the model through a window, which moves over the weights without reading more than their first bytes.
class Reader {
 public:
  explicit Reader(const ByteRange& model) : model_(model) {}

  // Valid until the next call.
  std::string_view View(Extent extent) {
    constexpr size_t kWindowBytes = size_t{16} << 10;
    if (extent.offset < start_ || extent.offset + extent.size > start_ + window_.size) {
      const size_t size = std::min(std::max(extent.size, kWindowBytes), model_.size() - extent.offset);
      window_ = model_.Slice(extent.offset, size).Load();
      start_ = extent.offset;
    }
    return AsChars(window_).substr(extent.offset - start_, extent.size);
  }

 private:
  const ByteRange& model_;
  SharedBytes window_;
  size_t start_ = 0;
};

Extent Take(Extent& rest, uint64_t count) {
  C2L_CHECK(count <= rest.size, "it is truncated or not an ONNX model: a field of ", count, " bytes has only ",
            rest.size, " left");
  rest = {rest.offset + count, rest.size - count};
  return {rest.offset - count, count};
}

uint64_t TakeVarint(Reader& reader, Extent& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(reader.View(Take(rest, 1))[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  Fail("it is corrupt or not an ONNX model: a number does not end");
}

void AppendVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

struct Field {
  uint64_t tag = 0;
  Extent whole = {};
  Extent payload = {};  // Of a length-delimited field.

  uint64_t number() const { return tag >> 3; }
  uint64_t wire_type() const { return tag & 7; }
};

Field TakeField(Reader& reader, Extent& rest) {
  const size_t start = rest.offset;
  Field field{TakeVarint(reader, rest)};
  C2L_CHECK(field.number() != 0, "it is corrupt or not an ONNX model: a field has the number 0");
  switch (field.wire_type()) {
    case kVarint: TakeVarint(reader, rest); break;
    case kFixed64: Take(rest, sizeof(uint64_t)); break;
    case kFixed32: Take(rest, sizeof(uint32_t)); break;
    case kLengthDelimited: field.payload = Take(rest, TakeVarint(reader, rest)); break;
    default: Fail("it is corrupt or not an ONNX model: a field has the wire type ", field.wire_type());
  }
  field.whole = {start, rest.offset - start};
  return field;
}

std::string Rewrite(Reader& reader, Extent bytes, Message kind, int depth, Message target,
                    FunctionRef<std::string(Extent)> replace) {
  if (kind == target) return replace(bytes);
  CheckNesting(depth);
  std::string out;
  while (bytes.size > 0) {
    const Field field = TakeField(reader, bytes);
    const auto* edge = std::ranges::find_if(kEdges, [&](const Edge& candidate) {
      return candidate.parent == kind && candidate.field == field.number() && field.wire_type() == kLengthDelimited;
    });
    if (edge == kEdges.end()) {
      out += reader.View(field.whole);
      continue;
    }
    const bool is_subgraph = kind == Message::kAttribute && edge->child == Message::kGraph;
    const std::string payload =
        Rewrite(reader, field.payload, edge->child, depth + (is_subgraph ? 1 : 0), target, replace);
    AppendVarint(out, field.tag);
    AppendVarint(out, payload.size());
    out += payload;
  }
  return out;
}

}  // namespace

std::string ReplaceTensors(std::string_view model, FunctionRef<std::string(std::string_view)> replace) {
  const ByteRange bytes =
      SharedBytes{{std::shared_ptr<void>(), reinterpret_cast<const std::byte*>(model.data())}, model.size()};
  Reader reader(bytes);
  return Rewrite(reader, {0, model.size()}, Message::kModel, 0, Message::kTensor,
                 [&](Extent tensor) { return replace(model.substr(tensor.offset, tensor.size)); });
}

std::string ReplaceRawData(const ByteRange& model, FunctionRef<std::string(Extent)> replace) {
  Reader reader(model);
  return Rewrite(reader, {0, model.size()}, Message::kModel, 0, Message::kRawData, replace);
}

}  // namespace caffe2_lite
