// Loading plug-ins. Only a caller's options ever name one: nothing in a model does.
#include <dlfcn.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "caffe2_lite/net/net.h"
#include "onnx_import/rules.h"
#include "predictor/plugins/callback.h"
#include "predictor/plugins/plugin_operator.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;

class Registration final : public plugins::Callback {
 public:
  explicit Registration(std::string source) : source_(std::move(source)) {}

  void AddOperator(const C2lOperator& given) override {
    C2L_CHECK(given.domain != nullptr && given.type != nullptr && given.create != nullptr && given.run != nullptr,
              "an operator needs a domain, a type, `create` and `run`");
    const std::string domain = *given.domain != '\0' ? given.domain : "ai.onnx";
    const std::string name = StrCat(domain, "::", given.type);
    const std::pair<std::string_view, std::string_view> key = {domain, given.type};
    C2L_CHECK(domain != kNativeDomain && std::ranges::count(OnnxOperators(), key) == 0, "the operator ", name,
              " is already defined by the engine");
    C2L_CHECK(given.since_version >= 1, "the version of ", name, " must be 1 or more");
    C2L_CHECK(given.run_cuda == nullptr || given.infer != nullptr, name,
              " has a CUDA kernel, and so needs a shape rule");
    definitions_.push_back({domain, given.type, given.since_version, source_, plugins::SchemaFor(given, name)});
  }

  void Run(uint32_t abi_version, FunctionRef<void(C2lCall*)> add_operators) {
    C2L_CHECK(abi_version >= 1 && abi_version <= C2L_PLUGIN_ABI_VERSION, "it has ABI version ", abi_version,
              ", but this release has version ", C2L_PLUGIN_ABI_VERSION);
    add_operators(this);
    ThrowIfFailed();
    AddCustomOperators(std::move(definitions_));
  }

 private:
  std::string source_;
  std::vector<CustomDefinition> definitions_;
};

// It is never unloaded, since its operators may be in use.
void Load(const fs::path& path) try {
  static std::mutex mutex;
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
  Registration(Quoted(path.string())).Run(version(), [&](C2lCall* call) { add(call); });
  loaded->insert(library);
} catch (const Error& error) {
  Fail("cannot load the plug-in ", Quoted(path.string()), ": ", error.what());
}

}  // namespace

void LoadPlugins(std::span<const fs::path> paths) { std::ranges::for_each(paths, Load); }

}  // namespace caffe2_lite

const char* c2l_register_operators(uint32_t abi_version, void (*add_operators)(void*, C2lCall*), void* user) {
  thread_local std::string message;
  try {
    caffe2_lite::Registration("the program").Run(abi_version, [&](C2lCall* call) { add_operators(user, call); });
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}
