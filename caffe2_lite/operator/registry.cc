#include "caffe2_lite/operator/registry.h"

#include <utility>

#include "caffe2_lite/operator/custom.h"

namespace caffe2_lite {
namespace {

std::vector<bool> Present(const std::vector<std::string>& names) {
  std::vector<bool> present(names.size());
  for (size_t i = 0; i < names.size(); ++i) present[i] = !names[i].empty();
  return present;
}

std::vector<void (*)(Registry&)>& Providers() {
  static auto* const providers = new std::vector<void (*)(Registry&)>;
  return *providers;
}

}  // namespace

Registry::Provider::Provider(void (*add)(Registry&)) { Providers().push_back(add); }

const Registry& Registry::Global() {
  // Never destroyed, so that a Predictor may outlive main().
  static const Registry* const registry = [] {
    auto* filled = new Registry;
    for (const auto add : Providers()) add(*filled);
    return filled;
  }();
  return *registry;
}

Schema& Registry::Add(Schema schema) {
  const std::string type = schema.type();
  const auto [entry, added] = schemas_.insert({type, std::move(schema)});
  C2L_CHECK(added, "the operator ", type, " is registered twice");
  return entry->second;
}

const Schema* Registry::Find(std::string_view type) const {
  const auto found = schemas_.find(type);
  return found == schemas_.end() ? nullptr : &found->second;
}

const Schema& Registry::SchemaOf(const Op& op) const {
  C2L_CHECK(!op.domain.empty(), "an operator without a domain is Caffe2's, and cannot stand inside a native one; ",
            "a native one has the domain ", Quoted(kNativeDomain));
  if (op.domain != kNativeDomain) {
    const CustomDefinition* const custom = FindCustomOperator(op.domain, op.type, op.version);
    C2L_CHECK(custom != nullptr, ErrorCode::kUnsupported, "there is no operator ", op.type, " in the domain ",
              Quoted(op.domain), "; ", HowToSupply(op.domain, op.type));
    return custom->schema;
  }
  const Schema* schema = Find(op.type);
  C2L_CHECK(schema != nullptr && !schema->is_internal(), ErrorCode::kUnsupported, "there is no operator ", op.type,
            " in the domain ", Quoted(op.domain));
  return *schema;
}

Net Registry::LowerCaffe2(Net net, const TensorMap& weights) const {
  C2L_CHECK(caffe2_lowering_ != nullptr, "this build has no lowering of Caffe2's operators");
  return caffe2_lowering_(std::move(net), weights);
}

void Registry::Validate(const Op& op) const {
  const Schema& schema = SchemaOf(op);
  schema.CheckInputs(Present(op.inputs));
  schema.CheckOutputs(Present(op.outputs));
  schema.Create(op.args);
}

}  // namespace caffe2_lite
