// Lets compare.py run several jobs in turns, so that each finds the machine in the same state. In a
// virtual machine, the time for a cache line to move between two cores can treble at any moment.
//
// Each rank has a connection to the script. It sends lines, and sleeps after each "wait" until a
// byte comes back.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <string_view>

#include "../../bench/bench.hpp"

namespace ferry::bench {

class Turns {
public:
    Turns(std::string_view path, int ranks) {
        sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
        path.copy(address.sun_path, sizeof address.sun_path - 1);
        Bench::require(connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0,
                       "socket for the turns");
        dprintf(socket_, "%d\n", ranks);
    }
    Turns(Turns&&) = delete;
    ~Turns() { close(socket_); }

    void tell(const std::string& name, double value) const {
        dprintf(socket_, "%s %g\n", name.c_str(), value);
    }
    void wait() const {
        dprintf(socket_, "wait\n");
        char go = 0;
        Bench::require(read(socket_, &go, 1) == 1, "answer to a wait for the turn");
    }

private:
    int socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

}  // namespace ferry::bench
