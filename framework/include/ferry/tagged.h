/* Tagged messages of any length, which are matched with receives as MPI's are.
 *
 * A message goes to the earliest posted receive that selects it, and a receive takes the earliest
 * such message. One rank's messages to another are matched in the order of their sends. Matching
 * happens where handlers run: inside ferry_progress and ferry_wait, or on ferry's thread under
 * btl_base_background_handlers.
 *
 * ferry.h has the rules on threads and requests. The structs here never change size.
 */
#ifndef FERRY_TAGGED_H
#define FERRY_TAGGED_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <ferry/ferry.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A space of tags, with its queues of posted receives and unexpected messages. */
typedef struct ferry_matcher ferry_matcher;

/* Takes over the handlers of `handler_tag` and `handler_tag + 1`, so a context can have up to four
 * matchers beside its plain messages. Peers must use the same number, and open theirs before they
 * first make progress. A matcher lasts as long as its context, whose close completes all that is
 * still unmatched with FERRY_CLOSED. */
FERRY_API ferry_status ferry_open_matcher(ferry_context* context, uint8_t handler_tag,
                                          ferry_matcher** matcher);

/* ---- Sending --------------------------------------------------------------------------------- */

enum {
    /* The send completes only once a receive has matched it. */
    FERRY_SYNCHRONOUS = 1,
    /* The message does not wait to share a write with later ones. */
    FERRY_UNBATCHED = 2,
    /* A send to this rank itself may run the completion of the receive that it matches, which is
     * quicker than leaving it to the next poll. That completion may then run beside another. */
    FERRY_MAY_COMPLETE_RECEIVE = 4
};

typedef struct ferry_tagged_message {
    uint64_t tag;
    uint64_t immediate; /* Reaches the receiver's envelope, and takes no part in matching. */
    const void* buffer; /* The bytes, or else the first argument of `pack`. */
    size_t size;
    /* If it is set, it writes the bytes in order, a piece at each call. It may write less than it
     * is asked for. If it writes nothing, the send fails with FERRY_BAD_BUFFER. It runs within the
     * send or where handlers do, and must not call ferry. */
    ferry_packer* pack;
    uint64_t flags;
} ferry_tagged_message;

/* Returns FERRY_DONE, FERRY_POSTED or an error. A message of up to ferry_eager_limit() bytes is
 * sent without waiting for its receive, until the peer holds as many unmatched bytes as
 * btl_base_unexpected_limit allows. So is one of up to four times that size, if the link has room
 * for all of it. Any other goes by rendezvous, once it has been matched. If it is longer than the
 * eager limit and neither end packs it, it then moves though neither is in ferry.
 *
 * With no request, only an eager message that is not synchronous can be sent, and the result is
 * FERRY_DONE, FERRY_AGAIN, FERRY_NO_CREDIT or an error. */
FERRY_API ferry_status ferry_tagged_send(ferry_matcher* matcher, ferry_endpoint* endpoint,
                                         const ferry_tagged_message* message,
                                         ferry_request* request);

/* ---- Receiving ------------------------------------------------------------------------------- */

/* Selects the messages from `source` whose tags equal `tag` in the bits that are set in `mask`. */
typedef struct ferry_selector {
    ferry_endpoint* source; /* Null for any. */
    uint64_t tag;
    uint64_t mask;
} ferry_selector;

typedef struct ferry_envelope {
    ferry_endpoint* source; /* Null if the receive has ended without a match. */
    uint64_t tag;
    uint64_t immediate;
    size_t size; /* The whole message's, even if it was truncated. */
} ferry_envelope;

/* Takes the next piece of a message. It runs within a receive, within a send to this rank itself or
 * where handlers do, and must not call ferry. */
typedef void ferry_unpacker(void* user, const void* piece, size_t size);

typedef struct ferry_receive_buffer {
    void* buffer; /* Where the bytes go, or else the first argument of `unpack`. */
    size_t size;
    ferry_unpacker* unpack;
} ferry_receive_buffer;

/* Returns FERRY_DONE, FERRY_POSTED or an error. `envelope` is written by the time that the receive
 * is complete, and belongs to ferry until then. A longer message fills the buffer, and the result
 * is FERRY_TRUNCATED. A receive from one source fails when that peer ends. */
FERRY_API ferry_status ferry_tagged_receive(ferry_matcher* matcher, const ferry_selector* selector,
                                            const ferry_receive_buffer* into,
                                            ferry_envelope* envelope, ferry_request* request);

/* For a request that has been posted to this matcher. If it is a receive that is still unmatched,
 * this returns FERRY_DONE, and its completion will run with FERRY_CANCELED. Otherwise this returns
 * FERRY_INVALID, and the operation goes on. */
FERRY_API ferry_status ferry_tagged_cancel(ferry_matcher* matcher, ferry_request* request);

/* A message that a probe has taken out of matching. It must be received or discarded. */
typedef struct ferry_matched ferry_matched;

/* Describes the message that a receive would take now, and makes no progress. Returns FERRY_DONE,
 * FERRY_AGAIN if there is none, or the error that has ended the one source. Unless `matched` is
 * null, the message is taken, so that no other probe or receive finds it. */
FERRY_API ferry_status ferry_tagged_probe(ferry_matcher* matcher, const ferry_selector* selector,
                                          ferry_envelope* envelope, ferry_matched** matched);

FERRY_API ferry_status ferry_tagged_receive_matched(ferry_matcher* matcher, ferry_matched* matched,
                                                    const ferry_receive_buffer* into,
                                                    ferry_envelope* envelope,
                                                    ferry_request* request);
/* Drops the message. Its send completes as if it had been received. */
FERRY_API void ferry_tagged_discard(ferry_matcher* matcher, ferry_matched* matched);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
