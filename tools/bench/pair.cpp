#include "pair.hpp"

namespace ferry::bench {

Pair::Pair(Context opened)
    : context(std::move(opened)),
      peer(context.endpoint(1 - context.rank())),
      first_(context.rank() == 0),
      in_region_(context.expose(in)) {
    context.on_message(exchange_tag, [this](Endpoint /*source*/, Bytes bytes) {
        exchanged_.emplace_back(bytes.begin(), bytes.end());
    });
    context.on_message(payload_tag, [this](Endpoint /*source*/, Bytes bytes) {
        std::memcpy(in.data(), bytes.data(), bytes.size());
        ++arrived_;
    });
    context.on_end([this](Endpoint gone, Status status, std::string_view /*why*/) {
        if (gone == peer || status != FERRY_CLOSED) ended_ = status;
    });
    peer_in = exchange(in_region_.key());
    eager_limit_ = std::min(context.eager_limit(), exchange(context.eager_limit()));
}

Status Pair::close() {
    barrier();
    in_region_.release();
    return context.close();
}

void Pair::put(Bytes bytes, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) check(peer.put(bytes, peer_in, 0, puts_[i]));
    for (std::size_t i = 0; i < count; ++i) finish(puts_[i]);
    send(peer, payload_tag, {});
}

}  // namespace ferry::bench
