// The tcp component, which sends data on the socket that wire-up has authenticated.
#include <ferry/component.hpp>

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "splicer.hpp"

namespace ferry::tcp {
namespace {

constexpr std::array parameters{
    Parameter{"btl_tcp_keep_bbr", Parameter::Type::boolean, "0",
              "Where the host's congestion control is BBR, keep it even on a local network."},
    Parameter{
        "btl_tcp_zero_copy_threshold", Parameter::Type::integer, "1048576",
        "From this many bytes, a get is sent by zero copy if that proves quicker. 0 for never.", 0,
        1 << 20}};

/// What a context's streams share.
struct Shared {
    bool keep_bbr = false;
    std::size_t zero_copy_threshold = SIZE_MAX;
    std::optional<Splicer> splicer{};  // Unless zero copy is off.
};

// A path with a longer round trip is taken not to be a local network.
constexpr std::chrono::milliseconds longest_local_trip{1};

// Each read contends with the incoming packets for the socket, and may send a window update. So a
// reader that has drained it pauses, while so much is still to come that this delays nothing.
using Clock = std::chrono::steady_clock;
constexpr std::chrono::microseconds read_coalescing{12};
constexpr std::size_t min_coalesced = std::size_t{384} * 1024;

// Retransmissions back off from 200 ms, so this many in a row have gone unanswered for 1.4 s or
// more. The link is kept while another is sought, so a false alarm costs only a connection attempt.
constexpr unsigned timeouts_that_mean_stall = 3;

// Linux 6.15 and later can cap the backoff, which otherwise lets the probes of a closed window
// drift two minutes apart. The C library may not know the option yet.
constexpr int longest_backoff_option = 44;  // TCP_RTO_MAX_MS
// A cap near the round trip would have every packet sent twice.
constexpr std::chrono::milliseconds min_backoff_cap{2000};
constexpr unsigned round_trips_in_backoff_cap = 4;

class TcpStream final : public Stream {
public:
    TcpStream(Descriptor socket, Shared& shared) noexcept
        : socket_(std::move(socket)), shared_(shared) {
        const std::chrono::milliseconds slow(round_trips_in_backoff_cap * (info().tcpi_rtt / 1000));
        set(IPPROTO_TCP, longest_backoff_option, int(std::max(min_backoff_cap, slow).count()));
        if (!shared.keep_bbr && round_trip() < longest_local_trip) replace_bbr();
    }
    // Resets a stalled link. Otherwise the kernel would go on resending, and the peer not be told.
    ~TcpStream() override {
        if (stalled_) set(SOL_SOCKET, SO_LINGER, linger{1, 0});
    }

    Moved write(std::span<const iovec> pieces) noexcept override {
        return send_copy(pieces, false);
    }
    Moved write_hinted(std::span<const iovec> pieces, WriteHints hints) noexcept override {
        return hints.is_zero_copy && shared_.splicer ? send_zero_copy(pieces, hints.has_more)
                                                     : send_copy(pieces, hints.has_more);
    }
    [[nodiscard]] std::size_t zero_copy_threshold() const noexcept override {
        return shared_.zero_copy_threshold;
    }

    // Unlike a close, this keeps the descriptor, which the poller may still be watching.
    void disconnect() noexcept override {
        const sockaddr nowhere{AF_UNSPEC, {}};
        (void)connect(socket_.get(), &nowhere, sizeof nowhere);
    }

    Moved read(std::span<const iovec> pieces) noexcept override {
        if (pieces.size() == 1) {
            return result(recv(socket_.get(), pieces[0].iov_base, pieces[0].iov_len, 0));
        }
        // This is the middle of a large payload. A read that finds nothing would still take the
        // socket's lock from under the packets that are coming in.
        if (Clock::now() < next_read_ || !is_ready(POLLIN)) return {};
        msghdr message = message_of(pieces);
        const Moved moved = result(recvmsg(socket_.get(), &message, 0));
        if (moved.bytes + min_coalesced < pieces[0].iov_len)
            next_read_ = Clock::now() + read_coalescing;
        return moved;
    }

    [[nodiscard]] int descriptor() const noexcept override { return socket_.get(); }

    // TCP_USER_TIMEOUT would also fire for a live peer that is not reading (a zero window). Such a
    // peer answers the window probes, and each answer resets their count.
    Health health() noexcept override {
        const tcp_info now = info();
        if (now.tcpi_segs_out == 0) return Health::unknown;  // As under gVisor.
        int unacknowledged = 0;
        ioctl(socket_.get(), SIOCOUTQ, &unacknowledged);
        if (unacknowledged == 0) return Health::idle;
        stalled_ = std::max(now.tcpi_retransmits, now.tcpi_probes) >= timeouts_that_mean_stall;
        return stalled_ ? Health::stalled : Health::delivering;
    }

    [[nodiscard]] std::chrono::microseconds round_trip() const noexcept override {
        const tcp_info now = info();
        return std::chrono::microseconds(std::min(now.tcpi_min_rtt, now.tcpi_rtt));
    }

private:
    // A single piece takes the kernel's shorter path, with no message header to copy in.
    Moved send_copy(std::span<const iovec> pieces, bool has_more) noexcept {
        const int flags = MSG_NOSIGNAL | (has_more ? MSG_MORE : 0);
        if (pieces.size() == 1)
            return result(send(socket_.get(), pieces[0].iov_base, pieces[0].iov_len, flags));
        const msghdr message = message_of(pieces);
        return result(sendmsg(socket_.get(), &message, flags));
    }

    Moved send_zero_copy(std::span<const iovec> pieces, bool has_more) noexcept {
        if (!is_ready(POLLOUT)) return {};  // The pages would be pinned in vain.
        const auto copied = pieces.first(pieces.size() - 1);
        std::size_t sent = 0;
        for (const iovec& piece : copied) sent += piece.iov_len;
        if (sent > 0) {
            if (const Moved moved = send_copy(copied, true); moved.bytes < sent) return moved;
        }
        const Bytes last(static_cast<std::byte*>(pieces.back().iov_base), pieces.back().iov_len);
        const std::optional<std::size_t> spliced = shared_.splicer->send(socket_, last, has_more);
        const Moved moved = spliced ? Moved{*spliced} : send_copy(pieces.last(1), has_more);
        return {sent + moved.bytes, moved.error};
    }

    [[nodiscard]] bool is_ready(short event) const noexcept {
        pollfd watched{socket_.get(), event, 0};
        return poll(&watched, 1, 0) != 0;
    }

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
    Shared& shared_;
    Clock::time_point next_read_{};
    bool stalled_ = false;
};

class TcpJoint final : public Joint {
public:
    explicit TcpJoint(Shared& shared) noexcept : shared_(shared) {}
    Link finish(Descriptor socket) noexcept override {
        return try_make<TcpStream>(std::move(socket), shared_);
    }

private:
    Shared& shared_;
};

class TcpComponent final : public Component {
public:
    const char* open(const Values& values, const Machine& machine) noexcept override {
        shared_.keep_bbr = values.boolean("btl_tcp_keep_bbr");
        if (const auto threshold = values.integer("btl_tcp_zero_copy_threshold"); threshold > 0) {
            shared_.zero_copy_threshold = std::size_t(threshold);
            shared_.splicer.emplace(machine.local_ranks());
        }
        return nullptr;
    }
    std::unique_ptr<Joint> join(bool /*leads*/) noexcept override {
        return try_make<TcpJoint>(shared_);
    }

private:
    Shared shared_;
};

}  // namespace
}  // namespace ferry::tcp

const ferry::Plugin ferry_plugin{
    .reach = ferry::Reach::network,
    .priority = 20,
    .parameters = ferry::tcp::parameters,
    .make = ferry::make_component<ferry::tcp::TcpComponent>,
};
