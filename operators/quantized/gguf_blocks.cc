#include "operators/quantized/gguf_blocks.h"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "caffe2_lite/base/check.h"
#include "operators/common/small_float.h"

namespace caffe2_lite {
namespace {

// HalvesToFloats is for whole vectors.
float HalfAt(const uint8_t* at) {
  return Eigen::numext::bit_cast<Eigen::half>(static_cast<uint16_t>(at[0] | at[1] << 8));
}

// Field `i` of a list that goes through the lowest kBits of kSpan bytes, then through their next kBits, and so on,
// before it moves to the next kSpan bytes. With a span of 1 that is a plain stream of bits.
template <int kBits, int kSpan>
int Field(const uint8_t* bytes, int i) {
  constexpr int kPerByte = 8 / kBits;
  const int layer = i / kSpan;
  return bytes[layer / kPerByte * kSpan + i % kSpan] >> (layer % kPerByte * kBits) & ((1 << kBits) - 1);
}

// y[i] = scale * code(i) for the `count` elements from `first` on.
template <class Code>
void Scale(float* y, int first, int count, float scale, const Code& code) {
  for (int i = first; i < first + count; ++i) y[i] = scale * static_cast<float>(code(i));
}

void Shift(float* y, int first, int count, float by) {
  for (int i = first; i < first + count; ++i) y[i] += by;
}

// q4_0, q4_1, q5_0 and q5_1: a scale, perhaps a minimum, perhaps 32 fifth bits, and 32 nibbles.
template <int kBits, bool kHasMinimum>
void DecodeSmallBlock(const uint8_t* block, float* y) {
  const uint8_t* const fifths = block + (kHasMinimum ? 4 : 2);
  const uint8_t* const nibbles = fifths + (kBits == 5 ? 4 : 0);
  Scale(y, 0, 32, HalfAt(block), [&](int i) {
    const int code = Field<4, 16>(nibbles, i) + (kBits == 5 ? 16 * Field<1, 1>(fifths, i) : 0);
    return kHasMinimum ? code : code - (1 << (kBits - 1));
  });
  if (kHasMinimum) Shift(y, 0, 32, HalfAt(block + 2));
}

// q8_1 has a sum after its scale, which decoding does not need.
template <int kHeader>
void DecodeQ8(const uint8_t* block, float* y) {
  Scale(y, 0, 32, HalfAt(block), [&](int i) { return static_cast<int8_t>(block[kHeader + i]); });
}

void DecodeQ8K(const uint8_t* block, float* y) {
  float scale;
  std::memcpy(&scale, block, sizeof(scale));
  Scale(y, 0, 256, scale, [&](int i) { return static_cast<int8_t>(block[sizeof(scale) + i]); });
}

// In the other K formats, each part of 16 or 32 elements has a small whole multiple of the block's scale and minimum.

void DecodeQ2K(const uint8_t* block, float* y) {
  const float scale = HalfAt(block + 80);
  const float minimum = HalfAt(block + 82);
  for (int part = 0; part < 16; ++part) {
    Scale(y, 16 * part, 16, scale * static_cast<float>(block[part] % 16),
          [&](int i) { return Field<2, 32>(block + 16, i); });
    Shift(y, 16 * part, 16, -minimum * static_cast<float>(block[part] >> 4));
  }
}

void DecodeQ3K(const uint8_t* block, float* y) {
  const float scale = HalfAt(block + 108);
  for (int part = 0; part < 16; ++part) {
    const int multiple = Field<4, 8>(block + 96, part) + 16 * Field<2, 4>(block + 104, part) - 32;
    Scale(y, 16 * part, 16, scale * static_cast<float>(multiple),
          [&](int i) { return Field<2, 32>(block + 32, i) + 4 * Field<1, 32>(block, i) - 4; });
  }
}

// q4_k and q5_k. The first four multiples of each kind have a byte each, whose top bits belong to the last four.
template <int kBits>
void DecodeWideK(const uint8_t* block, float* y) {
  const uint8_t* const fifths = block + 16;
  const uint8_t* const nibbles = fifths + (kBits == 5 ? 32 : 0);
  const auto factor = [&](int kind, int part) {
    const int own = block[4 + 4 * kind + part % 4];
    const int multiple = part < 4 ? own % 64 : Field<4, 4>(block + 12, 4 * kind + part % 4) + 16 * (own >> 6);
    return HalfAt(block + (kind == 0 ? 0 : 2)) * static_cast<float>(multiple);
  };
  for (int part = 0; part < 8; ++part) {
    Scale(y, 32 * part, 32, factor(0, part),
          [&](int i) { return Field<4, 32>(nibbles, i) + (kBits == 5 ? 16 * Field<1, 32>(fifths, i) : 0); });
    Shift(y, 32 * part, 32, -factor(1, part));
  }
}

void DecodeQ6K(const uint8_t* block, float* y) {
  const float scale = HalfAt(block + 208);
  for (int part = 0; part < 16; ++part) {
    Scale(y, 16 * part, 16, scale * static_cast<float>(static_cast<int8_t>(block[192 + part])),
          [&](int i) { return Field<4, 64>(block, i) + 16 * Field<2, 32>(block + 128, i) - 32; });
  }
}

constexpr std::array<int8_t, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};

void DecodeIq4Nl(const uint8_t* block, float* y) {
  Scale(y, 0, 32, HalfAt(block), [&](int i) { return kIq4Levels[Field<4, 16>(block + 2, i)]; });
}

void DecodeIq4Xs(const uint8_t* block, float* y) {
  const float scale = HalfAt(block);
  for (int part = 0; part < 8; ++part) {
    const int multiple = Field<4, 1>(block + 4, part) + 16 * Field<2, 1>(block + 2, part) - 32;
    Scale(y, 32 * part, 32, scale * static_cast<float>(multiple),
          [&](int i) { return kIq4Levels[Field<4, 16>(block + 8, i)]; });
  }
}

// Each byte is a fraction of 256, whose first digits in base 3 are the codes. The bytes are in spans, as for Field.
void DecodeTq1(const uint8_t* block, float* y) {
  const float scale = HalfAt(block + 52);
  for (const auto [span, digits] : {std::array{32, 5}, {16, 5}, {4, 4}}) {
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3, y += span) {
      Scale(y, 0, span, scale, [&](int i) { return (block[i] * power % 256 * 3 >> 8) - 1; });
    }
    block += span;
  }
}

void DecodeTq2(const uint8_t* block, float* y) {
  Scale(y, 0, 256, HalfAt(block + 64), [&](int i) { return Field<2, 32>(block, i) - 1; });
}

// Twice a float4, with no negative zero. The scales are halved to match.
int DoubledFloat4(int code) {
  constexpr std::array kMagnitudes = {0, 1, 2, 3, 4, 6, 8, 12};
  return code < 8 ? kMagnitudes[code] : -kMagnitudes[code - 8];
}

void DecodeMxfp4(const uint8_t* block, float* y) {
  Scale(y, 0, 32, std::ldexp(1.0F, block[0] - 128), [&](int i) { return DoubledFloat4(Field<4, 16>(block + 1, i)); });
}

// The scales are float8s without a sign. The code of NaN stands for zero, and with the spare bit for the next number.
void DecodeNvfp4(const uint8_t* block, float* y) {
  for (int part = 0; part < 4; ++part) {
    const uint8_t code = block[part];
    const float scale = code == 0x7F ? 0 : code == 0xFF ? 480 : DecodeSmallFloat(DType::kFloat8E4M3FN, code & 0x7F);
    Scale(y, 16 * part, 16, scale / 2, [&](int i) { return DoubledFloat4(Field<4, 8>(block + 4, i)); });
  }
}

void DecodeQ1(const uint8_t* block, float* y) {
  Scale(y, 0, 128, HalfAt(block), [&](int i) { return 2 * Field<1, 1>(block + 2, i) - 1; });
}

void DecodeQ2(const uint8_t* block, float* y) {
  Scale(y, 0, 64, HalfAt(block), [&](int i) { return Field<2, 1>(block + 2, i) - 1; });
}

constexpr BlockFormat kFormats[] = {
    {"gguf:iq4_nl", 32, 18, DecodeIq4Nl},
    {"gguf:iq4_xs", 256, 136, DecodeIq4Xs},
    {"gguf:mxfp4", 32, 17, DecodeMxfp4},
    {"gguf:nvfp4", 64, 36, DecodeNvfp4},
    {"gguf:q1_0", 128, 18, DecodeQ1},
    {"gguf:q2_0", 64, 18, DecodeQ2},
    {"gguf:q2_k", 256, 84, DecodeQ2K},
    {"gguf:q3_k", 256, 110, DecodeQ3K},
    {"gguf:q4_0", 32, 18, DecodeSmallBlock<4, false>},
    {"gguf:q4_1", 32, 20, DecodeSmallBlock<4, true>},
    {"gguf:q4_k", 256, 144, DecodeWideK<4>},
    {"gguf:q5_0", 32, 22, DecodeSmallBlock<5, false>},
    {"gguf:q5_1", 32, 24, DecodeSmallBlock<5, true>},
    {"gguf:q5_k", 256, 176, DecodeWideK<5>},
    {"gguf:q6_k", 256, 210, DecodeQ6K},
    {"gguf:q8_0", 32, 34, DecodeQ8<2>},
    {"gguf:q8_1", 32, 36, DecodeQ8<4>},
    {"gguf:q8_k", 256, 292, DecodeQ8K},
    {"gguf:tq1_0", 256, 54, DecodeTq1},
    {"gguf:tq2_0", 256, 66, DecodeTq2},
};

}  // namespace

const BlockFormat& BlockFormat::Named(std::string_view name) {
  const BlockFormat* const found = std::ranges::find(kFormats, name, &BlockFormat::name);
  if (found != std::end(kFormats)) return *found;
  std::vector<std::string> names;
  for (const BlockFormat& format : kFormats) names.emplace_back(format.name);
  Fail(ErrorCode::kUnsupported, "the format ", Quoted(name), " is not supported; these are: ", Join(names, ", "));
}

}  // namespace caffe2_lite
