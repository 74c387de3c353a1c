// The interface that a transport component implements. The framework finds peers, connects and
// authenticates sockets, retries and replays. A component turns such a socket into a link.
//
// A Channel or Stream runs under the worker's lock, on the application's thread or on the progress
// thread, one at a time. A Joint runs on the progress thread, except with Reach::process, where
// only finish() is called, under that lock. None of them may block or throw.
#pragma once

#include <ferry/ferry.hpp>

#include <sys/uio.h>

#include <array>
#include <cstring>
#include <functional>
#include <new>
#include <optional>
#include <system_error>
#include <variant>

namespace ferry {

/// Changes whenever anything in this header does. A plugin built with another value is skipped.
inline constexpr std::uint32_t component_abi = 6;

template <auto Destroy>
struct Destroyer {
    void operator()(auto* object) const noexcept { Destroy(object); }
};
/// Owns an object of a C library's.
template <typename Object, auto Destroy>
using Owner = std::unique_ptr<Object, Destroyer<Destroy>>;

/// Runs a function when it goes out of scope.
template <typename Function>
class [[nodiscard]] ScopeExit {
public:
    explicit ScopeExit(Function function) noexcept : function_(std::move(function)) {}
    ScopeExit(ScopeExit&&) = delete;
    ~ScopeExit() { function_(); }

private:
    Function function_;
};

/// Owns a file descriptor, and closes it in the child of a fork.
class FERRY_API Descriptor {
public:
    /// Owns what `create` returns, with no fork in between. On -1 it is empty, and errno is kept.
    /// If the soft limit on descriptors is in the way, it is raised and `create` runs again.
    static Descriptor open(const std::function<int()>& create) noexcept;

    Descriptor() = default;
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor();

    [[nodiscard]] int get() const noexcept { return number_; }
    explicit operator bool() const noexcept { return number_ >= 0; }
    /// Whether it is below half the hard limit, so that the process can spare it. Ask this of a
    /// new descriptor, which has the lowest free number.
    [[nodiscard]] bool is_far_below_limit() const noexcept;
    /// Gives up ownership without closing, for a descriptor that a library closes itself.
    void disown() noexcept;

private:
    int number_ = -1;
};

inline std::error_code last_error() noexcept {
    return {errno, std::generic_category()};
}

inline bool overlap(Bytes a, Bytes b) noexcept {
    return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size());
}

inline constexpr std::size_t few_bytes = 32;

/// Copies up to `few_bytes` without calling memcpy, as two fixed-size copies that may overlap.
[[gnu::always_inline]] inline void copy_few_bytes(Bytes from, std::byte* to) noexcept {
    const std::size_t size = from.size();
    const auto copy_ends = [&](std::size_t width) {
        std::memcpy(to, from.data(), width);
        std::memcpy(to + size - width, from.data() + size - width, width);
    };
    if (size == 0) return;
    if (size >= 8) [[likely]]
        return size <= 16 ? copy_ends(8) : copy_ends(16);
    size >= 4 ? copy_ends(4) : size >= 2 ? copy_ends(2) : copy_ends(1);
}

inline void copy_bytes(Bytes from, std::byte* to) noexcept {
    from.size() <= few_bytes ? copy_few_bytes(from, to)
                             : void(std::memcpy(to, from.data(), from.size()));
}

/// Sends a few bytes, with `passed` as SCM_RIGHTS unless it is empty. A short send is an error.
FERRY_API std::error_code send_whole(const Descriptor& socket, Bytes bytes,
                                     const Descriptor& passed) noexcept;

struct Received {
    std::size_t size = 0;  ///< Zero with no error is the end of the stream.
    std::error_code error{};
    Descriptor passed{};
};
FERRY_API Received receive_some(const Descriptor& socket, std::span<std::byte> buffer) noexcept;

/// A mapped memfd, which other processes of this host can map too. It has no name in the file
/// system, so it cannot fill /dev/shm or be left behind. The child of a fork does not inherit it.
class FERRY_API SharedMemory {
public:
    /// Makes zeroed memory, and the descriptor by which others map it.
    std::error_code create(std::size_t size, Descriptor& descriptor) noexcept;
    std::error_code map(const Descriptor& descriptor) noexcept;

    [[nodiscard]] std::span<std::byte> bytes() const noexcept {
        return {mapping_.get(), mapping_.get_deleter().size};
    }

private:
    struct Unmap {
        void operator()(std::byte* address) const noexcept;
        std::size_t size;
    };

    std::unique_ptr<std::byte, Unmap> mapping_{nullptr, Unmap{0}};
};

/// std::make_unique that gives null when memory runs out.
template <typename T, typename... Arguments>
std::unique_ptr<T> try_make(Arguments&&... arguments) noexcept {
    return std::unique_ptr<T>(new (std::nothrow) T(std::forward<Arguments>(arguments)...));
}

/// Base of the interfaces below: they are used through pointers, and never copied.
class Interface {
public:
    Interface() = default;
    Interface(const Interface&) = delete;
    Interface& operator=(const Interface&) = delete;
    virtual ~Interface() = default;
};

// ---- Links --------------------------------------------------------------------------------------

/// What is `batched` is held back until the next Channel::write_batch().
enum class Sent { no_room, yes, batched };

/// The framework's callbacks, through which a channel delivers what has arrived.
class Receiver : public Interface {
public:
    explicit Receiver(const bool& takes_messages) noexcept : takes_messages_(takes_messages) {}

    /// Whether handlers can run now. While they cannot, messages stay in the channel.
    [[nodiscard]] bool takes_messages() const noexcept { return takes_messages_; }
    /// `message` is 8-byte aligned. The receiver may reserve and commit before it returns.
    virtual void deliver(Tag tag, Bytes message) noexcept = 0;
    /// Returns the buffer for an RMA packet's payload, or null to drop the payload. The buffer is
    /// valid only during this poll, unless the channel honours RmaTransport::stop_using for it.
    /// `ahead` counts the earlier packets that still await rx_done(), which must all be of this
    /// one's size.
    virtual std::byte* rx_buffer_for(Bytes packet, std::size_t size,
                                     std::size_t ahead) noexcept = 0;
    /// An RMA packet has arrived, and its payload is in its buffer. A payload that is not `intact`
    /// will be requested again. The receiver may post before it returns.
    virtual void rx_done(Bytes packet, bool intact) noexcept = 0;
    /// Nothing more will arrive. No error means a clean close, with all data delivered. ECONNRESET
    /// means that the peer has died, and ECONNABORTED that it has abandoned this rank.
    virtual void ended(std::error_code error) noexcept = 0;

private:
    const bool& takes_messages_;
};

/// Carries a channel's one-sided operations, which the framework turns into RMA packets. A packet
/// is a header of up to `longest_packet` bytes, and may have a payload. Packets arrive in order,
/// and must be received even while messages cannot be.
class RmaTransport : public Interface {
public:
    static constexpr std::size_t longest_packet = 56;
    /// A payload of up to this size always arrives intact.
    static constexpr std::size_t copy_in_out_chunk = std::size_t{64} * 1024;

    /// Identifies the region that a payload is from. An address cannot, since regions may overlap.
    using RegionId = const void*;

    enum class Direction { out, in };

    /// How many of the `remaining` bytes of a transfer the next packet should carry.
    [[nodiscard]] virtual std::size_t chunk(Direction direction,
                                            std::size_t remaining) const noexcept = 0;
    /// Whether a payload beyond `copy_in_out_chunk` is copied straight between the processes. That
    /// may fail or be slow, so the framework also times, and falls back to, the smaller chunks.
    [[nodiscard]] virtual bool has_single_copy() const noexcept { return false; }
    /// How to move a payload, where the framework has timed that to be quicker.
    enum class Hint : std::uint8_t {
        none,
        /// The peer may see what the memory holds after stop_using(). So it must find the region
        /// still registered before it trusts the payload.
        zero_copy,
        non_temporal,  ///< Copy it in past the caches, for a peer that shares none with this core.
    };
    /// The packet's size is a multiple of 8. The payload may be read until the peer has it.
    virtual Sent post(Bytes packet, Bytes payload, RegionId region_id, Hint hint) noexcept = 0;
    /// Whether a get's chunk of this size may be quicker with Hint::zero_copy.
    [[nodiscard]] virtual bool offers_zero_copy(std::size_t /*size*/) const noexcept {
        return false;
    }
    /// Stops reading that region's payloads and writing into `memory`. Returns false, and must be
    /// called again, while a copy is still under way.
    virtual bool stop_using(RegionId region_id, Bytes memory) noexcept = 0;
    /// The same for all memory, in a transport whose peer copies by itself and may outlive the
    /// link.
    virtual bool stop_using_all_memory() noexcept { return true; }

    /// Passes a descriptor within a host. The peer can take it once it has the next packet.
    virtual bool send_descriptor(const Descriptor& /*descriptor*/) noexcept { return false; }
    virtual Descriptor receive_descriptor() noexcept { return {}; }
};

/// Asks for a link to be polled, though its descriptor is not ready. Call it under the worker's
/// lock.
class Waker : public Interface {
public:
    virtual void wake() noexcept = 0;
};

/// The state of its descriptor that a link waits for. With `nothing`, it must be polled again.
enum class WaitFor { nothing, readable, readable_or_writable };

/// A link that carries whole messages in order, and cannot break while the peer lives.
class Channel : public Interface {
public:
    /// Room for a message of up to max_message bytes, 8-byte aligned, or null if there is none now.
    virtual std::byte* reserve(std::size_t size) noexcept = 0;
    /// Sends the first `size` reserved bytes. True if they are held back until write_batch().
    virtual bool commit(Tag tag, std::size_t size) noexcept = 0;
    virtual void write_batch() noexcept {}
    /// Reserves, copies and commits. An override can only save the virtual calls.
    [[gnu::noinline]] virtual Sent send(Tag tag, Bytes header, Bytes payload) noexcept {
        return send_by(*this, tag, header, payload);
    }

    /// Into how many messages a payload should be cut, so that the peer reads one while the next is
    /// written. Above 1, there must be room for all of them now, each with its header.
    [[nodiscard]] virtual unsigned pipeline_depth(std::size_t /*size*/) noexcept { return 1; }
    /// The most that such a header and the rounding of its payload add to a message.
    static constexpr std::size_t fragment_header_room = 72;

    /// ferry_counters' `limitation`. It may change over time. The text must outlast the channel.
    [[nodiscard]] virtual const char* limitation() const noexcept { return nullptr; }
    /// Null for Reach::process, where the framework does one-sided operations directly.
    virtual RmaTransport* rma_transport() noexcept { return nullptr; }

    /// Delivers a bounded batch. True if anything arrived, or room appeared after a failed reserve.
    virtual bool poll(Receiver& receiver) noexcept = 0;
    [[nodiscard]] virtual bool has_messages() const noexcept = 0;
    /// Whether polls should go on though it is armed. While all sleep, they come every few ms.
    [[nodiscard]] virtual bool wants_polling() const noexcept { return false; }

    /// The first call under the worker's lock.
    virtual void attach(Waker& /*waker*/) noexcept {}
    /// Polling is about to stop. When there is work, the channel must make its descriptor ready, or
    /// its component's CompletionQueue must call the waker.
    virtual WaitFor arm(const Receiver& receiver) noexcept = 0;
    /// The descriptor was ready. A poll follows.
    virtual void on_readable() noexcept {}
    /// -1 if nothing happens on this channel unless this process acts.
    [[nodiscard]] virtual int descriptor() const noexcept = 0;

    /// No more sends will come. A later poll reports the end, once the peer cannot miss anything.
    virtual void close() noexcept = 0;

protected:
    template <typename Self>
    static Sent send_by(Self& self, Tag tag, Bytes header, Bytes payload) noexcept {
        std::byte* room = self.reserve(header.size() + payload.size());
        if (room == nullptr) return Sent::no_room;
        copy_bytes(header, room);
        copy_bytes(payload, room + header.size());
        return self.commit(tag, header.size() + payload.size()) ? Sent::batched : Sent::yes;
    }
};

/// A component with a fabric of its own numbers its ports from 0. A mask has a bit for each.
using PortNumber = std::uint8_t;
using PortMask = std::uint16_t;

/// A stream's RDMA writes and reads on the peer's regions. Once the stream is destroyed, no
/// operation that either end has started on it may touch this end's memory.
class Rdma : public Interface {
public:
    struct Op {
        RmaTransport::Direction direction;
        std::span<std::byte> local;
        std::span<std::byte> whole;  ///< The caller's buffer, of which `local` is a chunk.
        std::uint64_t address;       ///< That of the peer's MemoryRegistration, plus an offset.
        std::uint32_t rkey;
    };
    struct Ports {
        PortNumber ours;
        PortNumber theirs;
    };

    [[nodiscard]] virtual Ports ports() const noexcept = 0;
    /// Whether a buffer that is used again is registered for nothing.
    [[nodiscard]] virtual bool caches_registrations() const noexcept = 0;
    /// The most of this buffer that one operation should move.
    [[nodiscard]] virtual std::size_t largest_chunk(RmaTransport::Direction direction,
                                                    std::span<std::byte> whole) const noexcept = 0;

    /// After `no_room`, the stream calls its Waker when there may be room. After `cannot`, the
    /// framework sends the bytes as RMA packets.
    enum class Started { yes, no_room, cannot };

    virtual Started start(const Op& op) noexcept = 0;
    /// The result of the oldest operation, once its bytes are visible. Those in flight when the
    /// stream breaks get no result, and the framework resends them whole.
    virtual std::optional<Status> finished() noexcept = 0;
};

/// A link that carries bytes in order, and may break at any byte. The framework adds framing, flow
/// control and replay.
class Stream : public Interface {
public:
    struct Moved {
        std::size_t bytes = 0;    ///< Zero with no error means "would block".
        std::error_code error{};  ///< The stream is broken. Its end counts as an error.
    };

    virtual Moved write(std::span<const iovec> pieces) noexcept = 0;
    virtual Moved read(std::span<const iovec> pieces) noexcept = 0;
    [[nodiscard]] virtual int descriptor() const noexcept = 0;

    /// The first call under the worker's lock.
    virtual void attach(Waker& /*waker*/) noexcept {}
    // These two have the same contracts as in Channel.
    virtual WaitFor arm(bool has_output) noexcept {
        return has_output ? WaitFor::readable_or_writable : WaitFor::readable;
    }
    virtual void on_readable() noexcept {}
    virtual Rdma* rdma() noexcept { return nullptr; }

    /// Whether a write costs so much that sends should wait to share one.
    [[nodiscard]] virtual bool wants_batches() const noexcept { return true; }
    /// The least payload for which a zero-copy write may be quicker.
    [[nodiscard]] virtual std::size_t zero_copy_threshold() const noexcept { return SIZE_MAX; }
    struct WriteHints {
        bool has_more;      ///< Another write will soon follow, so a short packet may wait for it.
        bool is_zero_copy;  ///< The last piece may go on being read until the peer has it.
    };
    virtual Moved write_hinted(std::span<const iovec> pieces, WriteHints /*hints*/) noexcept {
        return write(pieces);
    }
    /// Breaks the stream and drops what it has queued, so that it sends no more zero-copy pieces.
    virtual void disconnect() noexcept {}

    /// With `unknown`, the framework judges by the peer's acknowledgements.
    enum class Health { idle, delivering, stalled, unknown };
    /// Called about once a second after a write, until the answer is `idle`.
    virtual Health health() noexcept = 0;
    /// The round-trip time without queueing delay.
    [[nodiscard]] virtual std::chrono::microseconds round_trip() const noexcept = 0;
};

/// Reach::network components make streams, and the others channels. Null means out of memory.
using Link = std::variant<std::unique_ptr<Channel>, std::unique_ptr<Stream>>;

/// What one end sends the other to set up a link. A descriptor can be sent only within a host.
struct Greeting {
    std::array<std::byte, 64> bytes{};
    Descriptor descriptor{};
};

/// One end's set-up of a link, after the peer has been authenticated. greet() fills in this end's
/// greeting, meet() takes the peer's, and finish() makes the link. The leader greets and then
/// meets; the follower meets and then greets. EAGAIN means that another link must close first.
class Joint : public Interface {
public:
    virtual std::error_code greet(Greeting& /*mine*/) noexcept { return {}; }
    virtual std::error_code meet(Greeting /*theirs*/) noexcept { return {}; }
    virtual Link finish(Descriptor socket) noexcept = 0;
};

// ---- Components ---------------------------------------------------------------------------------

/// Which peers a component can reach, and so which socket its links begin as.
enum class Reach {
    process,  ///< The context itself; no socket.
    host,     ///< Those in this network namespace; a Unix socket.
    network,  ///< Any other rank; a TCP socket.
};

struct Parameter {
    enum class Type { boolean, integer, seconds, choice, text };

    std::string_view name;
    Type type;
    std::string_view default_value;
    std::string_view help;
    std::int64_t least = 0;  ///< With `most`, the range of an integer.
    std::int64_t most = 0;
    std::string_view choices{};  ///< Separated by commas.
};

/// The values of declared parameters, already checked against their types.
class Values : public Interface {
public:
    [[nodiscard]] virtual bool boolean(std::string_view name) const = 0;
    [[nodiscard]] virtual std::int64_t integer(std::string_view name) const = 0;
    [[nodiscard]] virtual std::chrono::duration<double> seconds(std::string_view name) const = 0;
    [[nodiscard]] virtual std::string_view text(std::string_view name) const = 0;
    /// The words of a text, between commas or blanks.
    [[nodiscard]] virtual std::vector<std::string> list(std::string_view name) const = 0;
};

/// This rank's place in its host; by default, that of an unbound rank. It outlives the component.
class Machine : public Interface {
public:
    /// How many of the job's ranks run on this host, or 0 if that is not known.
    [[nodiscard]] virtual std::uint32_t local_ranks() const noexcept { return 0; }
    /// The lowest number that no other context of this host has, by which to spread over devices.
    [[nodiscard]] virtual std::uint32_t local_index() const noexcept { return 0; }
    /// Binds untouched pages to this rank's NUMA nodes, whichever process touches them first.
    virtual void bind_to_local_numa(std::span<std::byte> /*memory*/) const noexcept {}
    /// Whether the device with this sysfs directory is local to this rank's cores.
    [[nodiscard]] virtual bool is_near(const char* /*device*/) const noexcept { return true; }
};

/// What a component's links share, in place of a descriptor each. Every progress pass polls it.
class CompletionQueue : public Interface {
public:
    /// Wakes the links that have work. True if there were any.
    virtual bool poll() noexcept = 0;
    /// The process is about to sleep, with every link armed. True if the next work will make this
    /// descriptor or a link's readable. Messages need not, unless they are wanted.
    virtual bool arm(bool wants_messages) noexcept = 0;
    /// False if the descriptor is not to be watched any more.
    virtual bool on_readable() noexcept { return true; }
    [[nodiscard]] virtual int descriptor() const noexcept { return -1; }

    /// Whether poll() is sure to find nothing, so that it need not be called.
    [[nodiscard]] bool is_quiet() const noexcept {
        std::uint64_t any = work_flags_.empty() ? 1 : 0;
        // These loads order nothing, since poll() repeats them.
        for (const std::uint64_t* word : work_flags_)
            any |= __atomic_load_n(word, __ATOMIC_RELAXED);
        return any == 0;
    }

protected:
    /// Empty, or else words of which one becomes non-zero when there is work.
    std::span<const std::uint64_t* const> work_flags_;
};

/// How peers' RDMA names a registered memory region.
struct RemoteKeys {
    static constexpr std::size_t max_ports = 4;

    std::uint64_t address = 0;
    std::array<std::uint32_t, max_ports> rkeys{};  ///< For each of `ports`, from the lowest.
    PortMask ports = 0;
};

/// Keeps a region registered for peers' RDMA. Once it is destroyed, no RDMA writes the memory, and
/// none reads it unless the registration was cached.
class MemoryRegistration : public Interface {
public:
    RemoteKeys keys;
};

/// A path through a component's own fabric: a port at each end that no other rail uses.
struct FabricRail {
    std::string ours;
    std::string theirs;
    std::uint32_t speed;  ///< In Mb/s.
};

struct FabricRails {
    static constexpr std::size_t max_count = 4;

    std::vector<FabricRail> rails{};  ///< Best first, and in the same order at both ends.
    const char* why_none = "";
};

/// The ports of a component that has a fabric of its own. It runs on the progress thread.
class Fabric : public Interface {
public:
    static constexpr std::size_t longest_address = 1536;

    /// Describes the ports to peers. It never changes.
    [[nodiscard]] virtual Bytes address() const noexcept = 0;
    /// To the rank that has that address. Its fastest NIC and this rank's share `tcp_speed`, in
    /// Mb/s, if that is not 0. It may throw std::bad_alloc.
    [[nodiscard]] virtual FabricRails rails_to(Bytes peer, bool leads,
                                               std::uint32_t tcp_speed) const = 0;
    /// In place of Component::join, for a link on one of those rails.
    virtual std::unique_ptr<Joint> join(Bytes peer, bool leads, std::uint32_t tcp_speed,
                                        std::size_t rail) noexcept = 0;

    struct LinkCount {
        std::size_t in_use;
        std::size_t limit;
    };
    /// Near the limit, the framework closes idle links.
    [[nodiscard]] virtual LinkCount links() const noexcept = 0;
};

/// A transport's state. Each context has one instance.
class Component : public Interface {
public:
    /// Null if the component can work here, and otherwise why it cannot.
    virtual const char* open(const Values& /*values*/, const Machine& /*machine*/) noexcept {
        return nullptr;
    }
    /// After open() has declined: whether the host has a fabric that users would expect it to use.
    [[nodiscard]] virtual bool has_active_port() const noexcept { return false; }
    /// Exactly one end of a link `leads`.
    virtual std::unique_ptr<Joint> join(bool leads) noexcept = 0;
    virtual Fabric* fabric() noexcept { return nullptr; }

    /// While this is readable, take_events() is called on the progress thread.
    [[nodiscard]] virtual int event_descriptor() const noexcept { return -1; }
    virtual void take_events() noexcept {}

    /// As ferry_forget_memory: any thread may call it, and it may neither block nor allocate.
    virtual void forget_memory(Bytes /*memory*/) noexcept {}

    // The remaining methods run under the worker's lock.
    virtual CompletionQueue* completion_queue() noexcept { return nullptr; }
    /// While this is enabled, forget_memory() is told of all memory that is unmapped.
    virtual void cache_registrations(bool /*is_enabled*/) noexcept {}

    struct MemoryToRegister {
        std::span<std::byte> memory;
        unsigned rights;
        std::uint64_t address;  ///< What peers should call it, so that a stale key fails.
        /// If it is for one message, the ports of that peer's links. Otherwise 0.
        PortMask ports;
    };
    /// With a null result, peers use RMA packets.
    virtual std::unique_ptr<MemoryRegistration> register_memory(
        const MemoryToRegister& /*wanted*/) noexcept {
        return nullptr;
    }
};

/// What the framework may assume of the streams of a component of Reach::network.
struct Capabilities {
    static constexpr Capabilities over_own_fabric() noexcept { return {false, false, true, true}; }

    /// A socket on another rail gives another path, so large transfers can be striped over rails.
    bool stripes = true;
    /// A poll costs a system call, so only a few streams are polled and the rest wait in epoll.
    bool poll_is_syscall = true;
    /// A link can fail though its socket works, and no other address of the peer's would help.
    bool has_own_fabric = false;
    /// A stream may offer Rdma, so regions are registered with the component.
    bool offers_rdma = false;
};

/// The file `ferry_btl_<name>.so` exports one of these as `ferry_plugin`.
struct Plugin {
    std::uint32_t abi = component_abi;  ///< First in every version.
    Reach reach;
    int priority;  ///< The default of `btl_<name>_priority`.
    std::span<const Parameter> parameters{};
    std::unique_ptr<Component> (*make)() noexcept;
    /// False if the bytes go through a fabric of its own. It only sets the default capabilities.
    bool uses_socket = true;
    /// The default of `btl_<name>_eager_limit`, which ferry_eager_limit() returns.
    std::size_t eager_limit = std::size_t{64} * 1024;
    Capabilities capabilities = uses_socket ? Capabilities() : Capabilities::over_own_fabric();
};

template <typename T>
std::unique_ptr<Component> make_component() noexcept {
    return try_make<T>();
}

}  // namespace ferry

extern "C" FERRY_API const ferry::Plugin ferry_plugin;
