// The tcp component, which sends data on the socket that wire-up has authenticated.
#include <ferry/component.hpp>

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

namespace ferry::tcp {
namespace {

constexpr std::array parameters{
    Parameter{"btl_tcp_keep_bbr", Parameter::Type::boolean, "0",
              "Where the host's congestion control is BBR, keep it even on a local network."}};

// A path with a longer round trip is taken not to be a local network.
constexpr std::chrono::milliseconds longest_local_trip{1};

// Retransmissions back off from 200 ms, so this many in a row have gone unanswered for 1.4 s or
// more. The link is kept while another is sought, so a false alarm costs only a connection attempt.
constexpr unsigned timeouts_that_mean_stall = 3;

// Linux 6.15 and later can cap the backoff, which otherwise lets the probes of a closed window
// drift two minutes apart. The C library may not know the option yet.
constexpr int longest_backoff_option = 44;  // TCP_RTO_MAX_MS
// A cap near the round trip would have every packet sent twice.
constexpr std::chrono::milliseconds least_backoff_cap{2000};
constexpr unsigned round_trips_in_backoff_cap = 4;

class TcpStream final : public Stream {
public:
    TcpStream(Descriptor socket, bool keep_bbr) noexcept : socket_(std::move(socket)) {
        const std::chrono::milliseconds slow(round_trips_in_backoff_cap * (info().tcpi_rtt / 1000));
        set(IPPROTO_TCP, longest_backoff_option, int(std::max(least_backoff_cap, slow).count()));
        if (!keep_bbr && round_trip() < longest_local_trip) replace_bbr();
    }
    // Resets a stalled link. Otherwise the kernel would go on resending, and the peer not be told.
    ~TcpStream() override {
        if (stalled_) set(SOL_SOCKET, SO_LINGER, linger{1, 0});
    }

    // A single piece takes the kernel's shorter path, with no message header to copy in.
    Moved write(std::span<const iovec> pieces) noexcept override {
        if (pieces.size() == 1) {
            return result(send(socket_.get(), pieces[0].iov_base, pieces[0].iov_len, MSG_NOSIGNAL));
        }
        const msghdr message = message_of(pieces);
        return result(sendmsg(socket_.get(), &message, MSG_NOSIGNAL));
    }

    Moved read(std::span<const iovec> pieces) noexcept override {
        if (pieces.size() == 1) {
            return result(recv(socket_.get(), pieces[0].iov_base, pieces[0].iov_len, 0));
        }
        // This is the middle of a large payload. A read that finds nothing would still take the
        // socket's lock from under the packets that are coming in.
        pollfd readable{socket_.get(), POLLIN, 0};
        if (poll(&readable, 1, 0) == 0) return {};
        msghdr message = message_of(pieces);
        return result(recvmsg(socket_.get(), &message, 0));
    }

    [[nodiscard]] int descriptor() const noexcept override { return socket_.get(); }

    // TCP_USER_TIMEOUT would also fire for a live peer that is not reading (a zero window). Such a
    // peer answers the window probes, and each answer resets their count.
    Health health() noexcept override {
        int unacknowledged = 0;
        ioctl(socket_.get(), SIOCOUTQ, &unacknowledged);
        if (unacknowledged == 0) return Health::idle;
        const tcp_info now = info();
        stalled_ = std::max(now.tcpi_retransmits, now.tcpi_probes) >= timeouts_that_mean_stall;
        return stalled_ ? Health::stalled : Health::delivering;
    }

    [[nodiscard]] std::chrono::microseconds round_trip() const noexcept override {
        const tcp_info now = info();
        return std::chrono::microseconds(std::min(now.tcpi_min_rtt, now.tcpi_rtt));
    }

private:
    // BBR paces a burst by the rate of the traffic before it, which on a short path only holds the
    // burst back. Reno is the one algorithm that every kernel has and lets any user choose.
    void replace_bbr() noexcept {
        std::array<char, 16> name{};
        socklen_t size = name.size();
        getsockopt(socket_.get(), IPPROTO_TCP, TCP_CONGESTION, name.data(), &size);
        if (std::string_view(name.data(), size).starts_with("bbr"))
            set(IPPROTO_TCP, TCP_CONGESTION, std::to_array("reno"));
    }

    [[nodiscard]] tcp_info info() const noexcept {
        tcp_info found{};
        socklen_t size = sizeof found;
        getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &found, &size);
        return found;
    }

    template <typename Value>
    void set(int level, int option, Value value) noexcept {
        setsockopt(socket_.get(), level, option, &value, sizeof value);
    }

    static msghdr message_of(std::span<const iovec> pieces) noexcept {
        msghdr message{};
        message.msg_iov = const_cast<iovec*>(pieces.data());
        message.msg_iovlen = pieces.size();
        return message;
    }

    static Moved result(ssize_t size) noexcept {
        if (size > 0) return {std::size_t(size)};
        if (size == 0) return {0, make_error_code(std::errc::connection_reset)};
        return errno == EAGAIN || errno == EINTR ? Moved{} : Moved{0, last_error()};
    }

    Descriptor socket_;
    bool stalled_ = false;
};

class TcpJoint final : public Joint {
public:
    explicit TcpJoint(bool keep_bbr) noexcept : keep_bbr_(keep_bbr) {}
    Link finish(Descriptor socket) noexcept override {
        return try_make<TcpStream>(std::move(socket), keep_bbr_);
    }

private:
    bool keep_bbr_;
};

class TcpComponent final : public Component {
public:
    const char* open(const Values& values, const Machine& /*machine*/) noexcept override {
        keep_bbr_ = values.boolean("btl_tcp_keep_bbr");
        return nullptr;
    }
    std::unique_ptr<Joint> join(bool /*leads*/) noexcept override {
        return try_make<TcpJoint>(keep_bbr_);
    }

private:
    bool keep_bbr_ = false;
};

}  // namespace
}  // namespace ferry::tcp

const ferry::Plugin ferry_plugin{
    .reach = ferry::Reach::network,
    .priority = 20,
    .parameters = ferry::tcp::parameters,
    .make = ferry::make_component<ferry::tcp::TcpComponent>,
};
