#include "caffe2_lite/stream.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <memory>
#include <mutex>
#include <utility>

#include "caffe2_lite/threads/mutex.h"
#include "predictor/python/bindings.h"
#include "predictor/python/calls.h"
#include "predictor/python/interrupts.h"

namespace caffe2_lite::python {
namespace {

using Path = std::filesystem::path;

// A Stream whose calls run without the GIL, and take turns.
class LockedStream {
 public:
  explicit LockedStream(Stream stream) : stream_(std::move(stream)) {}

  template <class Function>
  auto Call(const Function& function) {
    const DefersSignals deferred;
    const ReleasedGil released;
    const std::scoped_lock lock(*mutex_);
    return function(stream_);
  }

  const Predictor& predictor() const { return stream_.predictor(); }

 private:
  Stream stream_;
  std::unique_ptr<Mutex> mutex_ = std::make_unique<Mutex>();
};

void Construct(LockedStream* self, const Predictor& predictor, const std::optional<NamePairs>& carry) {
  std::construct_at(self, Stream(predictor, {carry.value_or(NamePairs())}));
}

nb::dict Run(LockedStream& self, nb::handle mapping, nb::handle fetch, bool keep_on_device,
             std::optional<double> timeout, nb::handle cancel) {
  const CancelledBy cancelled_by(cancel);
  const Inputs inputs(self.predictor(), mapping);
  const RunOptions options = {
      .fetch = NamesIn(fetch), .keep_on_device = keep_on_device, .deadline = DeadlineIn(timeout)};
  return ToPython(self.Call([&](Stream& stream) { return stream.Call(inputs.blobs(), options); }), keep_on_device);
}

nb::dict GetState(LockedStream& self) {
  nb::dict state;
  for (const auto& [name, blob] : self.Call([](Stream& stream) { return stream.state(); })) {
    state[ToPython(std::string_view(name))] = ToPython(blob);
  }
  return state;
}

void SetState(LockedStream& self, nb::handle mapping) {
  BlobMap state = Inputs(self.predictor(), mapping).Copies();
  self.Call([&](Stream& stream) { stream.SetState(std::move(state)); });
}

void Reset(LockedStream& self) {
  self.Call([](Stream& stream) { stream.Reset(); });
}

void Save(LockedStream& self, const Path& path) {
  self.Call([&](Stream& stream) { stream.Save(path); });
}

void Restore(LockedStream& self, const Path& path) {
  self.Call([&](Stream& stream) { stream.Restore(path); });
}

LockedStream Copy(LockedStream& self) {
  return LockedStream(self.Call([](Stream& stream) { return stream; }));
}

}  // namespace

void BindStream(nb::module_& module) {
  using nb::arg;
  nb::class_<LockedStream>(module, "Stream", "Calls of one Predictor, and the state that passes between them.")
      .def("__init__", Construct, arg("predictor"), arg("carry") = nb::none())
      .def("run", Run, arg("inputs"), arg("fetch") = nb::none(), nb::kw_only(), arg("keep_on_device") = false,
           arg("timeout") = nb::none(), arg("cancel") = nb::none())
      .def_prop_rw("state", GetState, SetState)
      .def("reset", Reset)
      .def("save", Save, arg("path"))
      .def("restore", Restore, arg("path"))
      .def("__copy__", Copy);
}

}  // namespace caffe2_lite::python
