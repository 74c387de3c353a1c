#include "pair.hpp"

#include <fmt/format.h>

#include <cstring>

namespace ferry::bench {
namespace {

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
      first_(context.rank() == 0),
      in_region_(context.expose(in)) {
    for (std::size_t i = 0; i < largest; ++i) out[i] = std::byte(i * 31 + (i >> 12) + 1);
    context.on_message(exchange_tag, [this](Endpoint /*source*/, Bytes bytes) {
        exchanged_.emplace_back(bytes.begin(), bytes.end());
    });
    context.on_end(
        [this](Endpoint /*peer*/, Status status, std::string_view /*why*/) { ended_ = status; });
    peer_in = exchange(in_region_.key());
}

Status Pair::close() {
    barrier();
    in_region_.release();
    return context.close();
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
    barrier();  // Nothing of the next row may land before the buffer is clear.
}

}  // namespace ferry::bench
