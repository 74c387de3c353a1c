// The entry point of libferry-fi.so, and its fabric. libfabric's provider functions take no user
// pointer, so the provider's description is static to this file.
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include "completion_queue.hpp"
#include "counter.hpp"
#include "event_queue.hpp"
#include "info.hpp"

namespace ferry::libfabric {
namespace {

int open_fabric(fi_fabric_attr* attributes, fid_fabric** opened, void* context) noexcept;
decltype(get_info) get_info_or_log;

fi_provider provider{.version = FI_VERSION(FERRY_MAJOR_VERSION, FERRY_MINOR_VERSION),
                     .name = provider_name,
                     .getinfo = get_info_or_log,
                     .fabric = open_fabric};

int open_fabric(fi_fabric_attr* /*attributes*/, fid_fabric** opened, void* context) noexcept {
    int for_mpi = 0;
    fi_param_get_bool(&provider, "for_mpi", &for_mpi);
    return Fabric::open(opened, context, for_mpi != 0);
}

int get_info_or_log(std::uint32_t version, const char* node, const char* service,
                    std::uint64_t flags, const fi_info* hints, fi_info** info) noexcept {
    const int result = get_info(version, node, service, flags, hints, info);
    if (result == -FI_ENODATA && hints != nullptr &&
        fi_log_enabled(&provider, FI_LOG_INFO, FI_LOG_CORE) != 0) {
        fi_log(&provider, FI_LOG_INFO, FI_LOG_CORE, "fi_getinfo", 0, "cannot satisfy %s",
               fi_tostr(hints, FI_TYPE_INFO));
    }
    return result;
}

int try_wait(fid_fabric* /*fabric*/, fid** objects, int count) noexcept {
    for (fid* each : std::span(objects, std::size_t(count))) {
        int result = -FI_EINVAL;
        if (each->fclass == FI_CLASS_CQ) result = CompletionQueue::of(each).try_wait();
        if (each->fclass == FI_CLASS_CNTR) result = Counter::of(each).try_wait();
        if (each->fclass == FI_CLASS_EQ) result = EventQueue::of(each).try_wait();
        if (result != 0) return result;
    }
    return 0;
}

fi_ops_fabric fabric_functions{
    .size = sizeof(fi_ops_fabric),
    .domain =
        [](fid_fabric* fabric, fi_info* info, fid_domain** opened, void* context) {
            return Domain::open(opened, context, Fabric::of(fabric), *info);
        },
    .passive_ep = unsupported,
    .eq_open =
        [](fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** opened, void* context) {
            return EventQueue::open(opened, context, Fabric::of(fabric), *attributes);
        },
    .wait_open = unsupported,
    .trywait = try_wait,
    .domain2 = unsupported};

}  // namespace

Fabric::Fabric(bool for_mpi) noexcept : is_for_mpi(for_mpi) {
    ops = &fabric_functions;
}

}  // namespace ferry::libfabric

extern "C" FERRY_API fi_provider* fi_prov_ini() {
    using ferry::libfabric::provider;
    // libfabric hides a provider from callers that ask for a later version than the provider's.
    provider.fi_version = fi_version();
    fi_param_define(&provider, "for_mpi", FI_PARAM_BOOL,
                    "The caller is an MPI. Sends then complete without waiting for their arrival, "
                    "and a lost peer fails every receive. (default: no)");
    return &provider;
}
