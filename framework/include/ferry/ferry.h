/* Ferry's C API, which is its stable ABI: ordered messages and one-sided operations between ranks.
 * tagged.h adds tag matching.
 *
 * One thread at a time may call into a context, unless it was opened with FERRY_THREAD_SAFE.
 * Handlers and completions run inside ferry_progress, ferry_wait and ferry_close, one at a time.
 * Under btl_base_background_handlers they also run on ferry's thread while no call is polling.
 *
 * Structs grow only at their ends, and zero is the default of a new member. A function whose name
 * ends in _sized is told the sizes that its caller was compiled with, by a macro of the plain name.
 * The function of the plain name assumes those of version 0.1. A member that is newer than the
 * library must be zero if the caller fills it, and is zeroed if ferry does. ferry_key and
 * ferry_request never change size, and a new member of ferry_update is read only by new operations.
 */
#ifndef FERRY_FERRY_H
#define FERRY_FERRY_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FERRY_API __attribute__((visibility("default")))

/* The largest message, header included: 64 KiB of payload and 1 KiB for a header. */
#define FERRY_MAX_MESSAGE 66560

typedef struct ferry_context ferry_context;
typedef struct ferry_endpoint ferry_endpoint;
typedef struct ferry_region ferry_region;

/* Errors are negative. */
typedef enum ferry_status {
    FERRY_DONE = 0,           /* Finished. The caller's buffers are free. */
    FERRY_POSTED = 1,         /* Under way. The request's completion will run exactly once. */
    FERRY_AGAIN = 2,          /* Nothing happened. Make progress and try again. */
    FERRY_TIMEOUT = 3,        /* ferry_wait ran out of time. */
    FERRY_NO_CREDIT = 4,      /* As FERRY_AGAIN, but the peer may have to post a receive first. */
    FERRY_INVALID = -1,       /* An argument makes no sense, or the call is not allowed here. */
    FERRY_TOO_LARGE = -2,     /* The message exceeds FERRY_MAX_MESSAGE. */
    FERRY_BAD_SETTING = -3,   /* A parameter is wrong. */
    FERRY_BAD_LAUNCH = -4,    /* The launcher or the modex cannot be used. */
    FERRY_NO_RESOURCES = -5,  /* The system refused memory, a descriptor or a port. */
    FERRY_UNREACHABLE = -6,   /* No connection to the peer could be made. */
    FERRY_PEER_LOST = -7,     /* The peer died, or no path to it works any more. */
    FERRY_CLOSED = -8,        /* The peer's context, or this one, has closed. */
    FERRY_BAD_KEY = -9,       /* The peer has no such region, or has released it. */
    FERRY_OUT_OF_RANGE = -10, /* The bytes are not all within the region. */
    FERRY_DENIED = -11,       /* The region does not allow that access. */
    FERRY_MISALIGNED = -12,   /* An atomic's address is not a multiple of its size. */
    FERRY_BAD_BUFFER = -13,   /* The kernel could not read or write a buffer (EFAULT). */
    FERRY_TRUNCATED = -14,    /* A tagged message was longer than its receive's buffer. */
    FERRY_CANCELED = -15      /* A tagged receive was canceled before it had matched. */
} ferry_status;

FERRY_API const char* ferry_status_text(ferry_status status);
FERRY_API const char* ferry_version(void);

/* ---- A host's own modex, in place of PMIx ---------------------------------------------------- */

typedef struct ferry_lookup ferry_lookup;

typedef struct ferry_modex {
    const char* job; /* This process is `rank` of the `size` ranks of the namespace `job`. */
    uint32_t rank;
    uint32_t size;
    uint32_t local_size; /* How many of them run on this host; 0 if not known. */
    void* user;
    /* Makes the record available to the job, and to nobody else: it holds this rank's key.
     * Called once, from ferry_open. Returns 0 on success. */
    int (*publish)(void* user, const void* record, size_t size);
    /* Starts fetching a rank's record, on a thread of ferry's. Other lookups, and ferry_close, wait
     * until it returns; the answer may come later.
     */
    void (*lookup)(void* user, const char* job, uint32_t rank, ferry_lookup* lookup);
} ferry_modex;

/* Answers a lookup and frees it: from any thread, at any time, even after ferry_close. A null
 * record means "not there yet", and ferry will ask again. */
FERRY_API void ferry_lookup_answer(ferry_lookup* lookup, const void* record, size_t size);

/* ---- Contexts -------------------------------------------------------------------------------- */

typedef struct ferry_setting {
    const char* name;
    const char* value;
    const char* origin; /* For messages, such as "set in site.conf". May be null. */
} ferry_setting;

enum {
    /* Any number of threads may call at once. Calls take a mutex from the time that a thread other
     * than the opener first makes one. */
    FERRY_THREAD_SAFE = 1,
    /* The host is a PMIx client too, and calls PMIx_Commit soon after ferry_open. Ferry then leaves
     * the commit to it, so that no peer fetches half of what this rank publishes, and takes Open
     * MPI's `btl` list, and its settings that ferry lacks, to be the host's own. */
    FERRY_SHARES_LAUNCHER = 2,
    /* The host is Open MPI, with ferry in place of its BTLs. All of its BTL settings are then meant
     * for ferry, and the log spells btl_X as btl_ferry_X. */
    FERRY_IN_OPEN_MPI = 4,
    /* There is no job, launcher or modex. The host exchanges ferry_addresses itself. */
    FERRY_NO_MODEX = 8
};

/* Zero it, set `struct_size` to its size, and fill in what you need. */
typedef struct ferry_options {
    size_t struct_size;
    uint32_t flags;
    const ferry_setting* settings; /* These override every other source of parameters. */
    size_t setting_count;
    const ferry_modex* modex; /* Null for PMIx. */
    /* Takes ferry's messages in place of stderr. It runs on a thread of its own and may block. */
    void (*log)(void* user, const char* text);
    void* log_user;
    /* Where the host's Open MPI keeps openmpi-mca-params.conf and amca-param-sets. With null, ferry
     * looks where the Open MPI that it was built against does. */
    const char* open_mpi_sysconfdir;
    const char* open_mpi_pkgdatadir;
    /* Under FERRY_NO_MODEX, what the host knows of its job, or 0. Messages call the context by this
     * rank, and the numbers of ranks in all and on this node size its buffers. */
    uint32_t rank;
    uint32_t size;
    uint32_t local_size;
    uint32_t unused;
} ferry_options;

/* Joins the job. `options` may be null. On failure, the reason has been logged. */
FERRY_API ferry_status ferry_open(const ferry_options* options, ferry_context** context);
FERRY_API ferry_status ferry_open_sized(const ferry_options* options, ferry_context** context,
                                        size_t setting_size, size_t modex_size);
#define ferry_open(...) ferry_open_sized(__VA_ARGS__, sizeof(ferry_setting), sizeof(ferry_modex))

/* Waits until each peer holds all that was sent to it or is lost, then frees the context and its
 * regions. Pending completions run; messages that arrive meanwhile are dropped. Returns an error if
 * a peer was lost during the wait with messages undelivered. */
FERRY_API ferry_status ferry_close(ferry_context* context);

FERRY_API const char* ferry_job(const ferry_context* context);
FERRY_API uint32_t ferry_rank(const ferry_context* context);
FERRY_API uint32_t ferry_size(const ferry_context* context);

/* Lets the ranks of another namespace, such as a spawned job, be reached and connect. It may be
 * called again with a larger size. A job that the host has joined with PMIx_Connect can connect
 * without it. */
FERRY_API ferry_status ferry_add_job(ferry_context* context, const char* job, uint32_t size);

/* The value in force, with a boolean as "0" or "1". Null if there is no such parameter. */
FERRY_API const char* ferry_parameter(const ferry_context* context, const char* name);

/* Counts rejected connections: inbound ones that were dropped because they did not come from the
 * job, such as those of a port scanner. */
FERRY_API uint64_t ferry_strangers(const ferry_context* context);

/* ---- Endpoints ------------------------------------------------------------------------------- */

/* Finds or makes the endpoint of a peer; a null `job` is the context's own. Nothing is looked up
 * or connected before its first use. It lasts as long as the context. */
FERRY_API ferry_status ferry_get_endpoint(ferry_context* context, const char* job, uint32_t rank,
                                          ferry_endpoint** endpoint);

/* Under FERRY_NO_MODEX, all that a peer needs to reach a context. It holds the context's secret, so
 * whoever has it can connect, whether or not the context has been given theirs. */
typedef struct ferry_address {
    uint8_t opaque[56];
} ferry_address;

/* These two return FERRY_INVALID unless the context was opened with FERRY_NO_MODEX. The second does
 * too for what is no address of this version of ferry, and is otherwise like ferry_get_endpoint. */
FERRY_API ferry_status ferry_get_address(const ferry_context* context, ferry_address* address);
FERRY_API ferry_status ferry_get_endpoint_at(ferry_context* context, const ferry_address* address,
                                             ferry_endpoint** endpoint);
/* Describes an address without its secret, writing and returning what snprintf would. The result is
 * 0 for what is no address. */
FERRY_API size_t ferry_address_text(const ferry_address* address, char* text, size_t size);

/* Connects ahead of the first send, and tells the endpoint's state: FERRY_DONE once connected,
 * FERRY_AGAIN until then, or, after its last message, the error that ended it. */
FERRY_API ferry_status ferry_connect(ferry_endpoint* endpoint);

/* Gives the peer up at once, for a host that has learnt of its death in some other way. Its pending
 * operations complete with FERRY_PEER_LOST. As with ferry_release, that may wait for a local peer
 * that is in the middle of a copy. */
FERRY_API void ferry_abandon(ferry_endpoint* endpoint);

FERRY_API const char* ferry_endpoint_job(const ferry_endpoint* endpoint);
FERRY_API uint32_t ferry_endpoint_rank(const ferry_endpoint* endpoint);

typedef struct ferry_counters {
    const char* component;  /* What carries, or last carried, the traffic; "" before connecting. */
    const char* limitation; /* Why that is slower here than it could be, or null. */
    uint64_t messages_sent;
    uint64_t messages_received;
    uint64_t bytes_sent;
    uint64_t bytes_received;
    uint64_t operations;      /* Puts, gets and atomics begun on the peer, */
    uint64_t operation_bytes; /* and their lengths. */
    uint64_t retries;         /* Connection attempts that failed. */
    uint64_t resumes;         /* Times the session moved to a new link. */
    uint64_t refused;         /* Rejected inbound connections in this peer's name. */
    uint64_t extra_links;     /* Links that were made for striping, beside the session's own, */
    uint64_t striped_bytes;   /* and how many of `operation_bytes` were given to them. */
} ferry_counters;

FERRY_API void ferry_endpoint_counters(ferry_endpoint* endpoint, ferry_counters* counters);
FERRY_API void ferry_endpoint_counters_sized(ferry_endpoint* endpoint, ferry_counters* counters,
                                             size_t counters_size);
#define ferry_endpoint_counters(...) \
    ferry_endpoint_counters_sized(__VA_ARGS__, sizeof(ferry_counters))

/* Runs once for each endpoint that ends, after its last message. `status` is FERRY_CLOSED for a
 * clean close. Otherwise `why` explains it, as ferry has in its log if the endpoint was in use. */
typedef void ferry_end_handler(void* user, ferry_endpoint* peer, ferry_status status,
                               const char* why);
FERRY_API void ferry_set_end_handler(ferry_context* context, ferry_end_handler* handler,
                                     void* user);

/* ---- Messages -------------------------------------------------------------------------------- */

typedef struct ferry_message {
    ferry_endpoint* source;
    const void* data; /* Header then payload, 8-byte aligned, valid until the handler returns. */
    size_t size;
    uint8_t tag;
} ferry_message;

/* A handler may send. It may not wait or close. Set handlers before first making progress: a
 * message for a tag that has none is reported and dropped. */
typedef void ferry_handler(void* user, const ferry_message* message);
FERRY_API void ferry_set_handler(ferry_context* context, uint8_t tag, ferry_handler* handler,
                                 void* user);

/* The largest payload that is quicker in a message than by put or get, over the component that
 * reaches the job's farthest ranks. It leaves 1 KiB of FERRY_MAX_MESSAGE for a header. */
FERRY_API size_t ferry_eager_limit(const ferry_context* context);

/* The caller's descriptor for one operation. After FERRY_POSTED, it and the operation's buffers
 * belong to ferry until `completion` runs. */
typedef struct ferry_request {
    void (*completion)(struct ferry_request* request, ferry_status status);
    void* user;
    uint64_t internal[22];
} ferry_request;

/* Sends header and payload as one message. With no request the result is FERRY_DONE, FERRY_AGAIN
 * or an error. With one it is FERRY_DONE, FERRY_POSTED or an error. */
FERRY_API ferry_status ferry_send(ferry_endpoint* endpoint, uint8_t tag, const void* header,
                                  size_t header_size, const void* payload, size_t payload_size,
                                  ferry_request* request);

/* Has `pack` write a message of up to `size` bytes straight into the transport's buffer. It
 * returns the size that it wrote, and must not call ferry. It runs only if the result is
 * FERRY_DONE. */
typedef size_t ferry_packer(void* user, void* buffer, size_t size);
FERRY_API ferry_status ferry_send_packed(ferry_endpoint* endpoint, uint8_t tag, size_t size,
                                         ferry_packer* pack, void* user);

/* ---- One-sided operations -------------------------------------------------------------------- */

enum { FERRY_READ = 1, FERRY_WRITE = 2 }; /* What peers may do to a region. Atomics need both. */

/* Names a region to any peer, which gets it in a message. Only its holders can use the region. */
typedef struct ferry_key {
    uint64_t opaque[8];
} ferry_key;

/* Registers the caller's memory for peers' access. It must stay valid until it is released. */
FERRY_API ferry_status ferry_register(ferry_context* context, void* base, size_t size,
                                      unsigned access, ferry_region** region);

/* Registers the buffer of one message, for that peer to get. It is pinned only if the peer is
 * reached by RDMA. If its registration is cached, the key may still read the memory after the
 * release. */
FERRY_API ferry_status ferry_register_for(ferry_endpoint* endpoint, const void* base, size_t size,
                                          ferry_region** region);

/* While `enabled` is nonzero, ferry keeps the buffers of messages, puts and gets registered for
 * their next use. The host must then call ferry_forget_memory for all memory that the process
 * unmaps, remaps or discards, before it is used again. The result is 0 if this context registers no
 * memory. */
FERRY_API int ferry_cache_registrations(ferry_context* context, int enabled);
/* Any thread may call this at any time before the close, even from within malloc or a handler. */
FERRY_API void ferry_forget_memory(ferry_context* context, const void* base, size_t size);

/* Makes a zeroed, page-aligned region for reading and writing. Peers on this host map it, after
 * which their operations on it are plain loads and stores. */
FERRY_API ferry_status ferry_allocate(ferry_context* context, size_t size, ferry_region** region);

/* Once this has returned, no transfer touches the memory, and those that would fail with
 * FERRY_BAD_KEY. It may wait for a local peer that is in the middle of a copy. An allocated
 * region's memory is freed. */
FERRY_API void ferry_release(ferry_region* region);

FERRY_API void* ferry_region_base(const ferry_region* region);
FERRY_API void ferry_region_key(const ferry_region* region, ferry_key* key);

/* Lets every peer use the region by a number that the host has chosen, until the region is
 * released. FERRY_INVALID means that the number is taken, or that the region has one. */
FERRY_API ferry_status ferry_number_region(ferry_region* region, uint64_t number);
/* The key of whichever region a peer has given that number. It never uses RDMA or a mapping. */
FERRY_API void ferry_numbered_key(uint64_t number, ferry_key* key);

/* Each of these needs a request, and returns FERRY_DONE, FERRY_POSTED or an error. They proceed
 * though the peer, or the caller, is not in ferry. Until one is complete, it is not ordered with
 * others or with messages. One that the peer refuses leaves the peer's memory untouched. */

/* Complete when the peer can see the bytes. Until then, they may be written more than once. */
FERRY_API ferry_status ferry_put(ferry_endpoint* endpoint, const void* from, size_t size,
                                 const ferry_key* key, uint64_t offset, ferry_request* request);
FERRY_API ferry_status ferry_get(ferry_endpoint* endpoint, void* into, size_t size,
                                 const ferry_key* key, uint64_t offset, ferry_request* request);

typedef enum ferry_atomic_op {
    FERRY_ADD,
    FERRY_AND,
    FERRY_OR,
    FERRY_XOR,
    FERRY_LOGICAL_AND, /* The logical forms store 0 or 1. */
    FERRY_LOGICAL_OR,
    FERRY_LOGICAL_XOR,
    FERRY_SWAP,
    FERRY_MIN, /* These two compare as signed. */
    FERRY_MAX,
    FERRY_COMPARE_SWAP /* Stores `operand` if the value equals `compare`. */
} ferry_atomic_op;

/* Describes one atomic operation, such as a fetch-and-add or a compare-and-swap. */
typedef struct ferry_update {
    ferry_atomic_op op;
    uint32_t size; /* 4 or 8. With 4, the upper halves below are ignored. */
    uint64_t operand;
    uint64_t compare;
} ferry_update;

/* Atomic with respect to all others on that address, and to the owner's own CPU atomics. Unless
 * `before` is null, the earlier value is stored there, in `update->size` bytes. Those that one rank
 * starts on a peer's registered memory take effect in that order. */
FERRY_API ferry_status ferry_atomic(ferry_endpoint* endpoint, const ferry_update* update,
                                    void* before, const ferry_key* key, uint64_t offset,
                                    ferry_request* request);

/* Sends any waiting batch, and completes after every put, get and atomic begun earlier on the
 * endpoint. */
FERRY_API ferry_status ferry_flush(ferry_endpoint* endpoint, ferry_request* request);

/* Completes once the peer's process holds every message whose send had completed before this call.
 * It takes a round trip, for which the peer need not be in ferry. */
FERRY_API ferry_status ferry_ping(ferry_endpoint* endpoint, ferry_request* request);

/* ---- Progress -------------------------------------------------------------------------------- */

/* Sends waiting batches and runs handlers and completions. Returns the number of events: those
 * callbacks, and endpoints that have connected, ended or gained room. */
FERRY_API unsigned ferry_progress(ferry_context* context);

/* Sends waiting batches and does nothing else. With none, it costs a few nanoseconds. */
FERRY_API void ferry_write_batches(ferry_context* context);

/* Like ferry_progress, for a host that yields the core itself. ferry_progress yields when it is
 * idle and other processes wait for the core, and this does not. Under a CPU quota, both sleep
 * briefly. */
FERRY_API unsigned ferry_poll(ferry_context* context);

/* Makes progress until `ready` returns non-zero or, if it is null, until there has been an event.
 * Spins briefly, then sleeps. `ready` is asked again after every event, on whichever thread that
 * ran, and may send. A negative timeout is for ever. Returns FERRY_DONE or FERRY_TIMEOUT. */
typedef int ferry_condition(void* user);
FERRY_API ferry_status ferry_wait(ferry_context* context, ferry_condition* ready, void* user,
                                  int timeout_ms);

/* Ends the effect of btl_base_background_handlers, for a host that is about to destroy what its
 * handlers use. Once this has returned, ferry's thread runs none of them. */
FERRY_API void ferry_stop_background_handlers(ferry_context* context);

/* For a host's own event loop. After ferry_arm has returned FERRY_DONE, the descriptor becomes
 * readable when ferry_progress has work. FERRY_AGAIN means that it has some already. */
FERRY_API int ferry_wait_descriptor(const ferry_context* context);
FERRY_API ferry_status ferry_arm(ferry_context* context);

/* ---- Inspection ------------------------------------------------------------------------------ */

typedef struct ferry_component_info {
    const char* name;
    const char* file;
    /* How far it reaches: "process" or "host", or else any host by "sockets" or by a "fabric" of
     * its own. "" if it cannot be loaded. */
    const char* kind;
    int priority;
    const char* unused_because; /* Null if it would be used. */
} ferry_component_info;

typedef struct ferry_interface_info {
    const char* name;
    const char* device;  /* The name without any label: eth0 for eth0:1. */
    const char* address; /* With its prefix length. */
    const char* kind;    /* "loopback", "link-local", "bridge" or "network". */
    int selected;
    unsigned mtu;
} ferry_interface_info;

typedef struct ferry_parameter_info {
    const char* name;
    const char* value;
    const char* origin;
    const char* default_value;
    const char* allowed;
    const char* help;
} ferry_parameter_info;

/* Any callback may be null. The strings last until it returns. */
typedef struct ferry_inspector {
    void* user;
    /* Processes have the same identity exactly when they are of one host to ferry. */
    void (*host)(void* user, const char* name, const char* identity);
    void (*component)(void* user, const ferry_component_info* info);
    void (*interface)(void* user, const ferry_interface_info* info);
    void (*parameter)(void* user, const ferry_parameter_info* info);
    void (*parameter_file)(void* user, const char* path);
    /* The files of Open MPI's that are read too. Each kind comes strongest first. */
    void (*open_mpi_file)(void* user, const char* path);
} ferry_inspector;

/* Describes what ferry_open would find and use, without joining a job. With a wrong setting it
 * still describes all that it can, logs the fault and returns FERRY_BAD_SETTING. */
FERRY_API ferry_status ferry_inspect(const ferry_options* options,
                                     const ferry_inspector* inspector);
FERRY_API ferry_status ferry_inspect_sized(const ferry_options* options,
                                           const ferry_inspector* inspector, size_t setting_size,
                                           size_t modex_size, size_t inspector_size);
#define ferry_inspect(...)                                                       \
    ferry_inspect_sized(__VA_ARGS__, sizeof(ferry_setting), sizeof(ferry_modex), \
                        sizeof(ferry_inspector))

typedef enum ferry_path_state {
    FERRY_PATH_WORKS,
    FERRY_PATH_NARROW,         /* A small MTU: only packets of up to 1,280 bytes get through. */
    FERRY_PATH_DROPS_LARGE,    /* It drops even packets of that size. */
    FERRY_PATH_NO_ANSWER,      /* The TCP connect gets no answer. */
    FERRY_PATH_REJECTED,       /* The connection is refused, reset or hung up. */
    FERRY_PATH_NO_ROUTE,       /* The host or its network is said to be unreachable. */
    FERRY_PATH_STALLED,        /* It connects, and then the handshake does not end. */
    FERRY_PATH_WRONG_PROCESS,  /* Something other than the peer answers. */
    FERRY_PATH_NO_DESCRIPTORS, /* At either end. */
    FERRY_PATH_REWRITTEN,      /* The peer's strict check refuses the source address. */
    FERRY_PATH_OWN_ADDRESS,    /* Never dialed, since this host has the address too. */
    FERRY_PATH_NO_INTERFACE,   /* Never dialed, since no selected interface leads there. */
    FERRY_PATH_UNTRIED
} ferry_path_state;

/* The way to one address of a peer. */
typedef struct ferry_path {
    ferry_endpoint* peer;
    const char* address;
    uint16_t port;
    const char* subnet; /* If this host is in the address's subnet too; otherwise "". */
    const char* source; /* This host's end of a path that works; otherwise "". */
    ferry_path_state state;
    const char* detail; /* What happened, in words. */
} ferry_path;

/* Probes the network paths to these peers. It dials all their addresses at once, and takes each
 * handshake far enough to authenticate the peer and pass a full-size packet each way. It makes no
 * link, and disturbs none. After at most `timeout_ms`, it calls `found` for each address but
 * another host's loopback. A peer with which no network component is shared has no paths.
 * FERRY_UNREACHABLE means that some peer's record could not be fetched. */
typedef void ferry_path_handler(void* user, const ferry_path* path);
FERRY_API ferry_status ferry_survey(ferry_context* context, ferry_endpoint* const* peers,
                                    size_t count, int timeout_ms, ferry_path_handler* found,
                                    void* user);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
