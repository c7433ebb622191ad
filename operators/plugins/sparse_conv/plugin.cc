#include "operators.h"

C2L_PLUGIN(registry) {
  registry.Add<sparse_conv::GetIndicePairs>("autoware", "GetIndicePairsImplicitGemm");
  registry.Add<sparse_conv::ImplicitGemm>("autoware", "ImplicitGemm");
}
