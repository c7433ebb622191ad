#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {

#define C2L_FAMILY(Name) void Register##Name(Registry& registry);
#include "operators/families.def"
#undef C2L_FAMILY

namespace {

void RegisterBuiltins(Registry& registry) {
#define C2L_FAMILY(Name) Register##Name(registry);
#include "operators/families.def"
#undef C2L_FAMILY
}

const Registry::Provider kBuiltins(RegisterBuiltins);

}  // namespace
}  // namespace caffe2_lite
