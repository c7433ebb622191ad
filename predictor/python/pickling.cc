#include "predictor/python/pickling.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <memory>
#include <utility>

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

// A release that lacks an option refuses a pickle that names it, so the newer ones are named only where they are used.
nb::dict PickledOptions(const Options& options) {
  nb::dict keywords = ToKeywords(options);
  if (options.precision == Precision::kExact) nb::del(keywords["precision"]);
  if (options.keep_exact.empty()) nb::del(keywords["keep_exact"]);
  return keywords;
}

}  // namespace

nb::dict GetState(const Predictor& predictor) {
  SerializedModel model = predictor.Serialize();
  nb::dict tensors;
  for (auto& [name, bytes] : model.tensors) {
    tensors[name.c_str()] = nb::bytes(bytes.raw_data(), bytes.nbytes());
    bytes = {};  // So the weights are never in memory three times.
  }
  nb::dict state;
  state["format_version"] = kPickleFormatVersion;
  state["init_net"] = nb::bytes(model.init_net.data(), model.init_net.size());
  state["predict_net"] = nb::bytes(model.predict_net.data(), model.predict_net.size());
  state["tensors"] = tensors;
  state["options"] = PickledOptions(predictor.options());
  return state;
}

void SetState(Predictor* self, const nb::dict& state) try {
  const int version = Entry<int>(state, "format_version");
  C2L_CHECK(version <= kPickleFormatVersion, ErrorCode::kUnsupported, "it has format version ", version,
            ", but this release reads up to ", kPickleFormatVersion);
  const Options options = ToOptions(Entry<nb::dict>(state, "options"));
  SerializedModel model = {
      Serialize(Entry<nb::bytes>(state, "init_net")), Serialize(Entry<nb::bytes>(state, "predict_net")), {}};
  const auto tensors = Entry<nb::dict>(state, "tensors");
  std::vector<nb::bytes> held;  // The dict may change while the GIL is released.
  for (const nb::handle key : tensors.keys()) {
    const nb::str name(key);
    const nb::bytes& bytes = held.emplace_back(Entry<nb::bytes>(tensors, name.c_str()));
    model.tensors[name.c_str()] =
        Tensor::Wrap(DType::kUInt8, {static_cast<int64_t>(bytes.size())}, {std::shared_ptr<void>(), bytes.data()});
  }
  std::construct_at(self, WithoutGil([&] { return Predictor::Deserialize(model, options); }));
} catch (const Error& error) {
  Fail("cannot unpickle the Predictor: ", error);
} catch (const nb::builtin_exception& error) {
  Fail("cannot unpickle the Predictor: ", error.what());
}

}  // namespace caffe2_lite::python
