// Copies the C structs of a caller that may have been compiled with an older or a newer ferry.h.
#pragma once

#include <ferry/ferry.hpp>

#include <algorithm>
#include <cstring>

namespace ferry::api {

/// The sizes in version 0.1, which are the least that any caller has.
template <typename Struct>
inline constexpr std::size_t minimum_size = 0;
template <>
inline constexpr std::size_t minimum_size<ferry_options> = 56;
template <>
inline constexpr std::size_t minimum_size<ferry_setting> = 24;
template <>
inline constexpr std::size_t minimum_size<ferry_modex> = 48;
template <>
inline constexpr std::size_t minimum_size<ferry_inspector> = 48;
template <>
inline constexpr std::size_t minimum_size<ferry_counters> = 104;

/// Members that the caller lacks are zero. Throws ferry::Error if it has set one that ferry lacks.
template <typename Struct>
Struct read_struct(const void* given, std::size_t size) {
    const Bytes bytes(static_cast<const std::byte*>(given), size);
    const std::size_t known = std::min(size, sizeof(Struct));
    const auto is_set = [](std::byte each) { return each != std::byte{}; };
    if (size < minimum_size<Struct> || std::ranges::any_of(bytes.subspan(known), is_set))
        throw Error(FERRY_INVALID);
    Struct copy{};
    std::memcpy(&copy, given, known);
    return copy;
}

template <typename Struct>
void write_struct(const Struct& value, void* into, std::size_t size) noexcept {
    std::memset(into, 0, size);
    std::memcpy(into, &value, std::min(size, sizeof value));
}

/// The caller's options and all that they point to, checked and in this version's layout.
class CallerOptions {
public:
    /// `given` may be null. Throws ferry::Error.
    CallerOptions(const ferry_options* given, std::size_t setting_size, std::size_t modex_size);
    CallerOptions(const CallerOptions&) = delete;
    CallerOptions& operator=(const CallerOptions&) = delete;

    [[nodiscard]] const ferry_options& get() const noexcept { return options_; }

private:
    ferry_options options_{};
    ferry_modex modex_{};
    std::vector<ferry_setting> settings_;
};

bool is_job_name(const char* job) noexcept;

}  // namespace ferry::api
