#include "counter.hpp"

namespace ferry::libfabric {
namespace {

using Counts = Counter::Counts;

template <std::uint64_t Counts::*Which>
int add_to(fid_cntr* counter, std::uint64_t value) noexcept {
    return Counter::of(counter).modify([value](Counts& counts) { counts.*Which += value; });
}

template <std::uint64_t Counts::*Which>
int set_to(fid_cntr* counter, std::uint64_t value) noexcept {
    return Counter::of(counter).modify([value](Counts& counts) { counts.*Which = value; });
}

fi_ops_cntr counter_functions{
    .size = sizeof(fi_ops_cntr),
    .read = [](fid_cntr* counter) { return Counter::of(counter).read().succeeded; },
    .readerr = [](fid_cntr* counter) { return Counter::of(counter).read().failed; },
    .add = add_to<&Counts::succeeded>,
    .set = set_to<&Counts::succeeded>,
    .wait = [](fid_cntr* counter, std::uint64_t threshold,
               int timeout_ms) { return Counter::of(counter).wait_for(threshold, timeout_ms); },
    .adderr = add_to<&Counts::failed>,
    .seterr = set_to<&Counts::failed>};

}  // namespace

Counter::Counter(Domain& parent, const fi_cntr_attr& attributes)
    : domain(parent), wait(attributes.wait_obj, parent.is_threaded) {
    if (attributes.events != FI_CNTR_EVENTS_COMP || attributes.flags != 0) throw_unsupported();
    ops = &counter_functions;
}

Counts Counter::read() noexcept {
    wait.progress();
    const std::unique_lock lock = domain->lock();
    return last_read_ = counts_;
}

int Counter::wait_for(std::uint64_t threshold, int timeout_ms) noexcept {
    const std::uint64_t failed_before = counts().failed;
    int result = -FI_ETIMEDOUT;
    wait.wait_until(
        [&] {
            const Counts now = counts();
            if (now.failed != failed_before) result = -FI_EAVAIL;
            if (now.succeeded >= threshold) result = 0;
            return result != -FI_ETIMEDOUT;
        },
        timeout_ms);
    return result;
}

int Counter::try_wait() noexcept {
    const bool is_armed = wait.arm();
    const std::unique_lock lock = domain->lock();
    return std::exchange(last_read_, counts_) == counts_ && is_armed ? 0 : -FI_EAGAIN;
}

}  // namespace ferry::libfabric
