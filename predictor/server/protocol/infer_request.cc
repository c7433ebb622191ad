#include "predictor/server/protocol/infer_request.h"

#include <algorithm>
#include <set>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "predictor/server/protocol/datatypes.h"
#include "predictor/server/protocol/tensor_reader.h"

namespace caffe2_lite::server {
namespace {

static_assert(kBodyPadding >= simdjson::SIMDJSON_PADDING);

// These bound what a request takes besides its tensors.
constexpr size_t kLongestName = 4096;
constexpr size_t kMostTensors = 16384;
constexpr size_t kMostAxes = 64;

// An entry of "inputs", but for its elements.
struct InputHeader {
  std::optional<std::string> name;
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  std::optional<uint64_t> binary_size;
  int data_members = 0;
};

std::string ReadName(json::value& value, std::string_view what) {
  const std::string_view name = Expect(value.get_string(), what, "a string");
  C2L_CHECK(name.size() <= kLongestName, what, " is longer than ", kLongestName, " bytes");
  return std::string(name);
}

bool ReadFlag(json::value& value, std::string_view what) { return Expect(value.get_bool(), what, "true or false"); }

int64_t ReadCount(json::value& value, std::string_view what) {
  constexpr std::string_view kExpected = "a whole number that is not negative";
  const int64_t count = Expect(value.get_int64(), what, kExpected);
  C2L_CHECK(count >= 0, what, " is ", count, " but must be ", kExpected);
  return count;
}

void RefuseSharedMemory(std::string_view key) {
  C2L_CHECK(!key.starts_with("shared_memory_"), "the parameter ", key, " needs shared memory, which this server lacks");
}

InputHeader ReadInputHeader(json::value& input) {
  InputHeader header;
  ForEachMember(input, "an input", [&](std::string_view key, json::value& value) {
    if (key == "name") {
      header.name = ReadName(value, "an input's name");
    } else if (key == "datatype") {
      header.dtype = DatatypeNamed(ReadName(value, key));
    } else if (key == "shape") {
      Shape& shape = header.shape.emplace();
      ForEachElement(value, key, [&](json::value& size) {
        C2L_CHECK(shape.size() < kMostAxes, "a shape has more than ", kMostAxes, " axes");
        shape.push_back(ReadCount(size, "each size of a shape"));
      });
    } else if (key == "data") {
      ++header.data_members;
    } else if (key == "parameters") {
      ForEachMember(value, key, [&](std::string_view parameter, json::value& setting) {
        RefuseSharedMemory(parameter);
        if (parameter == "binary_data_size") header.binary_size = ReadCount(setting, parameter);
      });
    }
  });
  C2L_CHECK(header.name, "an input has no name");
  C2L_CHECK(header.dtype && header.shape, "the input ", Quoted(*header.name), " has no ",
            header.dtype ? "shape" : "datatype");
  C2L_CHECK(header.data_members + header.binary_size.has_value() == 1, "the input ", Quoted(*header.name),
            R"( must have either "data" or the parameter binary_data_size)");
  return header;
}

RequestedOutput ReadOutput(json::value& output) {
  RequestedOutput requested;
  ForEachMember(output, "an output", [&](std::string_view key, json::value& value) {
    if (key == "name") requested.name = ReadName(value, "an output's name");
    if (key != "parameters") return;
    ForEachMember(value, key, [&](std::string_view parameter, json::value& setting) {
      RefuseSharedMemory(parameter);
      if (parameter == "binary_data") requested.is_binary = ReadFlag(setting, parameter);
      if (parameter == "classification") requested.classes = ReadCount(setting, parameter);
    });
  });
  C2L_CHECK(!requested.name.empty(), "an output has no name");
  return requested;
}

void ReadParameters(json::value& parameters, InferRequest& request) {
  SequenceStep step;
  ForEachMember(parameters, "parameters", [&](std::string_view key, json::value& value) {
    if (key == "binary_data_output") {
      request.prefers_binary = ReadFlag(value, key);
    } else if (key == "timeout") {
      if (const int64_t count = ReadCount(value, key); count > 0) request.timeout.emplace(count);
    } else if (key == "sequence_start") {
      step.is_start = ReadFlag(value, key);
    } else if (key == "sequence_end") {
      step.is_end = ReadFlag(value, key);
    } else if (key == "sequence_id" && value.raw_json_token().starts_with('"')) {
      step.id = ReadName(value, key);
    } else if (key == "sequence_id") {
      step.id = Expect(value.get_uint64(), key, "a string, or a whole number that is not negative");
    }
  });
  if (step.id != SequenceId(uint64_t{0}) && step.id != SequenceId("")) {
    request.step = std::move(step);
  } else {
    C2L_CHECK(!step.is_start && !step.is_end, "sequence_start and sequence_end need a sequence_id other than 0");
  }
}

// Reads all but the elements, which may come before their type and their shape.
std::vector<InputHeader> ReadHeaders(json::document& document, InferRequest& request) {
  std::optional<std::vector<InputHeader>> headers;
  ForEachMember(document, "the request", [&](std::string_view key, json::value& value) {
    if (key == "id") {
      request.id = ReadName(value, key);
    } else if (key == "parameters") {
      ReadParameters(value, request);
    } else if (key == "inputs") {
      C2L_CHECK(!headers, R"(the request has "inputs" twice)");
      headers.emplace();
      ForEachElement(value, key, [&](json::value& input) {
        C2L_CHECK(headers->size() < kMostTensors, "the request has more than ", kMostTensors, " inputs");
        headers->push_back(ReadInputHeader(input));
      });
    } else if (key == "outputs") {
      ForEachElement(value, key, [&](json::value& output) {
        C2L_CHECK(request.outputs.size() < kMostTensors, "the request has more than ", kMostTensors, " outputs");
        request.outputs.push_back(ReadOutput(output));
      });
    }
  });
  C2L_CHECK(document.current_location().error() == simdjson::OUT_OF_BOUNDS, "the request's JSON is followed by more");
  C2L_CHECK(headers, R"(the request has no "inputs")");
  return *std::move(headers);
}

template <class Body>
void NamingInput(const std::string& name, const Body& body) try {
  body();
} catch (const Error& error) {
  Fail("the input ", Quoted(name), ": ", error);
}

// Makes a tensor for each input, and fills those that are binary. Each element takes a byte of the body at least, so
// a short request cannot ask for much.
void MakeTensors(const std::vector<InputHeader>& headers, size_t json_bytes, std::string_view binary,
                 InferRequest& request) {
  for (const InputHeader& header : headers) {
    NamingInput(*header.name, [&] {
      const size_t source_bytes = header.binary_size.value_or(json_bytes);
      C2L_CHECK(!header.binary_size || source_bytes <= binary.size(), "binary_data_size is ", source_bytes,
                " but the body has only ", binary.size(), " more bytes after the JSON, whose length ", kJsonLengthField,
                " gives");
      const auto count = static_cast<size_t>(NumElements(*header.shape));
      C2L_CHECK(count <= source_bytes, "the data has fewer than the ", count, " elements of the shape ", *header.shape);
      request.memory.Grow(count * DTypeSize(*header.dtype));
      request.inputs.push_back({*header.name, Tensor::Uninitialized(*header.dtype, *header.shape)});
      if (!header.binary_size) {
        json_bytes -= count;
        return;
      }
      ReadBinaryElements(binary.substr(0, source_bytes), request.inputs.back().tensor);
      binary.remove_prefix(source_bytes);
    });
  }
  C2L_CHECK(binary.empty(), "the body has ", binary.size(), " bytes of binary data that belong to no input");
}

void ReadJsonData(json::document& document, std::vector<NamedTensor>& inputs) {
  ForEachMember(document, "the request", [&](std::string_view key, json::value& list) {
    if (key != "inputs") return;
    size_t next = 0;
    ForEachElement(list, key, [&](json::value& entry) {
      C2L_CHECK(next < inputs.size(), "the body is not valid JSON");
      NamedTensor& input = inputs[next++];
      ForEachMember(entry, "an input", [&](std::string_view member, json::value& value) {
        if (member == "data") NamingInput(input.name, [&] { ReadJsonElements(value, input.tensor); });
      });
    });
    C2L_CHECK(next == inputs.size(), "the body is not valid JSON");
  });
}

template <class Named>
void CheckDistinct(const std::vector<Named>& list, std::string_view noun) {
  for (std::set<std::string_view> names; const Named& named : list) {
    C2L_CHECK(names.insert(named.name).second, "the request has the ", noun, ' ', Quoted(named.name), " twice");
  }
}

}  // namespace

InferRequest DecodeInferRequest(const Request& request, MemoryPool& pool) {
  const std::string_view body = request.body;
  const size_t json_length = request.json_length.value_or(body.size());
  C2L_CHECK(json_length <= body.size(), kJsonLengthField, " is ", json_length, " but the body has only ", body.size(),
            " bytes");
  C2L_CHECK(json_length > 0, "the request has no JSON");

  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const size_t start = body.substr(0, json_length).starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  json::parser parser;
  json::document document =
      Expect(parser.iterate(body.data() + start, json_length - start, request.body.capacity() - start), "the request",
             "an object");

  InferRequest decoded;
  decoded.memory = Reservation(pool);
  const std::vector<InputHeader> headers = ReadHeaders(document, decoded);
  MakeTensors(headers, json_length, body.substr(json_length), decoded);
  if (std::ranges::any_of(headers, &InputHeader::data_members)) {
    document.rewind();
    ReadJsonData(document, decoded.inputs);
  }
  const auto is_text = [](const InputHeader& header) { return header.dtype == DType::kString; };
  if (std::ranges::any_of(headers, is_text)) decoded.memory.Grow(body.size());

  CheckDistinct(decoded.inputs, "input");
  CheckDistinct(decoded.outputs, "output");
  std::ranges::sort(decoded.inputs, {}, &NamedTensor::name);
  return decoded;
}

InferRequest DecodeRawRequest(std::string_view body, const std::string& name, DType dtype, Shape shape,
                              MemoryPool& pool) {
  const bool is_text = dtype == DType::kString;
  const auto count = static_cast<int64_t>(is_text ? 1 : body.size() / DTypeSize(dtype));
  const std::string misfit = StrCat("a body of ", body.size(), " bytes does not tell one shape for the input ",
                                    Quoted(name), ", which is ", *DatatypeName(dtype), shape);
  C2L_CHECK(std::ranges::count(shape, -1) <= 1, misfit);
  if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    *free = count / std::max<int64_t>(NumElements(shape), 1);
  }
  C2L_CHECK(NumElements(shape) == count && (is_text || body.size() % DTypeSize(dtype) == 0), misfit);

  InferRequest decoded;
  decoded.prefers_binary = true;
  decoded.memory = Reservation(pool);
  decoded.memory.Grow(body.size());
  Tensor tensor = Tensor::Uninitialized(dtype, std::move(shape));
  if (is_text) {
    *tensor.mutable_data<std::string>() = body;
  } else {
    ReadBinaryElements(body, tensor);
  }
  decoded.inputs.push_back({name, std::move(tensor)});
  return decoded;
}

}  // namespace caffe2_lite::server
