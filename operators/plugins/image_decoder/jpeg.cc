#include <cstdio>  // Before jpeglib.h, which needs it.
// clang-format off
#include <jpeglib.h>
// clang-format on

#include <csetjmp>
#include <memory>

#include "codecs.h"

namespace image_decoder {
namespace {

// libjpeg's error handler must not return.
struct Errors : jpeg_error_mgr {
  std::jmp_buf escape;
};

// Nothing here has a destructor, since an error jumps out of it.
bool Decompress(Bytes file, jpeg_decompress_struct& jpeg, Errors& errors, std::optional<Image>& image) {
  if (setjmp(errors.escape) != 0) return false;
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, file.data(), file.size());
  jpeg_read_header(&jpeg, TRUE);
  image.emplace(jpeg.image_height, jpeg.image_width);
  jpeg.out_color_space = JCS_RGB;
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = &image->rgb[3 * image->width * jpeg.output_scanline];
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  // A warning means that part of the picture is made up.
  return errors.num_warnings == 0;
}

}  // namespace

std::optional<Image> DecodeJpeg(Bytes file) {
  Errors errors;
  jpeg_decompress_struct jpeg = {};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr common) { std::longjmp(static_cast<Errors*>(common->err)->escape, 1); };
  errors.output_message = [](j_common_ptr /*common*/) {};
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&jpeg, jpeg_destroy_decompress);
  std::optional<Image> image;
  if (!Decompress(file, jpeg, errors, image)) image.reset();
  return image;
}

}  // namespace image_decoder
