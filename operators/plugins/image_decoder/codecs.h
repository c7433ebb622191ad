// Each decoder gives nothing for a file that it cannot read.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace image_decoder {

using Bytes = std::span<const uint8_t>;

struct Image {
  // Throws if it would be unreasonably large, since a few bytes of header can claim any size.
  Image(int64_t rows, int64_t columns);

  int64_t height;
  int64_t width;
  std::vector<uint8_t> rgb;  // [height, width, 3]. An alpha channel is dropped.
};

std::optional<Image> DecodeBmpOrPnm(Bytes file);
std::optional<Image> DecodeJpeg(Bytes file);
std::optional<Image> DecodeJpeg2000(Bytes file);
std::optional<Image> DecodePng(Bytes file);
std::optional<Image> DecodeTiff(Bytes file);
std::optional<Image> DecodeWebp(Bytes file);

}  // namespace image_decoder
