#include "framework/api/caller_structs.hpp"

#include "framework/base/name.hpp"

namespace ferry::api {

CallerOptions::CallerOptions(const ferry_options* given, std::size_t setting_size,
                             std::size_t modex_size) {
    if (given == nullptr) return;
    options_ = read_struct<ferry_options>(given, given->struct_size);
    const bool has_no_modex = (options_.flags & FERRY_NO_MODEX) != 0;
    if (options_.unused != 0 || options_.rank == UINT32_MAX ||
        (has_no_modex && options_.modex != nullptr))
        throw Error(FERRY_INVALID);
    if (options_.modex != nullptr) {
        modex_ = read_struct<ferry_modex>(options_.modex, modex_size);
        if (!is_job_name(modex_.job) || modex_.rank >= modex_.size || modex_.publish == nullptr ||
            modex_.lookup == nullptr)
            throw Error(FERRY_INVALID);
        options_.modex = &modex_;
    }
    if (options_.settings == nullptr && options_.setting_count > 0) throw Error(FERRY_INVALID);
    const auto* array = reinterpret_cast<const std::byte*>(options_.settings);
    for (std::size_t i = 0; i < options_.setting_count; ++i) {
        const auto setting = read_struct<ferry_setting>(array + i * setting_size, setting_size);
        if (setting.name == nullptr || setting.value == nullptr) throw Error(FERRY_INVALID);
        settings_.push_back(setting);
    }
    options_.settings = settings_.data();
}

bool is_job_name(const char* job) noexcept {
    return job != nullptr && *job != '\0' && std::strlen(job) <= longest_job_name;
}

}  // namespace ferry::api
