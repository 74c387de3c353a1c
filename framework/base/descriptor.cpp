// Keeps ferry's descriptors out of the children of fork, where they would hold sockets open after
// their owner's death. A fork concerns the whole process, so this table has to as well.
#include <ferry/component.hpp>

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <mutex>

#include "framework/base/fork.hpp"

namespace ferry {
namespace {

struct Table {
    std::mutex mutex;  // Held across system calls that do not wait, or across a fork.
    std::vector<bool> owned;
    unsigned fork_depth = 0;  // Changes only in a child, while it has one thread.
};

Table& table() {
    static Table* const instance = [] {  // Never freed: a context may outlive main.
        const auto close_all = [] {
            std::vector<bool>& owned = table().owned;
            for (std::size_t number = 0; number < owned.size(); ++number) {
                if (owned[number]) close(static_cast<int>(number));
            }
            owned.clear();
            ++table().fork_depth;
            table().mutex.unlock();
        };
        pthread_atfork([] { table().mutex.lock(); }, [] { table().mutex.unlock(); }, close_all);
        return new Table;
    }();
    return *instance;
}

// The limit is doubled, and not set to the hard limit at once, so that programs that use select()
// stay below 1,024 descriptors if they can.
bool raise_descriptor_limit() noexcept {
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= limit.rlim_max) return false;
    limit.rlim_cur = std::min(limit.rlim_cur * 2 + 1, limit.rlim_max);
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

int create_within_limit(const std::function<int()>& create) {
    int number = -1;
    do {
        number = create();
    } while (number < 0 && errno == EMFILE && raise_descriptor_limit());
    return number;
}

// A program that has closed stdout may still print, which must not land in a socket or a ring.
int move_above_standard(int number) {
    if (number < 0 || number > STDERR_FILENO) return number;
    const int moved =
        create_within_limit([number] { return fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1); });
    close(number);
    return moved;
}

}  // namespace

unsigned fork_depth() noexcept {
    return table().fork_depth;
}

Descriptor Descriptor::open(const std::function<int()>& create) noexcept {
    Descriptor descriptor;
    int number = -1;
    try {
        const std::lock_guard lock(table().mutex);
        number = move_above_standard(create_within_limit(create));
        if (number < 0) return descriptor;
        std::vector<bool>& owned = table().owned;
        owned.resize(std::max(owned.size(), std::size_t(number) + 1));
        owned[std::size_t(number)] = true;
        descriptor.number_ = number;
    } catch (const std::exception&) {
        if (number >= 0) close(number);
        errno = ENOMEM;
    }
    return descriptor;
}

bool Descriptor::is_far_below_limit() const noexcept {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return rlim_t(number_) < limit.rlim_max / 2;
}

void Descriptor::disown() noexcept {
    if (number_ < 0) return;
    const std::lock_guard lock(table().mutex);
    table().owned[std::size_t(std::exchange(number_, -1))] = false;
}

Descriptor::~Descriptor() {
    if (number_ < 0) return;
    const int error = errno;
    const std::lock_guard lock(table().mutex);
    table().owned[std::size_t(number_)] = false;
    close(number_);
    errno = error;
}

}  // namespace ferry
