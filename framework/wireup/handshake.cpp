#include "framework/wireup/handshake.hpp"

#include <sodium.h>

#include <algorithm>
#include <cstring>

namespace ferry::wireup {
namespace {

WireName wire_name(const Name& name) {
    WireName fixed{{}, name.rank};
    name.job.copy(fixed.job.data(), longest_job_name);
    return fixed;
}

template <std::size_t Size>
std::string text_in(const std::array<char, Size>& field) {
    return {field.data(), strnlen(field.data(), Size - 1)};
}

}  // namespace

// TCP keeps to the smaller MTU of the two ends, so this end's is enough.
std::uint16_t padding_between(const net::ModexRecord& self, const net::ModexRecord& peer,
                              const std::vector<net::Nic>& nics) {
    if (peer.host == self.host) return 0;
    std::size_t largest = 0;
    for (const net::Nic& nic : nics) {
        if (nic.selected && nic.kind != net::Nic::Kind::loopback)
            largest = std::max<std::size_t>(largest, nic.mtu);
    }
    return std::uint16_t(std::min(largest, max_padding));
}

Handshake::Handshake(const net::ModexRecord& self, State state)
    : state_(state), own_name_(wire_name(self.name)), own_key_(self.key) {}

Handshake Handshake::dialing(const net::ModexRecord& self, const net::ModexRecord& peer,
                             const std::string& component, Terms terms) {
    Handshake handshake(self, State::connecting);
    handshake.peer_key_ = peer.key;
    handshake.terms_ = terms;
    Hello& hello = handshake.hello_;
    hello.from = handshake.own_name_;
    hello.to = wire_name(peer.name);
    component.copy(hello.component.data(), hello.component.size());
    randombytes_buf(hello.nonce.data(), hello.nonce.size());
    return handshake;
}

Handshake Handshake::accepting(const net::ModexRecord& self) {
    return {self, State::awaiting_hello};
}

Handshake::Event Handshake::receive(Bytes bytes) {
    if (awaits_padding()) {
        if (purpose() == Purpose::introduction)
            sealed_record_.insert(sealed_record_.end(), bytes.begin(), bytes.end());
        padding_left_ -= bytes.size();
        return awaits_padding() ? Event::incomplete : after_padding_;
    }
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<std::byte*>(&received_) + filled_);
    filled_ += bytes.size();
    if (received_.magic != net::protocol_magic) return Event::bad_handshake;
    if (wanted() > 0) return Event::incomplete;
    filled_ = 0;
    if (received_.padding > max_padding) return Event::bad_handshake;
    after_padding_ = advance();
    if (after_padding_ == Event::bad_handshake || received_.padding == 0) return after_padding_;
    padding_left_ = received_.padding;
    sealed_record_.clear();
    return Event::padding_follows;
}

Handshake::Event Handshake::advance() {
    const Step step = received_.step;
    if (state_ == State::awaiting_hello) {
        std::memcpy(&hello_, received_.body.data(), sizeof hello_);
        if (step != Step::hello || hello_.to != own_name_ || !is_signed_with(own_key_)) {
            return Event::bad_handshake;
        }
        terms_ = {received_.padding, received_.rail, received_.purpose};
        state_ = State::awaiting_record;
        return Event::hello;
    }
    // A dialer that was told to wait sends nothing, and there is no key yet to check it with.
    if (state_ == State::awaiting_record || !is_signed_with(peer_key_)) return Event::bad_handshake;

    if (step == Step::reject) return Event::rejected;
    if (state_ == State::awaiting_challenge && step == Step::wait) return Event::wait;
    if (state_ == State::awaiting_challenge && step == Step::challenge) {
        std::memcpy(challenge_.data(), received_.body.data(), challenge_.size());
        state_ = State::awaiting_grant;
        return Event::authenticated;
    }
    if (state_ == State::awaiting_proof && step == Step::proof) {
        state_ = State::awaiting_grant;
        return Event::authenticated;
    }
    if (state_ == State::awaiting_grant && step == Step::grant) return Event::granted;
    if (state_ == State::awaiting_confirm && step == Step::confirm) return Event::confirmed;
    if (state_ == State::awaiting_ready && step == Step::ready) return Event::ready;
    return Event::bad_handshake;
}

Name Handshake::dialer() const {
    return {text_in(hello_.from.job), hello_.from.rank};
}

std::string Handshake::component() const {
    return text_in(hello_.component);
}

GreetingBytes Handshake::greeting() const noexcept {
    GreetingBytes greeting;
    std::copy_n(received_.body.begin(), greeting.size(), greeting.begin());
    return greeting;
}

Packet Handshake::make_hello() {
    state_ = State::awaiting_challenge;
    return sign_with(peer_key_,
                     {.step = Step::hello,
                      .padding = terms_.padding,
                      .rail = terms_.rail,
                      .purpose = terms_.purpose},
                     bytes_of(hello_));
}

Packet Handshake::make_challenge(const net::SigningKey& dialer_key, Generation dead) {
    Nonce nonce{};
    randombytes_buf(nonce.data(), nonce.size());
    const Packet packet = sign(
        {.step = Step::challenge, .generation = dead, .padding = terms_.padding}, bytes_of(nonce));
    challenge_ = nonce;
    peer_key_ = dialer_key;
    state_ = State::awaiting_proof;
    return packet;
}

Packet Handshake::make_grant(Purpose purpose, Generation generation, const GreetingBytes& greeting,
                             RailNumber rail) {
    state_ = State::awaiting_confirm;
    return sign({.step = Step::grant, .generation = generation, .rail = rail, .purpose = purpose},
                greeting);
}

Packet Handshake::make_confirm(const GreetingBytes& greeting) {
    state_ = State::awaiting_ready;
    return sign({.step = Step::confirm}, greeting);
}

Packet Handshake::make_reject(RejectReason reject_reason, std::string_view detail) {
    return sign({.step = Step::reject, .reject_reason = reject_reason},
                std::as_bytes(std::span(detail.substr(0, sizeof(Packet::body) - 1))));
}

std::string Handshake::reject_detail() const {
    return text_in(std::bit_cast<std::array<char, sizeof(Packet::body)>>(received_.body));
}

Packet Handshake::sign_with(const net::SigningKey& key, Packet packet, Bytes body) const {
    std::copy(body.begin(), body.end(), packet.body.begin());
    packet.signature = {};
    struct Transcript {
        Hello hello;
        Nonce challenge;
        Packet packet;
    };
    static_assert(std::has_unique_object_representations_v<Transcript>);
    const Transcript transcript{hello_, challenge_, packet};
    crypto_auth(packet.signature.data(), reinterpret_cast<const unsigned char*>(&transcript),
                sizeof transcript, key.data());
    return packet;
}

bool Handshake::is_signed_with(const net::SigningKey& key) const {
    return crypto_verify_32(sign_with(key, received_, {}).signature.data(),
                            received_.signature.data()) == 0;
}

}  // namespace ferry::wireup
