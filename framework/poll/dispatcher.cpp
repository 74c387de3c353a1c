#include "framework/poll/dispatcher.hpp"

namespace ferry::poll {

void Dispatcher::run_completions() noexcept {
    completing_ = true;
    // What completes meanwhile waits for the next call, so that this one ends.
    for (OperationQueue<Operation> batch = std::exchange(completed_, {}); !batch.empty();
         ++events_) {
        ferry_request* request = batch.front().handle;
        const Status status = batch.pop().status;
        // A runtime may abort at the first sign of a failure, so the explanation goes before it.
        if (status < 0 && status != FERRY_CLOSED) log_.drain();
        if (request->completion == nullptr) continue;
        lock_.run_callback([request, status] { request->completion(request, status); });
    }
    completing_ = false;
}

void Dispatcher::run_internal() noexcept {
    while (!internal_.empty()) {
        const Operation& operation = internal_.pop();
        operation.handle->completion(operation.handle, operation.status);
    }
}

void Dispatcher::run_end_handlers() noexcept {
    for (; !ends_.empty(); ++events_) {
        const End end = ends_.front();
        ends_.pop_front();
        const auto handler = end_handler_;
        if (handler.function == nullptr || closed_) continue;
        if (end.status != FERRY_CLOSED) log_.drain();
        lock_.run_callback([&] { handler.function(handler.user, end.peer, end.status, end.why); });
    }
}

void Dispatcher::drop(const ferry_message& message) noexcept {
    if (closed_ || reported_tags_[message.tag]) return;
    reported_tags_[message.tag] = true;
    log_.say(help::render("no-handler",
                          {{"tag", message.tag}, {"rank", ferry_endpoint_rank(message.source)}}));
}

}  // namespace ferry::poll
