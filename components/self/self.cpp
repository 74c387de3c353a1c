// The self component, which carries a rank's messages to itself through a double buffer.
#include <ferry/component.hpp>

#include <cstring>

namespace ferry::self {
namespace {

// How many bytes may wait for their handlers before sends return FERRY_AGAIN.
constexpr std::size_t capacity = std::size_t{256} * 1024;

class SelfChannel final : public Channel {
public:
    std::byte* reserve(std::size_t size) noexcept override {
        if (filled_ + span_of(size) > capacity) return nullptr;
        return buffers_[filling_].data() + filled_ + sizeof(Header);
    }

    bool commit(Tag tag, std::size_t size) noexcept override {
        const Header header{static_cast<std::uint32_t>(size), tag};
        std::memcpy(&buffers_[filling_][filled_], &header, sizeof header);
        filled_ += span_of(size);
        return false;
    }

    // What handlers send goes into the other buffer, so one poll always ends.
    bool poll(Receiver& receiver) noexcept override {
        if (closed_) receiver.ended({});
        if (filled_ == 0 || !receiver.takes_messages()) return false;
        Bytes rest(buffers_[filling_].data(), std::exchange(filled_, 0));
        filling_ ^= 1;
        while (!rest.empty()) {
            Header header{};
            std::memcpy(&header, rest.data(), sizeof header);
            receiver.deliver(header.tag, rest.subspan(sizeof header, header.size));
            rest = rest.subspan(span_of(header.size));
        }
        return true;
    }

    [[nodiscard]] bool has_messages() const noexcept override { return filled_ > 0; }
    WaitFor arm(const Receiver& /*receiver*/) noexcept override {
        return closed_ ? WaitFor::nothing : WaitFor::readable;
    }
    [[nodiscard]] int descriptor() const noexcept override { return -1; }
    void close() noexcept override { closed_ = true; }

    // User-provided, so that the buffers are not zeroed and cost no memory until they are used.
    SelfChannel() noexcept {}  // NOLINT(modernize-use-equals-default)

private:
    struct Header {
        std::uint32_t size;
        Tag tag;
    };

    static constexpr std::size_t span_of(std::size_t size) noexcept {
        return sizeof(Header) + (size + 7) / 8 * 8;
    }

    std::size_t filling_ = 0;
    std::size_t filled_ = 0;
    bool closed_ = false;
    alignas(8) std::array<std::array<std::byte, capacity>, 2> buffers_;
};

class SelfJoint final : public Joint {
public:
    Link finish(Descriptor /*socket*/) noexcept override { return try_make<SelfChannel>(); }
};

class SelfComponent final : public Component {
public:
    std::unique_ptr<Joint> join(bool /*leads*/) noexcept override { return try_make<SelfJoint>(); }
};

}  // namespace
}  // namespace ferry::self

const ferry::Plugin ferry_plugin{
    .reach = ferry::Reach::process,
    .priority = 100,
    .make = ferry::make_component<ferry::self::SelfComponent>,
};
