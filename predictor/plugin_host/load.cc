// Loading plug-ins. Only a caller's options ever name one: nothing in a model does.
#include <dlfcn.h>

#include <mutex>
#include <set>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/operator/custom.h"
#include "caffe2_lite/threads/mutex.h"
#include "predictor/plugin_host/registration.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;

// It is never unloaded, since its operators may be in use.
void Load(const fs::path& path) try {
  static Mutex mutex;
  static auto* const loaded = new std::set<void*>;
  const std::scoped_lock lock(mutex);
  std::error_code error;
  // With a folder in its path, the loader searches nowhere else.
  const fs::path file = fs::canonical(path, error);
  C2L_CHECK(!error, error.message());
  C2L_CHECK(fs::is_regular_file(file, error), "it is not a file");
  void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  C2L_CHECK(library != nullptr, dlerror());
  if (loaded->contains(library)) return;
  const auto version = reinterpret_cast<decltype(&c2l_plugin_abi_version)>(dlsym(library, "c2l_plugin_abi_version"));
  const auto add = reinterpret_cast<decltype(&c2l_plugin_register)>(dlsym(library, "c2l_plugin_register"));
  C2L_CHECK(version != nullptr && add != nullptr,
            "it is no plug-in: it exports no c2l_plugin_abi_version and c2l_plugin_register");
  plugins::RegisterOperators(Quoted(path.string()), version(), [&](C2lCall* call) { add(call); });
  loaded->insert(library);
} catch (const Error& error) {
  Fail("cannot load the plug-in ", Quoted(path.string()), ": ", error);
}

const PluginLoader kLoader(Load);

}  // namespace
}  // namespace caffe2_lite
