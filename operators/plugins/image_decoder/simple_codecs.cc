// The libraries that decode a buffer in a call or two.
#include <png.h>
#include <stb_image.h>
#include <webp/decode.h>

#include <algorithm>
#include <climits>
#include <memory>
#include <utility>

#include "codecs.h"

namespace image_decoder {

namespace {

// stb makes up what a short file lacks, so its reads are watched.
struct StbReader {
  static int Read(void* user, char* to, int wanted) {
    auto& self = *static_cast<StbReader*>(user);
    if (self.buffer == nullptr) self.buffer = to;
    const size_t count = std::min<size_t>(wanted, self.rest.size());
    // It asks for more than it needs only to fill its own buffer.
    self.is_short |= count == 0 || (std::cmp_less(count, wanted) && to != self.buffer);
    std::copy_n(self.rest.begin(), count, to);
    self.rest = self.rest.subspan(count);
    return static_cast<int>(count);
  }
  static void Skip(void* user, int count) {
    Bytes& rest = static_cast<StbReader*>(user)->rest;
    rest = rest.subspan(std::min<size_t>(count, rest.size()));
  }
  static int IsAtEnd(void* user) { return static_cast<StbReader*>(user)->rest.empty() ? 1 : 0; }

  Bytes rest;
  const char* buffer = nullptr;
  bool is_short = false;
};

}  // namespace

std::optional<Image> DecodeBmpOrPnm(Bytes file) {
  const int size = static_cast<int>(std::min<size_t>(file.size(), INT_MAX));
  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info_from_memory(file.data(), size, &width, &height, &channels) == 0) return {};
  // Neither is compressed, so a pixel takes at least a bit.
  if (size < std::abs(int64_t{width} * height) / 8 || stbi_is_16_bit_from_memory(file.data(), size) != 0) return {};
  constexpr stbi_io_callbacks kCallbacks = {StbReader::Read, StbReader::Skip, StbReader::IsAtEnd};
  StbReader reader = {file};
  const std::unique_ptr<uint8_t, void (*)(void*)> rgb(
      stbi_load_from_callbacks(&kCallbacks, &reader, &width, &height, &channels, 3), stbi_image_free);
  if (rgb == nullptr || reader.is_short) return {};
  Image image(height, width);
  std::copy_n(rgb.get(), image.rgb.size(), image.rgb.begin());
  return image;
}

// Asking for RGB would blend a transparent image with a background.
std::optional<Image> DecodePng(Bytes file) {
  png_image png = {};
  png.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, void (*)(png_imagep)> owner(&png, png_image_free);
  if (png_image_begin_read_from_memory(&png, file.data(), file.size()) == 0) return {};
  Image image(png.height, png.width);
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  std::vector<uint8_t> rgba(image.rgb.size() / 3 * 4);
  if (png_image_finish_read(&png, nullptr, rgba.data(), 0, nullptr) == 0) return {};
  for (size_t i = 0; i < rgba.size() / 4; ++i) std::copy_n(&rgba[4 * i], 3, &image.rgb[3 * i]);
  return image;
}

std::optional<Image> DecodeWebp(Bytes file) {
  int width = 0;
  int height = 0;
  if (WebPGetInfo(file.data(), file.size(), &width, &height) == 0) return {};
  Image image(height, width);
  if (WebPDecodeRGBInto(file.data(), file.size(), image.rgb.data(), image.rgb.size(), 3 * width) == nullptr) return {};
  return image;
}

}  // namespace image_decoder
