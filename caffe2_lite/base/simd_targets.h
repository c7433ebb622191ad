// What the Highway target being compiled can do. Newer versions of Highway add targets, each with all the instructions
// of an older one, so code must ask these and never compare HWY_TARGET with an AVX-512 or NEON target for equality.
#pragma once

#include <hwy/detect_targets.h>

// A better target has a smaller number.
#define C2L_TARGET_IS_PLAIN (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128)
#define C2L_TARGET_IS_X86 (HWY_ARCH_X86 && !C2L_TARGET_IS_PLAIN)
#define C2L_TARGET_IS_ARM64 (HWY_ARCH_ARM_A64 && !C2L_TARGET_IS_PLAIN)
#define C2L_TARGET_HAS_AVX2 (HWY_TARGET <= HWY_AVX2)  // With FMA and F16C.
#define C2L_TARGET_HAS_AVX512 (HWY_TARGET <= HWY_AVX3)
#define C2L_TARGET_HAS_AVX512_DL (HWY_TARGET <= HWY_AVX3_DL)  // With VNNI and VBMI.
