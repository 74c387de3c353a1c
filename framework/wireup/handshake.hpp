// One connection's handshake. Bytes go in and packets come out; there is no I/O and no clock.
//
//     dialer                         acceptor
//       hello (names, nonce)  --->
//                             <---   wait        (while the dialer's record is unknown)
//                             <---   challenge (nonce)
//       proof                 --->
//
//     leader                         follower    (the peer with the lower name leads)
//       grant (generation)    --->
//                             <---   confirm
//       ready                 --->
//
// Between hosts, the hello and the challenge are each followed by padding that fills one MTU. So a
// path has carried full-size packets both ways before it is trusted, and an MTU black hole shows
// itself: the handshake packet arrives, and its padding does not.
//
// Where there is no modex, an introduction comes first. It is a connection that ends after the
// challenge, and whose padding each way is its sender's record, encrypted with the acceptor's key.
//
// Either end may reject the other in place of its next packet. Every packet is signed over the
// hello, both nonces and its own step. The hello is signed with the acceptor's key, so that a
// stranger is known before any lookup; the others with their sender's.
#pragma once

#include "framework/net/modex_record.hpp"

namespace ferry::wireup {

using Nonce = std::array<std::uint8_t, 32>;
using GreetingBytes = decltype(Greeting::bytes);

/// Like everything in the handshake it has a fixed size, so that no length is trusted before the
/// signature has been checked.
struct WireName {
    bool operator==(const WireName&) const = default;

    std::array<char, longest_job_name + 1> job;
    std::uint32_t rank;
};

struct Hello {
    WireName from;
    WireName to;
    std::array<char, 16> component;
    Nonce nonce;
};

enum class Step : std::uint8_t { hello = 1, wait, challenge, proof, grant, confirm, ready, reject };

enum class RejectReason : std::uint8_t {
    none,
    component,      ///< This end does not use that component, or not with this peer.
    source,         ///< The source address is not in the dialer's record, and checking is strict.
    superfluous,    ///< Another connection has won.
    given_up,       ///< This end has declared the other lost.
    closed,         ///< The session has ended with a clean close.
    descriptors,    ///< This end has none left.
    unusable,       ///< The component cannot make a link to this peer just now.
    large_packets,  ///< The padding did not come.
    memory,         ///< This end has too little left for the link.
    busy,           ///< This end must first close another link.
};

enum class Purpose : std::uint8_t {
    main_link,     ///< For the session.
    lane,          ///< Beside the session's link.
    probe,         ///< To learn whether a rail works.
    introduction,  ///< To exchange records.
};

/// Enough to fill a jumbo frame.
inline constexpr std::size_t max_padding = 9216;
/// A record with this many addresses still fits in the padding.
inline constexpr std::size_t max_introduced_addresses = 256;
/// Padding is sent right behind its packet. This allows for losing it twice, and for the slow start
/// from one segment that follows a slow connect.
constexpr Duration padding_timeout(Duration round_trip) noexcept {
    return std::chrono::seconds(1) + 6 * round_trip;
}

std::uint16_t padding_between(const net::ModexRecord& self, const net::ModexRecord& peer,
                              const std::vector<net::Nic>& nics);

struct Packet {
    net::Magic magic = net::protocol_magic;
    Step step{};
    RejectReason reject_reason{};
    /// In a grant, the new link's. In a challenge or proof, the newest that is known to be dead.
    Generation generation = 0;
    std::uint16_t padding = 0;  ///< This many bytes of padding follow the packet.
    RailNumber rail = no_rail;  ///< In a hello, and in the grant of a link over a fabric.
    Purpose purpose{};  ///< In a hello, what the dialer wants. In a grant, what it is to be.
    std::array<std::byte, sizeof(Hello)> body{};
    std::array<std::uint8_t, 32> signature{};
};
static_assert(std::has_unique_object_representations_v<Packet> && sizeof(Packet) == 616);

class Handshake {
public:
    enum class State {
        connecting,
        awaiting_hello,
        awaiting_record,  ///< The hello has come, and the dialer's modex record has not.
        awaiting_challenge,
        awaiting_proof,
        awaiting_grant,
        awaiting_confirm,
        awaiting_ready,
    };
    enum class Event {
        incomplete,
        bad_handshake,    ///< Junk, a packet out of turn, or a wrong signature. The connection is
                          ///< useless.
        padding_follows,  ///< The packet's own event comes after that.
        hello,
        wait,
        rejected,
        authenticated,  ///< The other end holds the key of the name that it claims.
        granted,
        confirmed,
        ready,
    };

    /// What a hello says of its connection.
    struct Terms {
        std::uint16_t padding;
        RailNumber rail;
        Purpose purpose;
    };

    static Handshake dialing(const net::ModexRecord& self, const net::ModexRecord& peer,
                             const std::string& component,
                             Terms terms = {0, no_rail, Purpose::main_link});
    static Handshake accepting(const net::ModexRecord& self);

    [[nodiscard]] State state() const noexcept { return state_; }
    /// Reading more than this would eat into what follows the handshake.
    [[nodiscard]] std::size_t wanted() const noexcept {
        return awaits_padding() ? padding_left_ : sizeof received_ - filled_;
    }
    [[nodiscard]] bool awaits_padding() const noexcept { return padding_left_ > 0; }
    /// Nothing has come, or too little to show that it is from the job.
    [[nodiscard]] bool is_anonymous() const noexcept { return state_ == State::awaiting_hello; }
    [[nodiscard]] bool has_heard_nothing() const noexcept { return is_anonymous() && filled_ == 0; }
    Event receive(Bytes bytes);

    // Fields of the packets that have been received.
    [[nodiscard]] Name dialer() const;
    [[nodiscard]] std::string component() const;
    [[nodiscard]] RailNumber rail() const noexcept { return terms_.rail; }
    [[nodiscard]] Purpose purpose() const noexcept { return terms_.purpose; }
    [[nodiscard]] bool grants_lane() const noexcept { return received_.purpose == Purpose::lane; }
    [[nodiscard]] RejectReason reject_reason() const noexcept { return received_.reject_reason; }
    /// What the other end has added to its reject, which is not to be trusted as more than text.
    [[nodiscard]] std::string reject_detail() const;
    [[nodiscard]] RailNumber granted_rail() const noexcept { return received_.rail; }
    [[nodiscard]] Generation generation() const noexcept { return received_.generation; }
    [[nodiscard]] GreetingBytes greeting() const noexcept;

    /// The padding of an introduction.
    [[nodiscard]] Bytes sealed_record() const noexcept { return sealed_record_; }

    /// The next hello or challenge will be followed by so many bytes.
    void set_padding(std::size_t size) noexcept { terms_.padding = std::uint16_t(size); }
    // These build the next packet to send, and advance the state.
    Packet make_hello();
    Packet make_wait() { return sign({.step = Step::wait}); }
    Packet make_challenge(const net::SigningKey& dialer_key, Generation dead);
    Packet make_proof(Generation dead) { return sign({.step = Step::proof, .generation = dead}); }
    Packet make_grant(Purpose purpose, Generation generation, const GreetingBytes& greeting,
                      RailNumber rail = no_rail);
    Packet make_confirm(const GreetingBytes& greeting);
    Packet make_ready() { return sign({.step = Step::ready}); }
    Packet make_reject(RejectReason reject_reason, std::string_view detail = {});

private:
    Handshake(const net::ModexRecord& self, State state);

    Event advance();
    [[nodiscard]] Packet sign_with(const net::SigningKey& key, Packet packet, Bytes body) const;
    [[nodiscard]] Packet sign(const Packet& packet, Bytes body = {}) const {
        return sign_with(own_key_, packet, body);
    }
    [[nodiscard]] bool is_signed_with(const net::SigningKey& key) const;

    State state_;
    WireName own_name_;
    net::SigningKey own_key_;
    net::SigningKey peer_key_{};
    Hello hello_{};
    Terms terms_{};
    Nonce challenge_{};
    Packet received_{};
    std::size_t filled_ = 0;
    std::size_t padding_left_ = 0;
    std::vector<std::byte> sealed_record_;
    Event after_padding_ = Event::incomplete;
};

}  // namespace ferry::wireup
