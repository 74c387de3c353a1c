#include "completion_queue.hpp"

#include <cstdio>

namespace ferry::libfabric {
namespace {

std::size_t entry_size_of(fi_cq_format format) {
    switch (format) {
        case FI_CQ_FORMAT_UNSPEC:
        case FI_CQ_FORMAT_CONTEXT: return sizeof(fi_cq_entry);
        case FI_CQ_FORMAT_MSG: return sizeof(fi_cq_msg_entry);
        case FI_CQ_FORMAT_DATA: return sizeof(fi_cq_data_entry);
        case FI_CQ_FORMAT_TAGGED: return sizeof(fi_cq_tagged_entry);
        default: throw Error(FERRY_INVALID);
    }
}

fi_ops_cq queue_functions{
    .size = sizeof(fi_ops_cq),
    .read = [](fid_cq* queue, void* into,
               std::size_t count) { return CompletionQueue::of(queue).read(into, count, nullptr); },
    .readfrom =
        [](fid_cq* queue, void* into, std::size_t count, fi_addr_t* sources) {
            return CompletionQueue::of(queue).read(into, count, sources);
        },
    .readerr = [](fid_cq* queue, fi_cq_err_entry* into,
                  std::uint64_t /*flags*/) { return CompletionQueue::of(queue).read_error(*into); },
    .sread =
        [](fid_cq* queue, void* into, std::size_t count, const void* /*threshold*/,
           int timeout_ms) {
            return CompletionQueue::of(queue).read_blocking(into, count, nullptr, timeout_ms);
        },
    .sreadfrom =
        [](fid_cq* queue, void* into, std::size_t count, fi_addr_t* sources,
           const void* /*threshold*/, int timeout_ms) {
            return CompletionQueue::of(queue).read_blocking(into, count, sources, timeout_ms);
        },
    .signal =
        [](fid_cq* queue) {
            CompletionQueue::of(queue).signal();
            return 0;
        },
    .strerror = [](fid_cq* /*queue*/, int status, const void* /*data*/, char* text,
                   std::size_t size) { return describe_error(status, text, size); }};

}  // namespace

const char* describe_error(int status, char* text, std::size_t size) noexcept {
    const char* words = ferry_status_text(Status(status));
    if (text != nullptr) std::snprintf(text, size, "%s", words);
    return words;
}

CompletionQueue::CompletionQueue(Domain& parent, const fi_cq_attr& attributes)
    : domain(parent),
      wait(attributes.wait_obj, parent.is_threaded),
      entry_size_(entry_size_of(attributes.format)) {
    if ((attributes.flags & ~FI_AFFINITY) != 0) throw_unsupported();
    ops = &queue_functions;
}

// A reader of single entries is spared a poll for each. But a queue may never run empty, since some
// operations complete as they are posted.
bool CompletionQueue::is_progress_due() noexcept {
    constexpr unsigned reads_per_poll = 64;
    const std::unique_lock lock = domain->lock();
    return next_ == completions_.size() || ++reads_ % reads_per_poll == 0;
}

// A count of 0 asks for progress alone.
ssize_t CompletionQueue::read(void* into, std::size_t count, fi_addr_t* sources) noexcept {
    if (count == 0 || is_progress_due()) wait.progress();
    const std::unique_lock lock = domain->lock();
    if (next_ == completions_.size()) return has_overrun_ ? -FI_EOVERRUN : -FI_EAGAIN;
    if (completions_[next_].error != 0) return -FI_EAVAIL;
    std::size_t taken = 0;
    for (; taken < count && next_ < completions_.size() && completions_[next_].error == 0;
         ++taken) {
        const Completion& completion = completions_[next_++];
        if (entry_size_ == sizeof completion.entry) [[likely]] {
            static_cast<fi_cq_tagged_entry*>(into)[taken] = completion.entry;
        } else {
            std::memcpy(static_cast<std::byte*>(into) + taken * entry_size_, &completion.entry,
                        entry_size_);
        }
        if (sources != nullptr) sources[taken] = completion.source;
    }
    discard_read();
    return ssize_t(taken);
}

// Moving what is left costs no more than reading what came before it did.
void CompletionQueue::discard_read() noexcept {
    if (2 * next_ < completions_.size()) return;
    completions_.erase(completions_.begin(), completions_.begin() + std::ptrdiff_t(next_));
    next_ = 0;
}

ssize_t CompletionQueue::read_blocking(void* into, std::size_t count, fi_addr_t* sources,
                                       int timeout_ms) noexcept {
    ssize_t result = -FI_EAGAIN;
    const unsigned seen = signals_seen_.load(std::memory_order_relaxed);
    wait.wait_until(
        [&] {
            if (!is_empty()) result = read(into, count, sources);
            if (result != -FI_EAGAIN) return true;
            const unsigned signals = signals_.load(std::memory_order_relaxed);
            signals_seen_.store(signals, std::memory_order_relaxed);
            return signals != seen;
        },
        timeout_ms);
    return result;
}

// It sets each member by name, since the struct's size depends on the caller's version.
ssize_t CompletionQueue::read_error(fi_cq_err_entry& into) noexcept {
    const std::unique_lock lock = domain->lock();
    if (next_ == completions_.size() || completions_[next_].error == 0) return -FI_EAGAIN;
    const auto& [entry, error, status, overflow, source] = completions_[next_++];
    into.op_context = entry.op_context;
    into.flags = entry.flags;
    into.len = entry.len;
    into.buf = entry.buf;
    into.data = entry.data;
    into.tag = entry.tag;
    into.olen = overflow;
    into.err = error;
    into.prov_errno = status;
    const bool has_size = domain->fabric->api_version >= FI_VERSION(1, 5);
    if (!has_size || std::exchange(into.err_data_size, 0) == 0) into.err_data = nullptr;
    discard_read();
    return 1;
}

void CompletionQueue::signal() noexcept {
    signals_.fetch_add(1, std::memory_order_relaxed);
    wait.wake();
}

}  // namespace ferry::libfabric
