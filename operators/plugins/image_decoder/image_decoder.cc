// ONNX's ImageDecoder.
#include <caffe2_lite/plugin.h>

#include <algorithm>
#include <string_view>

#include "codecs.h"

namespace image_decoder {
namespace {

namespace plugin = caffe2_lite::plugin;
using namespace std::string_view_literals;

constexpr int64_t kMaxPixels = int64_t{1} << 28;

std::optional<Image> Decode(Bytes file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.starts_with("\xff\xd8")) return DecodeJpeg(file);
  if (text.starts_with("\x89PNG")) return DecodePng(file);
  if (text.starts_with("RIFF")) return DecodeWebp(file);
  if (text.starts_with("II") || text.starts_with("MM")) return DecodeTiff(file);
  if (text.starts_with("\0\0\0\x0cjP"sv) || text.starts_with("\xff\x4f\xff\x51")) return DecodeJpeg2000(file);
  if (text.starts_with("BM") || text.starts_with("P5") || text.starts_with("P6")) return DecodeBmpOrPnm(file);
  return {};
}

class ImageDecoder {
 public:
  static constexpr plugin::Arity kInputs = {1, 1}, kOutputs = {1, 1};

  explicit ImageDecoder(plugin::Node& node) : format_(node.Bytes("pixel_format", "RGB")) {
    plugin::Check(format_ == "RGB" || format_ == "BGR" || format_ == "Grayscale", "pixel_format is \"", format_,
                  "\" but must be RGB, BGR or Grayscale");
  }

  // ONNX asks for an empty result if the image cannot be decoded.
  void Run(plugin::Call& call) const {
    const plugin::TensorView file = call.Input(0);
    const Image image = Decode({file.data<uint8_t>(), static_cast<size_t>(file.size())}).value_or(Image(0, 0));
    const bool is_grey = format_ == "Grayscale";
    const bool is_reversed = format_ == "BGR";
    auto* out = call.Output<uint8_t>(0, {image.height, image.width, is_grey ? 1 : 3});
    for (auto pixel = image.rgb.begin(); pixel != image.rgb.end(); pixel += 3) {
      if (is_grey) {
        *out++ = (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + (1 << 15)) >> 16;  // BT.601's weights.
      } else {
        out = is_reversed ? std::reverse_copy(pixel, pixel + 3, out) : std::copy(pixel, pixel + 3, out);
      }
    }
  }

 private:
  std::string format_;
};

}  // namespace

Image::Image(int64_t rows, int64_t columns) : height(rows), width(columns) {
  plugin::Check(rows >= 0 && columns >= 0 && rows <= kMaxPixels / std::max<int64_t>(columns, 1), "the image has ",
                columns, " by ", rows, " pixels, but the limit is ", kMaxPixels);
  rgb.resize(3 * rows * columns);
}

}  // namespace image_decoder

C2L_PLUGIN(registry) { registry.Add<image_decoder::ImageDecoder>("", "ImageDecoder", 20); }
