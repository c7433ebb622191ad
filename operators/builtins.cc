#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {

#define C2L_FAMILY(Name) void Register##Name(Registry& registry);
#include "operators/families.def"
#undef C2L_FAMILY

void RegisterBuiltins([[maybe_unused]] Registry& registry) {
#define C2L_FAMILY(Name) Register##Name(registry);
#include "operators/families.def"
#undef C2L_FAMILY
}

}  // namespace caffe2_lite
