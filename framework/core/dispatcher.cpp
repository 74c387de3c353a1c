#include "framework/core/dispatcher.hpp"

#include "progress/loop.hpp"

namespace ferry::core {

void Dispatcher::run_completions() noexcept {
    completing_ = true;
    // What completes meanwhile waits for the next call, so that this one ends.
    for (OperationQueue batch = std::exchange(completed_, {}); !batch.empty(); ++events_) {
        ferry_request* request = batch.front().request;
        const Status status = batch.pop().status;
        if (status < 0 && status != FERRY_CLOSED) let_log_out();
        if (request->completion == nullptr) continue;
        gate_.call_out([request, status] { request->completion(request, status); });
    }
    completing_ = false;
}

void Dispatcher::run_end_handlers() noexcept {
    for (; !ends_.empty(); ++events_) {
        const End end = ends_.front();
        ends_.pop_front();
        const auto handler = end_handler_;
        if (handler.function == nullptr || closed_) continue;
        if (end.status != FERRY_CLOSED) let_log_out();
        gate_.call_out([&] { handler.function(handler.user, end.peer, end.status, end.why); });
    }
}

void Dispatcher::let_log_out() noexcept {
    if (!progress::Loop::is_running_here()) log_.drain();
}

void Dispatcher::drop(const ferry_message& message) noexcept {
    if (closed_ || reported_tags_[message.tag]) return;
    reported_tags_[message.tag] = true;
    log_.say(help::render("no-handler",
                          {{"tag", message.tag}, {"rank", ferry_endpoint_rank(message.source)}}));
}

}  // namespace ferry::core
