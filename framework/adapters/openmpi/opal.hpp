// Open MPI's internal headers, and what differs between its versions 4.1 and 5.0.
#pragma once

#include <span>
// clang-format off
#include <opal_config.h>

// Some of the headers have no linkage guards, so all of them get one from here.
#undef BEGIN_C_DECLS
#undef END_C_DECLS
#define BEGIN_C_DECLS
#define END_C_DECLS
#define OMPI_SKIP_MPICXX 1
extern "C" {
#include <opal/constants.h>
#include <opal/mca/base/mca_base_var.h>
#include <opal/mca/btl/btl.h>
#include <opal/runtime/opal.h>
#include <opal/runtime/opal_progress.h>
#include <opal/util/proc.h>
#include <ompi/runtime/mpiruntime.h>

#if OPAL_MAJOR_VERSION >= 5
#include <ompi/proc/proc.h>
#endif
}
// clang-format on

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>

namespace ferry::openmpi {

#if OPAL_MAJOR_VERSION >= 5

inline constexpr std::uint32_t remote_completion_flag = MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;

/// Empty if Open MPI does not know it.
inline std::string namespace_of(opal_jobid_t job) {
    std::array<char, 256> name{};
    opal_pmix_convert_jobid(name.data(), job);
    return name.data();
}

inline opal_jobid_t job_named(std::string_view name) noexcept {
    std::array<char, 256> writable{};
    name.copy(writable.data(), writable.size() - 1);
    opal_jobid_t job = OPAL_JOBID_INVALID;
    opal_pmix_convert_nspace(&job, writable.data());
    return job;
}

/// Whether ULFM has declared it failed, which it also does after missed heartbeats.
inline bool is_declared_failed(const opal_proc_t* proc) noexcept {
    return !reinterpret_cast<const ompi_proc_t*>(proc)->proc_active;
}

inline void hand_over(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* source,
                      mca_btl_base_tag_t tag, std::span<mca_btl_base_segment_t> segments) {
    const mca_btl_active_message_callback_t& callback = mca_btl_base_active_message_trigger[tag];
    const mca_btl_base_receive_descriptor_t descriptor{source, segments.data(), segments.size(),
                                                       tag, callback.cbdata};
    callback.cbfunc(module, &descriptor);
}

#else

inline constexpr std::uint32_t remote_completion_flag = 0;

/// Ferry's name for the job. Only Open MPI knows the launcher's.
inline std::string namespace_of(opal_jobid_t job) {
    return std::to_string(job);
}

inline opal_jobid_t job_named(const char* name) noexcept {
    return opal_jobid_t(std::strtoul(name, nullptr, 10));
}

inline bool is_declared_failed(const opal_proc_t* /*proc*/) noexcept {
    return false;
}

inline void hand_over(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* /*source*/,
                      mca_btl_base_tag_t tag, std::span<mca_btl_base_segment_t> segments) {
    const mca_btl_active_message_callback_t& callback = mca_btl_base_active_message_trigger[tag];
    mca_btl_base_descriptor_t descriptor;  // Receivers read only the segments.
    descriptor.des_segments = segments.data();
    descriptor.des_segment_count = segments.size();
    callback.cbfunc(module, tag, &descriptor, callback.cbdata);
}

#endif

}  // namespace ferry::openmpi
