#include "core/hash/digest.h"

#include <openssl/evp.h>

#include <array>

#include "core/error.h"

namespace tarn {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL cannot compute a hash", "check its configuration, which OPENSSL_CONF may name");
}

}  // namespace

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check(context_ && EVP_DigestInit_ex(context_.get(), kind == Kind::kSha1 ? EVP_sha1() : EVP_sha256(), nullptr) == 1);
}

Digest& Digest::add(std::string_view bytes) {
  check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  return *this;
}

std::string Digest::hex() const {
  const Digest copy;  // a context cannot be used once it is finalized
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes = {};
  unsigned size = 0;
  check(EVP_MD_CTX_copy_ex(copy.context_.get(), context_.get()) == 1 &&
        EVP_DigestFinal_ex(copy.context_.get(), bytes.data(), &size) == 1);
  std::string text;
  for (unsigned i = 0; i < size; ++i) text += fmt::format("{:02x}", bytes[i]);
  return text;
}

}  // namespace tarn
