#include "predictor/server/http/request_reader.h"

#include <boost/beast/core/string.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <charconv>
#include <utility>

#include "predictor/server/http/inflate.h"

namespace caffe2_lite::server {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;

// It also bounds the line before a chunk and the fields after the last, which Beast does not.
constexpr size_t kMaxHeaderBytes = 32 << 10;

std::string Text(beast::string_view text) { return {text.data(), text.size()}; }

size_t ParseJsonLength(beast::string_view text) {
  size_t length = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), length);
  C2L_CHECK(error == std::errc() && end == text.end(), kJsonLengthField, " is ", Quoted(Text(text)),
            " but must be a number of bytes");
  return length;
}

bool IsCompressed(beast::string_view encoding) {
  if (encoding.empty() || beast::iequals(encoding, "identity")) return false;
  if (beast::iequals(encoding, "gzip") || beast::iequals(encoding, "deflate")) return true;
  throw Refusal(Status::kUnsupportedEncoding, "Content-Encoding is ", Quoted(Text(encoding)),
                " but must be gzip or deflate");
}

}  // namespace

struct RequestReader::State {
  // It looks at the fields before any trailer can add to them.
  void ReadHeader() {
    auto& message = parser.get();
    C2L_CHECK(message.count(http::field::transfer_encoding) == 0 ||
                  (parser.chunked() && beast::iequals(message[http::field::transfer_encoding], "chunked")),
              "Transfer-Encoding must be chunked");
    request.method = Text(message.method_string());
    request.target = Text(message.target());
    request.is_from_browser = message.count(http::field::origin) > 0;
    if (message.count(kJsonLengthField) > 0) request.json_length = ParseJsonLength(message[kJsonLengthField]);
    is_compressed = IsCompressed(message[http::field::content_encoding]);
    expects_continue = message.version() > 10 && beast::iequals(message[http::field::expect], "100-continue");
    keeps_alive = parser.keep_alive();
    message.body().reserve(parser.content_length().value_or(0) + kBodyPadding);
  }

  [[noreturn]] void Refuse(const beast::error_code& error) const {
    if (error == http::error::body_limit) throw BodyTooLarge(max_body);
    if (error == http::error::header_limit) {
      throw Refusal(Status::kHeaderTooLarge, "the header exceeds the limit of ", kMaxHeaderBytes, " bytes");
    }
    Fail("this is not an HTTP/1.1 request: ", error.message());
  }

  size_t max_body = 0;
  http::request_parser<http::string_body> parser;
  Request request;
  bool is_compressed = false;
  bool expects_continue = false;
  bool keeps_alive = false;
};

RequestReader::RequestReader(size_t max_body, MemoryPool& pool) : state_(std::make_unique<State>()) {
  state_->max_body = max_body;
  state_->request.memory = Reservation(pool);
  state_->parser.header_limit(kMaxHeaderBytes);
  state_->parser.body_limit(max_body);
}

RequestReader::~RequestReader() = default;

size_t RequestReader::Read(std::string_view bytes) {
  auto& parser = state_->parser;
  size_t used = 0;
  while (used < bytes.size() && !parser.is_done()) {
    const bool had_header = parser.is_header_done();
    const size_t had_bytes = parser.get().body().size();
    const std::string_view piece = bytes.substr(used, kMaxHeaderBytes);
    beast::error_code error;
    const size_t taken = parser.put(boost::asio::const_buffer(piece.data(), piece.size()), error);
    used += taken;
    if (error == http::error::need_more) {
      if (piece.size() < kMaxHeaderBytes) break;
      if (taken > 0) continue;
      error = http::error::header_limit;
    }
    if (error) state_->Refuse(error);
    if (!had_header && parser.is_header_done()) state_->ReadHeader();
    if (const size_t added = parser.get().body().size() - had_bytes; added > 0) state_->request.memory.Grow(added);
  }
  return used;
}

bool RequestReader::is_done() const { return state_->parser.is_done(); }
bool RequestReader::is_large() const {
  return state_->is_compressed || state_->parser.get().body().size() > kLargeBody;
}
bool RequestReader::awaits_continue() const { return state_->expects_continue && !is_done(); }
bool RequestReader::keeps_alive() const { return state_->keeps_alive; }
bool RequestReader::is_head() const { return state_->request.method == "HEAD"; }

Request RequestReader::Take() {
  Request request = std::move(state_->request);
  request.body = std::move(state_->parser.get().body());
  if (state_->is_compressed && !request.body.empty()) {
    request.body = Inflate(request.body, state_->max_body, request.memory);
  }
  request.body.reserve(request.body.size() + kBodyPadding);
  return request;
}

std::string FormatHeader(const Response& response, bool keep_alive) {
  const auto status = static_cast<unsigned>(response.status);
  std::string header = StrCat("HTTP/1.1 ", status, ' ', Text(http::obsolete_reason(http::int_to_status(status))),
                              "\r\nContent-Type: ", response.content_type, "\r\nContent-Length: ", response.body.size(),
                              "\r\nConnection: ", keep_alive ? "keep-alive" : "close");
  if (response.json_length) header += StrCat("\r\n", kJsonLengthField, ": ", *response.json_length);
  if (response.status == Status::kUnavailable) header += "\r\nRetry-After: 1";
  return header += "\r\n\r\n";
}

}  // namespace caffe2_lite::server
