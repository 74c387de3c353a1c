#include "framework/net/keys.hpp"

#include <sodium.h>

namespace ferry::net {
namespace {

// A sealed record is a nonce, a MAC and the encrypted record.
constexpr std::size_t nonce_size = crypto_secretbox_NONCEBYTES;
constexpr std::size_t seal_overhead = nonce_size + crypto_secretbox_MACBYTES;

const unsigned char* as_chars(const void* bytes) noexcept {
    return static_cast<const unsigned char*>(bytes);
}

}  // namespace

void fill_randomly(std::span<std::uint8_t> secret) {
    if (sodium_init() < 0) throw std::runtime_error("libsodium cannot start");
    randombytes_buf(secret.data(), secret.size());
}

SigningKey derive_key(std::span<const std::uint8_t> secret, std::string_view purpose) noexcept {
    SigningKey key{};
    crypto_generichash(key.data(), key.size(), as_chars(purpose.data()), purpose.size(),
                       secret.data(), secret.size());
    return key;
}

std::uint64_t derive_word(std::span<const std::uint8_t> secret, std::string_view purpose) noexcept {
    return std::bit_cast<std::array<std::uint64_t, 4>>(derive_key(secret, purpose))[0];
}

std::vector<std::byte> seal(const ModexRecord& record, const SigningKey& key) {
    const std::vector<std::byte> plain = record.encode();
    std::vector<std::byte> sealed(seal_overhead + plain.size());
    auto* nonce = reinterpret_cast<unsigned char*>(sealed.data());
    randombytes_buf(nonce, nonce_size);
    crypto_secretbox_easy(nonce + nonce_size, as_chars(plain.data()), plain.size(), nonce,
                          derive_key(key, "seal").data());
    return sealed;
}

std::optional<ModexRecord> unseal(Bytes sealed, const SigningKey& key) {
    if (sealed.size() <= seal_overhead) return std::nullopt;
    std::vector<std::byte> plain(sealed.size() - seal_overhead);
    const unsigned char* nonce = as_chars(sealed.data());
    if (crypto_secretbox_open_easy(reinterpret_cast<unsigned char*>(plain.data()),
                                   nonce + nonce_size, sealed.size() - nonce_size, nonce,
                                   derive_key(key, "seal").data()) != 0)
        return std::nullopt;
    return ModexRecord::decode(plain);
}

}  // namespace ferry::net
