#include "predictor/server/http/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <limits>
#include <memory>
#include <new>

namespace caffe2_lite::server {

Refusal BodyTooLarge(size_t max_body) {
  return Refusal(Status::kBodyTooLarge, "the body exceeds the server's limit of ", max_body, " bytes");
}

std::string Inflate(std::string_view compressed, size_t max_body, Reservation& memory) {
  if (compressed.size() > std::numeric_limits<uInt>::max()) throw BodyTooLarge(std::numeric_limits<uInt>::max());
  z_stream stream = {};
  stream.next_in = reinterpret_cast<const Bytef*>(compressed.data());
  stream.avail_in = compressed.size();
  constexpr int kEitherFormat = 32;
  if (inflateInit2(&stream, MAX_WBITS + kEitherFormat) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&stream, inflateEnd);

  std::string body;
  std::array<char, 32 << 10> block;
  for (int status = Z_OK; status != Z_STREAM_END;) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    status = inflate(&stream, Z_NO_FLUSH);
    C2L_CHECK(status == Z_OK || status == Z_STREAM_END,
              "cannot decompress the body: ", stream.msg != nullptr ? stream.msg : "it ends too soon");
    const size_t count = block.size() - stream.avail_out;
    if (body.size() + count > max_body) throw BodyTooLarge(max_body);
    memory.Grow(count);
    body.append(block.data(), count);
  }
  C2L_CHECK(stream.avail_in == 0, "the compressed body is followed by ", stream.avail_in, " more bytes");
  return body;
}

}  // namespace caffe2_lite::server
