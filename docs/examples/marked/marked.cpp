// A whole component: TCP whose packets carry a DSCP class, by which switches can give a job's
// traffic its own queue. The two ends of a link agree on the higher of their classes.
#include <ferry/component.hpp>

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

namespace {

// Ferry checks the value, lists the parameter in ferry-info and reports a misspelt name.
constexpr std::array parameters{
    ferry::Parameter{"btl_marked_class", ferry::Parameter::Type::integer, "0",
                     "The DSCP class of this rank's packets. 0 leaves the component out.", 0, 63}};

// A stream moves bytes in order, and may break at any of them. Ferry adds messages, one-sided
// operations, batching, and replay on a new stream. No call may wait.
class MarkedStream final : public ferry::Stream {
public:
    explicit MarkedStream(ferry::Descriptor socket) noexcept : socket_(std::move(socket)) {}

    Moved write(std::span<const iovec> pieces) noexcept override { return move(sendmsg, pieces); }
    Moved read(std::span<const iovec> pieces) noexcept override { return move(recvmsg, pieces); }
    // Ferry sleeps on this while the link is quiet.
    [[nodiscard]] int descriptor() const noexcept override { return socket_.get(); }

    // A stalled stream is replaced. A peer that is merely not reading has not stalled it.
    Health health() noexcept override {
        int waiting = 0;
        if (ioctl(descriptor(), SIOCOUTQ, &waiting) != 0 || waiting == 0) return Health::idle;
        return state().tcpi_retransmits < 3 ? Health::delivering : Health::stalled;
    }
    [[nodiscard]] std::chrono::microseconds round_trip() const noexcept override {
        return std::chrono::microseconds(state().tcpi_rtt);
    }

private:
    template <typename Call>
    Moved move(Call call, std::span<const iovec> pieces) noexcept {
        msghdr header{};
        header.msg_iov = const_cast<iovec*>(pieces.data());
        header.msg_iovlen = pieces.size();
        const ssize_t moved = call(descriptor(), &header, MSG_NOSIGNAL);
        if (moved < 0) return {0, errno == EAGAIN ? std::error_code() : ferry::last_error()};
        if (moved == 0) return {0, make_error_code(std::errc::connection_reset)};
        return {std::size_t(moved)};
    }

    [[nodiscard]] tcp_info state() const noexcept {
        tcp_info info{};
        socklen_t length = sizeof info;
        getsockopt(descriptor(), IPPROTO_TCP, TCP_INFO, &info, &length);
        return info;
    }

    ferry::Descriptor socket_;
};

// One end of a link in the making. By now ferry has picked an address, dialed it and proven the
// peer. Each end may tell the other 64 bytes.
class MarkedJoint final : public ferry::Joint {
public:
    explicit MarkedJoint(std::byte dscp) noexcept : dscp_(dscp) {}

    std::error_code greet(ferry::Greeting& mine) noexcept override {
        mine.bytes[0] = dscp_;
        return {};
    }
    std::error_code meet(ferry::Greeting theirs) noexcept override {
        if (theirs.bytes[0] > std::byte{63}) return make_error_code(std::errc::protocol_error);
        dscp_ = std::max(dscp_, theirs.bytes[0]);
        return {};
    }
    ferry::Link finish(ferry::Descriptor socket) noexcept override {
        const int field = std::to_integer<int>(dscp_) << 2;  // Only one of these two applies.
        setsockopt(socket.get(), IPPROTO_IP, IP_TOS, &field, sizeof field);
        setsockopt(socket.get(), IPPROTO_IPV6, IPV6_TCLASS, &field, sizeof field);
        return ferry::try_make<MarkedStream>(std::move(socket));
    }

private:
    std::byte dscp_;
};

class MarkedComponent final : public ferry::Component {
public:
    // A reason to decline is shown by ferry-info, and to a user who asks for the component by name.
    const char* open(const ferry::Values& values,
                     const ferry::Machine& /*machine*/) noexcept override {
        dscp_ = std::byte(values.integer("btl_marked_class"));
        return dscp_ == std::byte{} ? "btl_marked_class is not set" : nullptr;
    }
    std::unique_ptr<ferry::Joint> join(bool /*leads*/) noexcept override {
        return ferry::try_make<MarkedJoint>(dscp_);
    }

private:
    std::byte dscp_{};
};

}  // namespace

const ferry::Plugin ferry_plugin{
    .reach = ferry::Reach::network,
    .priority = 30,  // Above tcp, which then serves the peers that lack this component.
    .parameters = parameters,
    .make = ferry::make_component<MarkedComponent>,
};
