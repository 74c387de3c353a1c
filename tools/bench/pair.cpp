#include "pair.hpp"

#include <fmt/format.h>

#include <cstring>

namespace ferry::bench {
namespace {

constexpr Tag exchange_tag = 0;

Endpoint other_rank(Context& context) {
    if (context.size() != 2) throw std::runtime_error("needs exactly 2 ranks: use mpirun -np 2");
    return context.endpoint(1 - context.rank());
}

}  // namespace

Pair::Pair(const Options& options)
    : out(largest),
      in(largest),
      context(options),
      peer(other_rank(context)),
      first_(context.rank() == 0) {
    for (std::size_t i = 0; i < largest; ++i) out[i] = std::byte(i * 31 + (i >> 12) + 1);
    context.on_message(exchange_tag, [this](Endpoint /*source*/, Bytes bytes) {
        std::memcpy(&exchanged_.emplace_back(), bytes.data(), sizeof(double));
    });
    context.on_end(
        [this](Endpoint /*peer*/, Status status, std::string_view /*why*/) { ended_ = status; });
}

double Pair::exchange(double value) {
    send(exchange_tag, bytes_of(value));
    spin_until([this] { return !exchanged_.empty(); });
    const double theirs = exchanged_.front();
    exchanged_.erase(exchanged_.begin());
    return theirs;
}

void Pair::report(std::string_view name, std::size_t bytes, double value,
                  std::string_view unit) const {
    if (!first_) return;
    fmt::print("{}_{} {:.4g} {}\n", name, bytes, value, unit);
    std::fflush(stdout);
}

void Pair::check_received(std::size_t bytes) {
    if (!first_ && std::memcmp(in.data(), out.data(), bytes) != 0) {
        throw std::runtime_error(fmt::format("wrong payload of {} bytes", bytes));
    }
    std::fill(in.begin(), in.end(), std::byte{});
    exchange(0);  // Nothing of the next row may land before the buffer is clear.
}

}  // namespace ferry::bench
