#include "caffe2_lite/predictor.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <climits>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/export.h"
#include "caffe2_lite/net.pb.h"
#include "predictor/python/bindings.h"
#include "predictor/python/calls.h"
#include "predictor/python/interrupts.h"
#include "predictor/python/model_info.h"
#include "predictor/python/pickling.h"
#include "predictor/tensor_files/declarations.h"

namespace caffe2_lite::python {
namespace {

// A model is a path or its bytes. `use` is called with either, and without the GIL.
template <class Use>
auto WithSource(nb::handle model, const Use& use) {
  if (PyObject_CheckBuffer(model.ptr()) == 0) {
    std::filesystem::path path;
    if (!nb::try_cast(model, path)) throw nb::type_error("a model must be a path or bytes");
    return WithoutGil([&] { return use(path); });
  }
  const nb::bytes bytes(model);
  const std::span view(static_cast<const std::byte*>(bytes.data()), bytes.size());
  return WithoutGil([&] { return use(view); });
}

Predictor Load(const std::filesystem::path& path, const Options& options) { return Predictor::Load(path, options); }
Predictor Load(std::span<const std::byte> bytes, const Options& options) {
  return Predictor::LoadFromBuffer(bytes, options);
}

nb::dict ByName(const Predictor& predictor, nb::handle list) {
  nb::dict named;
  for (size_t i = 0; const std::string_view name : predictor.listed_inputs(nb::len(list)))
    named[ToPython(name)] = list[i++];
  return named;
}

// As in Caffe2, a list gives a list.
nb::object Run(const Predictor& predictor, nb::handle mapping, nb::handle fetch, nb::handle until, bool keep_on_device,
               std::optional<double> timeout, nb::handle cancel, std::optional<nb::list> times) {
  if (PyList_Check(mapping.ptr()) || PyTuple_Check(mapping.ptr())) {
    return nb::borrow<nb::dict>(Run(predictor, ByName(predictor, mapping), fetch, until, keep_on_device, timeout,
                                    cancel, std::move(times)))
        .values();
  }
  const CancelledBy cancelled_by(cancel);
  const Inputs inputs(predictor, mapping);
  RunOptions options = {NamesIn(fetch), ToUntil(until), keep_on_device, DeadlineIn(timeout)};
  std::optional<Profile> profile;
  if (times) options.profile = &profile.emplace();
  Results results = WithoutGil([&] { return predictor.Call(inputs.blobs(), options); });
  if (times && profile) times->extend(nb::cast(profile->entries()));
  return ToPython(std::move(results), keep_on_device);
}

nb::object WhyRowsMix(const Predictor& predictor, nb::handle mapping, nb::handle fetch, std::vector<int64_t> counts) {
  const Inputs inputs(predictor, mapping);
  const RunOptions options = {NamesIn(fetch)};
  const std::optional<std::string> reason =
      WithoutGil([&] { return predictor.WhyRowsMix(inputs.blobs(), std::move(counts), options); });
  return reason ? ToPython(std::string_view(*reason)) : nb::none();
}

void ReplaceWeights(Predictor& predictor, nb::handle mapping) {
  TensorMap weights;
  for (const auto& [name, blob] : Inputs(predictor, mapping).Copies()) {
    C2L_CHECK(blob.is_tensor(), "the new value of ", Quoted(name), " is ", Describe(blob), " but must be an array");
    weights.emplace(name, blob.tensor());
  }
  const DefersSignals deferred;
  WithoutGil([&] { predictor.ReplaceWeights(weights); });
}

Predictor Append(const Predictor& predictor, const Predictor& head, const std::optional<NamePairs>& inputs) {
  return WithoutGil([&] { return predictor.Append(head, inputs.value_or(NamePairs())); });
}

nb::list BlobNames(const Predictor& predictor) {
  nb::list names;
  for (const std::string_view name : predictor.blob_names()) names.append(ToPython(name));
  return names;
}

nb::dict MetadataOf(const Predictor& predictor) {
  nb::dict props;
  for (const auto& [key, value] : predictor.metadata()) {
    props[ToPython(std::string_view(key))] = ToPython(std::string_view(value));
  }
  return props;
}

nb::object ShapeOf(const ValueInfo& info) {
  if (!info.shape) return nb::none();
  nb::list dimensions;
  for (const Dimension& dimension : *info.shape) {
    if (dimension.size) {
      dimensions.append(*dimension.size);
    } else {
      dimensions.append(dimension.symbol.empty() ? nb::none() : ToPython(std::string_view(dimension.symbol)));
    }
  }
  return nb::tuple(dimensions);
}

void BindValueInfo(nb::module_& module) {
  nb::class_<ValueInfo>(module, "ValueInfo", "What a model declares about one of its inputs or outputs.")
      .def_ro("name", &ValueInfo::name)
      .def_prop_ro("kind", [](const ValueInfo& info) { return KindName(info.kind); })
      .def_prop_ro("dtype", [](const ValueInfo& info) { return ToPython(info.dtype); })
      .def_prop_ro("key_dtype", [](const ValueInfo& info) { return ToPython(info.key_dtype); })
      .def_prop_ro("shape", ShapeOf)
      .def_ro("is_optional", &ValueInfo::is_optional)
      .def_ro("has_default", &ValueInfo::has_default)
      .def("__repr__", [](const ValueInfo& info) { return StrCat('<', Quoted(info.name), ' ', Describe(info), '>'); });
}

void Construct(Predictor* self, nb::handle model, std::string device, const nb::kwargs& keywords) {
  const Options options = ToOptions(std::move(device), keywords);
  std::construct_at(self, WithSource(model, [&](const auto& source) { return Load(source, options); }));
}

Predictor FromNets(nb::handle init_net, nb::handle predict_net, std::string device, nb::handle parent,
                   const nb::kwargs& keywords) {
  const Options options = ToOptions(std::move(device), keywords);
  const auto init = ParseAs<NetDef>(init_net);
  const auto predict = ParseAs<NetDef>(predict_net);
  if (parent.is_none()) return WithoutGil([&] { return Predictor(init, predict, options); });
  std::optional<Predictor> predictor;
  WithWorkspace(parent, [&](const Workspace& blobs) { predictor.emplace(init, predict, &blobs, options); });
  return *std::move(predictor);
}

// Each is a name, with or without a declaration. A dict has examples.
std::vector<ValueInfo> Declarations(nb::handle given) {
  std::vector<ValueInfo> infos;
  BlobReader reader;
  const bool has_examples = nb::hasattr(given, "keys");
  for (const std::string_view text : NamesIn(given)) {
    const std::string name(text);
    infos.push_back(has_examples ? DeclarationLike(name, reader.Read(nb::object(given[ToPython(text)]), nullptr))
                                 : ParseDeclaration(text));
  }
  return infos;
}

void Export(nb::handle model, const std::filesystem::path& path, nb::handle inputs, nb::handle outputs) {
  const ExportOptions options = {Declarations(inputs), Declarations(outputs)};
  if (const Predictor* predictor = nullptr; nb::try_cast(model, predictor) && predictor != nullptr) {
    return WithoutGil([&] { ExportOnnx(*predictor, path, options); });
  }
  if (PyTuple_Check(model.ptr()) && nb::len(model) == 2) {
    const auto init = ParseAs<NetDef>(model[0]);
    const auto predict = ParseAs<NetDef>(model[1]);
    return WithoutGil([&] { ExportOnnx(init, predict, path, options); });
  }
  std::filesystem::path from;
  if (PyBytes_Check(model.ptr()) || !nb::try_cast(model, from))
    throw nb::type_error("the model must be a Predictor, a path or a pair of nets");
  WithoutGil([&] { ExportOnnx(from, path, options); });
}

nb::tuple NetsOf(nb::handle model, const nb::kwargs& keywords) {
  const Options options = ToOptions(keywords);
  NetDef init;
  NetDef predict;
  WithSource(model, [&](const auto& source) { LoadNets(source, init, predict, options); });
  const auto to_bytes = [](const NetDef& net) {
    C2L_CHECK(net.ByteSizeLong() <= INT_MAX, ErrorCode::kResource, "net ", Quoted(net.name()),
              " exceeds protobuf's limit of 2 GB");
    const std::string bytes = net.SerializeAsString();
    return nb::bytes(bytes.data(), bytes.size());
  };
  return nb::make_tuple(to_bytes(init), to_bytes(predict));
}

std::vector<Profile::Entry> ProfileOf(const Predictor& predictor, nb::handle mapping, nb::handle fetch) {
  const Inputs inputs(predictor, mapping);
  Profile profile;
  const RunOptions options = {.fetch = NamesIn(fetch), .profile = &profile};
  WithoutGil([&] { predictor.Call(inputs.blobs(), options); });
  return profile.entries();
}

void WarmUp(const Predictor& predictor, const std::optional<DimensionSizes>& sizes, nb::handle fetch) {
  const RunOptions options = {NamesIn(fetch)};
  WithoutGil([&] { predictor.WarmUp(sizes.value_or(DimensionSizes()), options); });
}

ValueInfo BlobInfo(const Predictor& predictor, nb::handle name) {
  const std::string bytes = NamesIn(nb::make_tuple(name))[0];
  return WithoutGil([&] { return predictor.blob_info(bytes); });
}

void BindOperatorTime(nb::module_& module) {
  using Entry = Profile::Entry;
  nb::class_<Entry>(module, "OperatorTime", "The time that one operator has taken, as it stands after rewrites.")
      .def_prop_ro("name", [](const Entry& entry) { return ToPython(std::string_view(entry.name)); })
      .def_ro("type", &Entry::type)
      .def_ro("seconds", &Entry::seconds)
      .def("__repr__", [](const Entry& entry) {
        return StrCat('<', entry.type, ' ', Quoted(entry.name), ' ', entry.seconds, " s>");
      });
}

}  // namespace

void BindPredictor(nb::module_& module) {
  using nb::arg;
  BindValueInfo(module);
  BindOperatorTime(module);
  nb::class_<Predictor>(module, "Predictor", "A loaded model, which any number of threads may run at once.")
      .def("__init__", Construct, arg("model"), arg("device") = "cpu", arg("options"))
      .def_static("from_nets", FromNets, arg("init_net"), arg("predict_net"), arg("device") = "cpu", nb::kw_only(),
                  arg("parent") = nb::none(), arg("options"))
      .def("run", Run, arg("inputs"), arg("fetch") = nb::none(), nb::kw_only(), arg("until") = nb::none(),
           arg("keep_on_device") = false, arg("timeout") = nb::none(), arg("cancel") = nb::none(),
           arg("profile") = nb::none(),
           "Returns the model's outputs, or the blobs named in `fetch`, as a dict in that order.")
      .def("profile", ProfileOf, arg("inputs"), arg("fetch") = nb::none())
      .def("warm_up", WarmUp, arg("sizes") = nb::none(), arg("fetch") = nb::none())
      .def("blob_info", BlobInfo, arg("name"))
      .def("save", &Predictor::Save, arg("path"), nb::call_guard<ReleasedGil>())
      .def("replace_weights", ReplaceWeights, arg("weights"))
      .def("__getstate__", GetState)
      .def("__setstate__", SetState)
      .def("trim_memory", &Predictor::TrimMemory, nb::call_guard<ReleasedGil>())
      .def("append", Append, arg("head"), arg("inputs") = nb::none())
      .def_prop_ro("blob_names", BlobNames)
      .def_prop_ro("metadata", MetadataOf)
      .def_prop_ro("model_info", ModelInfoOf)
      .def_prop_ro("inputs", &Predictor::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Predictor::outputs, nb::rv_policy::copy)
      .def_prop_ro("input_names", &Predictor::input_names)
      .def_prop_ro("output_names", &Predictor::output_names)
      .def("create_workspace", [](const Predictor& predictor) { return ToPython(predictor.ws()->CreateChild()); })
      .def_static("supports_device", &Predictor::SupportsDevice, arg("device"));
  module.def("why_rows_mix", WhyRowsMix, arg("predictor"), arg("inputs"), arg("fetch").none(), arg("counts"));
  module.def("export_onnx", Export, arg("model"), arg("path"), nb::kw_only(), arg("inputs") = nb::none(),
             arg("outputs") = nb::none());
  module.def("load_nets", NetsOf, arg("model"), arg("options"));
}

}  // namespace caffe2_lite::python
