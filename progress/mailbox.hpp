// A lock-free queue with any number of producers and one consumer.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <utility>

namespace ferry::progress {

template <typename Message>
class Mailbox {
public:
    ~Mailbox() {
        for (Node* node = newest_.load(std::memory_order_acquire); node != nullptr;)
            delete std::exchange(node, node->next);
    }

    /// Any thread. True if the mailbox was empty, so that its reader may need waking.
    bool post(Message message) {
        Node* newest = newest_.load(std::memory_order_relaxed);
        auto* node = new Node{std::move(message), newest};
        // Release pairs with the acquire in collect(). After it, the node is the reader's.
        while (!newest_.compare_exchange_weak(newest, node, std::memory_order_release,
                                              std::memory_order_relaxed)) {
            node->next = newest;
        }
        return newest == nullptr;
    }

    /// One thread at a time. Reads the messages posted so far, oldest first. If `read` throws, the
    /// rest are read before the exception is rethrown, since nobody would be woken for them.
    template <typename Read>
    void collect(Read read) {
        Node* oldest = nullptr;
        for (Node* node = newest_.exchange(nullptr, std::memory_order_acquire); node != nullptr;) {
            Node* older = std::exchange(node->next, oldest);
            oldest = std::exchange(node, older);
        }
        std::exception_ptr thrown;
        while (oldest != nullptr) {
            const std::unique_ptr<Node> node(std::exchange(oldest, oldest->next));
            try {
                read(node->message);
            } catch (...) {
                if (!thrown) thrown = std::current_exception();
            }
        }
        if (thrown) std::rethrow_exception(thrown);
    }

private:
    struct Node {
        Message message;
        Node* next;
    };

    std::atomic<Node*> newest_{nullptr};
};

}  // namespace ferry::progress
