#include <openssl/crypto.h>

#include <cstdlib>

namespace {

// A portable build brings its own OpenSSL. The system's openssl.cnf is written for the system's, and may name providers
// and algorithms that ours lacks, so that no hash or connection would work. Only a file that the user names is read.
[[gnu::constructor]] void ignore_system_openssl_config() {
  if (std::getenv("OPENSSL_CONF") == nullptr) OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
}

}  // namespace
