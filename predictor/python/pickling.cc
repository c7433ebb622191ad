#include "predictor/python/pickling.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/net.pb.h"
#include "predictor/predictor_access.h"
#include "predictor/python/bindings.h"

namespace caffe2_lite::python {
namespace {

// The version that is written, and the newest that is read.
constexpr int kPickleFormatVersion = 2;

template <class T>
T Entry(const nb::dict& state, const char* key) {
  T value = T();
  C2L_CHECK(state.contains(key) && nb::try_cast(state[key], value), "the entry ", Quoted(key),
            " is missing or of the wrong type");
  return value;
}

}  // namespace

// Tensors stand beside the messages, which protobuf limits to 2 GB.
nb::dict GetState(const Predictor& predictor) {
  const std::shared_ptr<const Model> model = PredictorAccess::ModelOf(predictor);
  const NetPair nets = model->ReproducibleNets();
  nb::dict tensors;
  const EncodeOptions encoding = {.external = [&](const Tensor& tensor) {
    const ExternalLocation location = {StrCat(tensors.size())};
    const nb::bytes bytes(nullptr, tensor.nbytes());
    ReadElements(tensor, 0, tensor.size(), const_cast<void*>(bytes.data()));
    tensors[location.file.c_str()] = bytes;
    return location;
  }};
  nb::dict state;
  state["format_version"] = kPickleFormatVersion;
  state["init_net"] = ToBytes(nets.init, encoding);
  state["predict_net"] = ToBytes(nets.predict, encoding);
  state["tensors"] = tensors;
  state["options"] = ToKeywords(model->options());
  return state;
}

void SetState(Predictor* self, const nb::dict& state) try {
  const int version = Entry<int>(state, "format_version");
  C2L_CHECK(version <= kPickleFormatVersion, "it has format version ", version, ", but this release reads up to ",
            kPickleFormatVersion);
  const Options options = ToOptions(Entry<nb::dict>(state, "options"));
  const auto tensors = Entry<nb::dict>(state, "tensors");
  const auto read = [&](const ExternalLocation& location, size_t size) {
    const auto bytes = Entry<nb::bytes>(tensors, location.file.c_str());
    C2L_CHECK(bytes.size() == size, "the tensor ", location.file, " has ", bytes.size(), " bytes but needs ", size);
    return CopyBytes({bytes.c_str(), size});
  };
  const auto net = [&](const char* key) { return FromProto(ParseAs<NetDef>(Entry<nb::bytes>(state, key)), read); };
  NetPair nets = WithinLimits(options.limits, [&] { return NetPair{net("init_net"), net("predict_net")}; });
  std::construct_at(self, WithoutGil([&] { return PredictorAccess::FromNets(std::move(nets), options); }));
} catch (const Error& error) {
  Fail("cannot unpickle the Predictor: ", error);
} catch (const nb::builtin_exception& error) {
  Fail("cannot unpickle the Predictor: ", error.what());
}

}  // namespace caffe2_lite::python
