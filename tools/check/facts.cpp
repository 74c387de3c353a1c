#include "facts.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

namespace ferry::checkup {
namespace {

// Tried and not read from the limit, which does not bind a privileged process. No page is touched.
bool can_lock_a_gibibyte() {
    constexpr std::size_t size = std::size_t{1} << 30;
    void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return true;
    const bool can = mlock2(memory, size, MLOCK_ONFAULT) == 0;
    munmap(memory, size);
    return can;
}

}  // namespace

Host look_around(const Options& options) {
    Host host;
    const ferry_inspector inspector{
        .user = &host,
        .host =
            [](void* user, const char* name, const char* identity) {
                static_cast<Host*>(user)->name = name;
                static_cast<Host*>(user)->identity = identity;
            },
        .component =
            [](void* user, const ferry_component_info* info) {
                const char* reason = info->unused_because == nullptr ? "" : info->unused_because;
                static_cast<Host*>(user)->components.push_back({info->name, info->kind, reason});
            },
        .interface =
            [](void* user, const ferry_interface_info* info) {
                const std::string address = info->address;
                if (info->selected == 0) return;
                static_cast<Host*>(user)->nics.push_back({info->name, info->device,
                                                          address.substr(0, address.find('/')),
                                                          info->kind, info->mtu});
            }};
    // A wrong setting is heard of again when a context opens.
    Options quiet = options;
    quiet.log = [](void* /*user*/, const char* /*text*/) {};
    (void)quiet.lend([&](const ferry_options& raw) { return ferry_inspect(&raw, &inspector); });

    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    host.descriptor_limit = limit.rlim_max;
    host.cores = std::uint64_t(sysconf(_SC_NPROCESSORS_ONLN));
    host.can_lock_memory = can_lock_a_gibibyte();
    std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> host.ptrace_scope;
    return host;
}

}  // namespace ferry::checkup
