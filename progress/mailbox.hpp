// A queue from any number of threads to one, on which nobody ever waits for anybody.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace ferry::progress {

template <typename Letter>
class Mailbox {
public:
    Mailbox() = default;
    Mailbox(const Mailbox&) = delete;
    Mailbox& operator=(const Mailbox&) = delete;
    ~Mailbox() {
        collect([](Letter&) {});
    }

    /// Any thread. True if the mailbox was empty, so that its reader may need waking.
    bool post(Letter letter) {
        Node* newest = newest_.load(std::memory_order_relaxed);
        auto* node = new Node{std::move(letter), newest};
        // Release pairs with the acquire in collect(). After it, the node is the reader's.
        while (!newest_.compare_exchange_weak(newest, node, std::memory_order_release,
                                              std::memory_order_relaxed)) {
            node->next = newest;
        }
        return newest == nullptr;
    }

    /// One thread at a time. Reads the letters posted so far, oldest first.
    template <typename Read>
    void collect(Read read) {
        for (Node* node = newest_.exchange(nullptr, std::memory_order_acquire); node != nullptr;) {
            Node* older = std::exchange(node->next, unread_);
            unread_ = std::exchange(node, older);
        }
        while (unread_ != nullptr) {
            const std::unique_ptr<Node> node(unread_);
            unread_ = node->next;
            read(node->letter);
        }
    }

private:
    struct Node {
        Letter letter;
        Node* next;
    };

    std::atomic<Node*> newest_{nullptr};
    Node* unread_ = nullptr;  // A member, so that a reader that throws loses no other letter.
};

}  // namespace ferry::progress
