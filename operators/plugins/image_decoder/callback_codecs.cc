// The libraries that read through callbacks.
#include <openjpeg.h>
#include <tiffio.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "codecs.h"

namespace image_decoder {
namespace {

struct Cursor {
  static Cursor& Of(void* pointer) { return *static_cast<Cursor*>(pointer); }

  size_t Read(void* to, size_t most) {
    const Bytes rest = file.subspan(std::min<uint64_t>(position, file.size()));
    const size_t count = std::min(most, rest.size());
    std::memcpy(to, rest.data(), count);
    position += count;
    return count;
  }

  Bytes file;
  uint64_t position = 0;
};

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<TIFF> OpenTiff(Cursor& cursor) {
  const Owned<TIFFOpenOptions> options(TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  const TIFFErrorHandlerExtR silence = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), silence, nullptr);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), silence, nullptr);
  const auto read = [](void* self, void* to, tmsize_t size) {
    return static_cast<tmsize_t>(Cursor::Of(self).Read(to, size));
  };
  const auto write = [](void*, void*, tmsize_t) { return tmsize_t{0}; };
  const auto seek = [](void* self, toff_t offset, int whence) -> toff_t {
    Cursor& at = Cursor::Of(self);
    return at.position = offset + (whence == SEEK_CUR ? at.position : whence == SEEK_END ? at.file.size() : 0);
  };
  const auto size = [](void* self) -> toff_t { return Cursor::Of(self).file.size(); };
  return {
      TIFFClientOpenExt(
          "image", "rm", &cursor, read, write, seek, [](void*) { return 0; }, size, nullptr, nullptr, options.get()),
      TIFFClose};
}

Owned<opj_stream_t> OpenStream(Cursor& cursor) {
  Owned<opj_stream_t> stream(opj_stream_default_create(OPJ_TRUE), opj_stream_destroy);
  opj_stream_set_user_data(stream.get(), &cursor, nullptr);
  opj_stream_set_user_data_length(stream.get(), cursor.file.size());
  opj_stream_set_read_function(stream.get(), [](void* to, OPJ_SIZE_T size, void* self) {
    const size_t count = Cursor::Of(self).Read(to, size);
    return count > 0 ? count : static_cast<OPJ_SIZE_T>(-1);
  });
  opj_stream_set_skip_function(stream.get(), [](OPJ_OFF_T count, void* self) {
    Cursor::Of(self).position += count;
    return count;
  });
  opj_stream_set_seek_function(stream.get(), [](OPJ_OFF_T position, void* self) {
    Cursor::Of(self).position = position;
    return OPJ_TRUE;
  });
  return stream;
}

}  // namespace

std::optional<Image> DecodeTiff(Bytes file) {
  Cursor cursor = {file};
  const Owned<TIFF> tiff = OpenTiff(cursor);
  uint32_t width = 0;
  uint32_t height = 0;
  if (tiff == nullptr || TIFFGetField(tiff.get(), TIFFTAG_IMAGEWIDTH, &width) == 0 ||
      TIFFGetField(tiff.get(), TIFFTAG_IMAGELENGTH, &height) == 0)
    return {};
  Image image(height, width);
  std::vector<uint32_t> pixels(image.rgb.size() / 3);
  if (TIFFReadRGBAImageOriented(tiff.get(), width, height, pixels.data(), ORIENTATION_TOPLEFT, /*stop_on_error=*/1) ==
      0)
    return {};
  for (auto out = image.rgb.begin(); const uint32_t pixel : pixels) {
    for (const uint32_t channel : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)}) *out++ = channel;
  }
  return image;
}

// Grey or RGB, without subsampling.
std::optional<Image> DecodeJpeg2000(Bytes file) {
  Cursor cursor = {file};
  const Owned<opj_stream_t> stream = OpenStream(cursor);
  const Owned<opj_codec_t> codec(opj_create_decompress(file[0] == 0 ? OPJ_CODEC_JP2 : OPJ_CODEC_J2K),
                                 opj_destroy_codec);
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  opj_image_t* header = nullptr;
  const bool has_header =
      opj_setup_decoder(codec.get(), &parameters) != 0 && opj_read_header(stream.get(), codec.get(), &header) != 0;
  const Owned<opj_image_t> decoded(header, opj_image_destroy);
  if (!has_header || decoded->numcomps == 0) return {};
  Image image(decoded->comps[0].h, decoded->comps[0].w);
  if (opj_decode(codec.get(), stream.get(), decoded.get()) == 0 || decoded->color_space > OPJ_CLRSPC_GRAY) return {};
  for (size_t channel = 0; channel < 3; ++channel) {
    const opj_image_comp_t& plane = decoded->comps[decoded->numcomps >= 3 ? channel : 0];
    if (plane.w != image.width || plane.h != image.height || plane.data == nullptr || plane.prec == 0 ||
        plane.prec > 31)
      return {};
    const int64_t top = (int64_t{1} << plane.prec) - 1;
    for (size_t i = 0; i < image.rgb.size() / 3; ++i) {
      image.rgb[3 * i + channel] = ((plane.data[i] + (plane.sgnd != 0 ? top / 2 + 1 : 0)) * 255 + top / 2) / top;
    }
  }
  return image;
}

}  // namespace image_decoder
