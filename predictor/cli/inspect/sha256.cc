#include "predictor/cli/inspect/sha256.h"

#include <openssl/sha.h>

#include <array>
#include <iomanip>
#include <sstream>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite::cli {

std::string Sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest = {};
  C2L_CHECK(SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data()) != nullptr,
            "OpenSSL cannot compute SHA-256");
  std::ostringstream text;
  for (const int byte : digest) text << std::hex << std::setfill('0') << std::setw(2) << byte;
  return text.str();
}

}  // namespace caffe2_lite::cli
