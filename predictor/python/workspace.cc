#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "caffe2_lite/net.pb.h"
#include "predictor/python/bindings.h"
#include "predictor/python/interrupts.h"
#include "predictor/python/values.h"

namespace caffe2_lite::python {
namespace {

struct WorkspaceLock {
  std::shared_mutex mutex;
  // The calls that hold it or wait for it, and their process. The GIL guards these, and a fork holds the GIL.
  int calls = 0;
  pid_t process = 0;
};

// Counts a call in. In a forked child, the parent's calls never end, so waiting for them is an error.
class CountedCall {
 public:
  explicit CountedCall(WorkspaceLock& lock) : lock_(lock) {
    C2L_CHECK(lock.calls == 0 || lock.process == getpid(),
              "this process was forked while another thread was using the Workspace, which is now unusable here");
    lock.process = getpid();
    ++lock.calls;
  }
  CountedCall(const CountedCall&) = delete;
  CountedCall& operator=(const CountedCall&) = delete;
  ~CountedCall() { --lock_.calls; }

 private:
  WorkspaceLock& lock_;
};

// A Workspace that Python threads may share, though its calls run without the GIL. A call has the workspace to itself
// and keeps its ancestors from changing, so siblings still run side by side.
class LockedWorkspace {
 public:
  explicit LockedWorkspace(Workspace workspace) : workspace_(std::move(workspace)) {}

  template <class Method, class... Arguments>
  auto Call(Method method, const Arguments&... arguments) {
    const DefersSignals deferred;
    std::list<CountedCall> counted;
    counted.emplace_back(*lock_);
    for (const auto& ancestor : ancestors_) counted.emplace_back(*ancestor);
    const ReleasedGil released;
    const std::scoped_lock own(lock_->mutex);
    std::vector<std::shared_lock<std::shared_mutex>> shared;
    shared.reserve(ancestors_.size());
    for (const auto& ancestor : ancestors_) shared.emplace_back(ancestor->mutex);
    return std::invoke(method, workspace_, arguments...);
  }

  LockedWorkspace CreateChild() {
    LockedWorkspace child(Call(&Workspace::CreateChild));
    child.ancestors_ = ancestors_;
    child.ancestors_.insert(child.ancestors_.begin(), lock_);
    return child;
  }

  LockedWorkspace(const LockedWorkspace&) = delete;
  LockedWorkspace(LockedWorkspace&&) = default;

 private:
  Workspace workspace_;
  std::shared_ptr<WorkspaceLock> lock_ = std::make_shared<WorkspaceLock>();
  std::vector<std::shared_ptr<WorkspaceLock>> ancestors_;  // The nearest first, which is the order of locking.
};

template <class Method>
auto Listing(Method method) {
  return [=](LockedWorkspace& self) { return self.Call(method); };
}

template <class Method>
auto ByName(Method method) {
  return [=](LockedWorkspace& self, const std::string& name) { return self.Call(method, name); };
}

void Construct(LockedWorkspace* self, std::string device, const nb::kwargs& keywords) {
  std::construct_at(self, Workspace(ToOptions(std::move(device), keywords)));
}

void FeedBlob(LockedWorkspace& self, const std::string& name, nb::handle value) {
  self.Call(&Workspace::FeedBlob, name, Clone(BlobReader().Read(value, nullptr)));
}

nb::object FetchBlob(LockedWorkspace& self, const std::string& name) {
  return ToPython(self.Call(&Workspace::FetchBlob, name));
}

void CreateNet(LockedWorkspace& self, nb::handle net, bool overwrite) {
  self.Call(&Workspace::CreateNet, ParseAs<NetDef>(net), overwrite);
}

void RunNetOnce(LockedWorkspace& self, nb::handle net) { self.Call(&Workspace::RunNetOnce, ParseAs<NetDef>(net)); }

void RunOperatorOnce(LockedWorkspace& self, nb::handle op) {
  self.Call(&Workspace::RunOperatorOnce, ParseAs<OperatorDef>(op));
}

}  // namespace

nb::object ToPython(Workspace workspace) { return nb::cast(LockedWorkspace(std::move(workspace))); }

void WithWorkspace(nb::handle workspace, FunctionRef<void(const Workspace&)> use) {
  if (!nb::isinstance<LockedWorkspace>(workspace)) throw nb::type_error("expected a Workspace");
  nb::cast<LockedWorkspace&>(workspace).Call(use);
}

void BindWorkspace(nb::module_& module) {
  using nb::arg;
  nb::class_<LockedWorkspace>(module, "Workspace", "Named blobs, and the nets that read and write them.")
      .def("__init__", Construct, arg("device") = "cpu", arg("options"))
      .def("CreateChild", &LockedWorkspace::CreateChild)
      .def("CreateBlob", ByName(&Workspace::CreateBlob), arg("name"))
      .def("FeedBlob", FeedBlob, arg("name"), arg("value").none())
      .def("FetchBlob", FetchBlob, arg("name"))
      .def("HasBlob", ByName(&Workspace::HasBlob), arg("name"))
      .def("RemoveBlob", ByName(&Workspace::RemoveBlob), arg("name"))
      .def("Blobs", Listing(&Workspace::Blobs))
      .def("LocalBlobs", Listing(&Workspace::LocalBlobs))
      .def("CreateNet", CreateNet, arg("net"), arg("overwrite") = false)
      .def("RunNet", ByName(&Workspace::RunNet), arg("name"))
      .def("DeleteNet", ByName(&Workspace::DeleteNet), arg("name"))
      .def("Nets", Listing(&Workspace::Nets))
      .def("RunNetOnce", RunNetOnce, arg("net"))
      .def("RunOperatorOnce", RunOperatorOnce, arg("op"));
}

}  // namespace caffe2_lite::python
