#include "predictor/plugin_host/registration.h"

#include <utility>

#include "caffe2_lite/net/net.h"
#include "onnx_import/rules.h"
#include "predictor/plugin_host/callback.h"
#include "predictor/plugin_host/plugin_operator.h"

namespace caffe2_lite::plugins {
namespace {

class Registration final : public Callback {
 public:
  Registration(std::string source, uint32_t abi_version) : source_(std::move(source)), abi_version_(abi_version) {}

  void AddOperator(const C2lOperator& given) override {
    C2L_CHECK(given.domain != nullptr && given.type != nullptr && given.create != nullptr && given.run != nullptr,
              "an operator needs a domain, a type, `create` and `run`");
    const std::string domain = *given.domain != '\0' ? given.domain : "ai.onnx";
    const std::string name = StrCat(domain, "::", given.type);
    C2L_CHECK(domain != kNativeDomain && !IsReservedOperator(domain, given.type, abi_version_), "the operator ", name,
              " is already defined by the engine");
    C2L_CHECK(given.since_version >= 1, "the version of ", name, " must be 1 or more");
    C2L_CHECK(given.run_cuda == nullptr || given.infer != nullptr, name,
              " has a CUDA kernel, and so needs a shape rule");
    definitions_.push_back({domain, given.type, given.since_version, source_, SchemaFor(given, name)});
  }

  std::vector<CustomDefinition> TakeDefinitions() { return std::move(definitions_); }

 private:
  std::string source_;
  uint32_t abi_version_;
  std::vector<CustomDefinition> definitions_;
};

}  // namespace

void RegisterOperators(std::string source, uint32_t abi_version, FunctionRef<void(C2lCall*)> add_operators) {
  C2L_CHECK(abi_version >= 1 && abi_version <= C2L_PLUGIN_ABI_VERSION, ErrorCode::kUnsupported, "it has ABI version ",
            abi_version, ", but this release has version ", C2L_PLUGIN_ABI_VERSION);
  Registration registration(std::move(source), abi_version);
  add_operators(&registration);
  registration.ThrowIfFailed();
  AddCustomOperators(registration.TakeDefinitions());
}

}  // namespace caffe2_lite::plugins
