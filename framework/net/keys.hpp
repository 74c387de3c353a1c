// Random secrets, what is derived from them, and the encryption of records. Any thread.
#pragma once

#include "framework/net/modex_record.hpp"

namespace ferry::net {

/// Throws std::runtime_error if the system has no randomness to give.
void fill_randomly(std::span<std::uint8_t> secret);

/// Neither the secret nor what is derived for another purpose can be told from the result. The
/// secret is empty, or has from 16 to 64 bytes.
SigningKey derive_key(std::span<const std::uint8_t> secret, std::string_view purpose) noexcept;
std::uint64_t derive_word(std::span<const std::uint8_t> secret, std::string_view purpose) noexcept;

/// Encrypts and authenticates the record, for the holders of `key`.
std::vector<std::byte> seal(const ModexRecord& record, const SigningKey& key);
/// Returns nullopt unless the bytes were sealed with that key.
std::optional<ModexRecord> unseal(Bytes sealed, const SigningKey& key);

}  // namespace ferry::net
