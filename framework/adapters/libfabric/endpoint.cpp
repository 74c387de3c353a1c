#include "endpoint.hpp"

#include <algorithm>
#include <cstdlib>

namespace ferry::libfabric {
namespace {

// libfabric has no notion of a job, but the launchers of Hydra, Open MPI and Slurm tell of theirs.
std::uint32_t from_launcher(std::initializer_list<const char*> variables) noexcept {
    for (const char* name : variables) {
        if (const char* value = std::getenv(name))
            return std::uint32_t(std::clamp<long>(std::strtol(value, nullptr, 10), 0, INT32_MAX));
    }
    return 0;
}

Options options_for(const Domain& domain) {
    Options options{.thread_safe = domain.is_threaded,
                    .shares_launcher = true,
                    .no_modex = true,
                    .rank = from_launcher({"PMI_RANK", "PMIX_RANK", "SLURM_PROCID"}),
                    .size = from_launcher({"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_NTASKS"}),
                    .local_size = from_launcher({"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"})};
    if (domain.has_automatic_progress)
        options.settings.push_back(
            {"btl_base_background_handlers", "1", "asked for by FI_PROGRESS_AUTO"});
    return options;
}

int get_name(fid* endpoint, void* into, std::size_t* size) noexcept {
    if (std::exchange(*size, sizeof(ferry_address)) < sizeof(ferry_address)) return -FI_ETOOSMALL;
    return -error_for(ferry_get_address(Endpoint::of(endpoint).context.handle(),
                                        static_cast<ferry_address*>(into)));
}

// The only option is FI_OPT_MIN_MULTI_RECV.
template <typename Use>
int use_option(fid* handle, int level, int name, std::size_t size, Use use) noexcept {
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
    if (size < sizeof(std::size_t)) return -FI_ETOOSMALL;
    Endpoint& endpoint = Endpoint::of(handle);
    const std::unique_lock lock = endpoint.domain->lock();
    use(endpoint.receiver.min_multi_receive);
    return 0;
}

fi_ops_ep endpoint_functions{
    .size = sizeof(fi_ops_ep),
    .cancel =
        [](fid* handle, void* context) {
            Endpoint& endpoint = Endpoint::of(handle);
            return endpoint.post(0, [&] { return endpoint.receiver.cancel(context), 0; });
        },
    .getopt =
        [](fid* endpoint, int level, int name, void* into, std::size_t* size) {
            return use_option(endpoint, level, name, *size, [&](std::size_t value) {
                std::memcpy(into, &value, *size = sizeof value);
            });
        },
    .setopt =
        [](fid* endpoint, int level, int name, const void* from, std::size_t size) {
            return use_option(endpoint, level, name, size,
                              [&](std::size_t& value) { std::memcpy(&value, from, sizeof value); });
        },
    .tx_ctx = unsupported,
    .rx_ctx = unsupported,
    .rx_size_left = unsupported,
    .tx_size_left = unsupported};

fi_ops_cm connection_functions{sizeof(fi_ops_cm), unsupported, get_name,    unsupported,
                               unsupported,       unsupported, unsupported, unsupported,
                               unsupported,       unsupported};

fi_ops_collective collective_functions{sizeof(fi_ops_collective),
                                       unsupported,
                                       unsupported,
                                       unsupported,
                                       unsupported,
                                       unsupported,
                                       unsupported,
                                       unsupported,
                                       unsupported,
                                       unsupported,
                                       unsupported,
                                       unsupported};

const fi_info& checked(const fi_info& info) {
    if (!satisfies(info)) throw Error(FERRY_INVALID);
    return info;
}

}  // namespace

Endpoint::Endpoint(Domain& parent, const fi_info& info)
    : domain(parent),
      caps(checked(info).caps),
      tx{info.tx_attr != nullptr ? info.tx_attr->op_flags : 0},
      rx{info.rx_attr != nullptr ? info.rx_attr->op_flags : 0},
      context(options_for(parent)) {
    ops = &endpoint_functions;
    cm = &connection_functions;
    msg = &message_functions;
    tagged = &tagged_functions;
    rma = &rma_functions;
    atomic = &atomic_functions;
    collective = &collective_functions;
    if (!parent.is_threaded && context.parameter("btl_base_background_handlers") == "1")
        parent.is_threaded = true;
    context.on_message(remote_writes, [this](ferry::Endpoint source, Bytes notice) {
        const std::unique_lock lock = domain->lock();
        one_sided.on_remote_write(source.handle(), notice);
    });
    context.on_end([this](ferry::Endpoint /*peer*/, Status status, std::string_view /*why*/) {
        const std::unique_lock lock = domain->lock();
        // An MPI would otherwise wait for ever for a message from any source.
        if (status != FERRY_CLOSED && domain->fabric->is_for_mpi) receiver.fail_all(status);
    });
    const std::unique_lock lock = parent.lock();
    parent.add_context(context);
}

// The close delivers what has been sent. The completions that it runs find nothing bound.
Endpoint::~Endpoint() {
    for (const Side* side : {&tx, &rx}) {
        if (side->queue) side->queue->wait.remove(context);
    }
    for (const Reference<Counter>& counter : counters_) {
        if (counter) counter->wait.remove(context);
    }
    {
        const std::unique_lock lock = domain->lock();
        tx.queue = {};
        rx.queue = {};
        counters_ = {};
        domain->remove_context(context);
    }
    // One that lacks credit waits for its receive, which an MPI's peer is bound to post.
    const auto has_sent_all = [this] {
        const std::unique_lock lock = domain->lock();
        return !sender.has_injects();
    };
    if (domain->fabric->is_for_mpi && !has_sent_all()) context.wait_until(has_sent_all);
    context.close();
}

int Endpoint::bind(struct fid& other, std::uint64_t flags) {
    if (is_enabled_) return -FI_EOPBADSTATE;
    switch (other.fclass) {
        case FI_CLASS_AV:
            if (peers) return -FI_EINVAL;
            peers.emplace(context, AddressVector::of(&other));
            return 0;
        case FI_CLASS_CQ: return bind_queue(CompletionQueue::of(&other), flags);
        case FI_CLASS_CNTR: return bind_counter(Counter::of(&other), flags);
        case FI_CLASS_EQ: return 0;  // A datagram endpoint has no events.
        default: return -FI_ENOSYS;
    }
}

int Endpoint::bind_queue(CompletionQueue& queue, std::uint64_t flags) {
    if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0) return -FI_EBADFLAGS;
    if (&*queue.domain != &*domain) return -FI_EDOMAIN;
    for (const auto& [side, direction] : {std::pair(&tx, FI_TRANSMIT), std::pair(&rx, FI_RECV)}) {
        if ((flags & direction) == 0) continue;
        if (side->queue) return -FI_EINVAL;
        side->queue = Reference(queue);
        side->implied_flags = (flags & FI_SELECTIVE_COMPLETION) != 0 ? 0 : FI_COMPLETION;
    }
    return 0;
}

int Endpoint::bind_counter(Counter& counter, std::uint64_t flags) {
    if ((flags & ~counted_flags) != 0) return -FI_EBADFLAGS;
    if (&*counter.domain != &*domain) return -FI_EDOMAIN;
    for (; flags != 0; flags &= flags - 1) {
        if (counter_for(flags)) return -FI_EINVAL;
        counter_for(flags) = Reference(counter);
    }
    return 0;
}

int Endpoint::enable() {
    if (!peers) return -FI_ENOAV;
    if (!tx.queue && !rx.queue) return -FI_ENOCQ;
    is_enabled_ = true;
    for (const Side* side : {&tx, &rx}) {
        if (side->queue) side->queue->wait.add(context);
    }
    for (const Reference<Counter>& counter : counters_) {
        if (counter) counter->wait.add(context);
    }
    context.progress();  // Background handlers begin with the first poll.
    return 0;
}

int Endpoint::control(int command, void* argument) {
    if (command == FI_ENABLE) return enable();
    if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return -FI_ENOSYS;
    auto& flags = *static_cast<std::uint64_t*>(argument);
    const std::uint64_t direction = flags & (FI_TRANSMIT | FI_RECV);
    if (!std::has_single_bit(direction)) return -FI_EINVAL;
    Side& side = direction == FI_RECV ? rx : tx;
    if (command == FI_GETOPSFLAG) {
        flags = side.default_flags;
        return 0;
    }
    const std::uint64_t allowed = direction == FI_RECV ? default_rx_flags : default_tx_flags;
    if ((flags & ~(direction | allowed)) != 0) return -FI_EBADFLAGS;
    side.default_flags = flags & ~direction;
    return 0;
}

}  // namespace ferry::libfabric
