// tutti for C99, C++17 and other languages. Each function does what its C++ namesake does, so the comments here say
// only what differs. docs/c.md introduces this header.
//
// **Errors.** A function that can fail returns a `tutti_status`, and writes its results only if that is `TUTTI_OK`.
// Otherwise `tutti_error_message` says what went wrong.
//
// **Options.** A null pointer to options means the defaults, and so does each field that is zero. Options, strings and
// arrays of counts, ranks or pointers are copied in the call.
//
// **Operations** end with the parameter `future`. If it is null, the call waits for the operation and returns its
// status. Otherwise the call starts the operation and sets `*future`, which is null after an error. The buffers, and
// the place for any result, then belong to tutti until the future is gone. A bad argument fails the set on all members.
//
// **Threads.** Any thread may call any function. Threads may share a runtime or a set, but not a future. A callback
// must return normally, without `longjmp`.
#ifndef TUTTI_TUTTI_H
#define TUTTI_TUTTI_H

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tutti_runtime tutti_runtime;
typedef struct tutti_set tutti_set;
typedef struct tutti_future tutti_future;
typedef struct tutti_ragged tutti_ragged;

#pragma GCC visibility push(default)

// ---- Errors.

typedef int tutti_status;
enum {
    TUTTI_OK = 0,
    TUTTI_ERROR_INVALID_ARGUMENT = 1,  ///< A member passed an argument, or has a setting, that cannot be used.
    TUTTI_ERROR_MISMATCH = 2,          ///< Members disagree on an operation, or ranks on a setting.
    TUTTI_ERROR_TIMEOUT = 3,           ///< A deadline passed.
    TUTTI_ERROR_PEER_LOST = 4,  ///< A rank that was needed has died, frozen or left, or this rank is out of the job.
    TUTTI_ERROR_ABORTED = 5,    ///< A member gave up an unfinished operation.
    TUTTI_ERROR_CLOSED = 6,     ///< This process is not in the job: it has left, or is a forked child.
    TUTTI_ERROR_SYSTEM = 7,     ///< The operating system or a library refused something.
    TUTTI_ERROR_CANCELLED = 8   ///< The program has withdrawn a receive.
};

/// "ok", "peer_lost" and so on.
const char* tutti_status_name(tutti_status status);

/// The text of the last error that a function has returned on this thread, or "". It is valid until the next one.
const char* tutti_error_message(void);

/// Returns how many world ranks are to blame for that error, and writes the lowest `capacity` of them to `ranks`.
size_t tutti_error_ranks(int* ranks, size_t capacity);

// ---- The process.

/// The version of the library that the program has loaded, as "major.minor.patch".
const char* tutti_version(void);

typedef int tutti_log_level;
enum { TUTTI_LOG_DEBUG = 1, TUTTI_LOG_INFO = 2, TUTTI_LOG_WARNING = 3, TUTTI_LOG_ERROR = 4, TUTTI_LOG_OFF = 5 };

/// Is called on a thread of tutti's, one record at a time and in order. It must not call tutti.
typedef void (*tutti_log_sink)(tutti_log_level level, int rank, const char* message, void* context);

/// Sends this process's log to `sink`, or to stderr again if that is null.
tutti_status tutti_set_log_sink(tutti_log_sink sink, void* context);

/// Allocates memory that the other ranks of this host can map, so that operations on it need no intermediate copy. It
/// is aligned to 128 bytes, and needs no runtime.
tutti_status tutti_allocate_mapped(size_t bytes, void** memory);

/// `bytes` is the size that was allocated. A null `memory` is ignored.
void tutti_free_mapped(void* memory, size_t bytes);

// ---- Joining and leaving.

/// A setting that is on, off, or not given.
typedef int tutti_switch;
enum { TUTTI_DEFAULT = 0, TUTTI_ON = 1, TUTTI_OFF = 2 };

/// The program's own rendezvous. Its functions are called only inside `tutti_join`, on that thread. They return
/// `TUTTI_OK`, or any other number to make joining fail.
typedef struct tutti_store {
    /// Stores `size` bytes under `key`, in place of any earlier value, where all ranks can get them.
    int (*set)(const char* key, const void* value, size_t size, void* context);

    /// Waits for up to `wait_ms` until `key` has a value, and returns `TUTTI_ERROR_TIMEOUT` if it has none by then.
    /// Otherwise it sets `*size` to the value's size, and copies the value unless that exceeds `capacity`.
    int (*get)(const char* key, int64_t wait_ms, void* value, size_t capacity, size_t* size, void* context);

    void* context;
} tutti_store;

/// The settings of docs/settings.md. A field that is zero is read from its variable, or else has its default.
typedef struct tutti_config {
    int rank;  ///< If `size` is given, zero is rank 0.
    int size;
    const char* coordinator;
    const char* key;
    const tutti_store* store;

    int64_t timeout_ms;
    int64_t stall_warning_ms;
    int64_t liveness_ms;
    int64_t startup_timeout_ms;
    const char* algorithm;
    int lanes;
    tutti_switch hierarchical;
    int group_size;
    tutti_switch reproducible;
    const char* interface;
    const char* ports;
    tutti_switch gpu;  ///< A rank that passes device buffers must turn this on.
    tutti_switch nccl_across_hosts;
    int flight_recorder;  ///< -1 for no lines.
    const char* tuning;
    tutti_log_level log_level;
    const char* trace;
    int threads;
    tutti_switch encrypt;
} tutti_config;

/// Joins a job, and returns once all ranks have joined.
tutti_status tutti_join(const tutti_config* config, tutti_runtime** runtime);

/// Waits for this rank's operations and callbacks, leaves the job, and returns any error that the program has not seen
/// yet. In either case it frees the runtime, and sets the handle to null. The runtime's sets and futures must still be
/// destroyed, before or after this call. A handler of `atexit` may call it.
tutti_status tutti_leave(tutti_runtime** runtime);

/// Makes a new handle to the set of all ranks.
tutti_status tutti_world(const tutti_runtime* runtime, tutti_set** world);

/// `*name` is "shm", "ucx" or "self", and is static.
tutti_status tutti_transport_to(const tutti_runtime* runtime, int world_rank, const char** name);

// ---- Elements and options.

typedef int tutti_type;
enum {
    TUTTI_INT8 = 1,
    TUTTI_UINT8 = 2,
    TUTTI_INT16 = 3,
    TUTTI_UINT16 = 4,
    TUTTI_INT32 = 5,
    TUTTI_UINT32 = 6,
    TUTTI_INT64 = 7,
    TUTTI_UINT64 = 8,
    TUTTI_BOOL = 9,
    TUTTI_FLOAT16 = 10,
    TUTTI_BFLOAT16 = 11,
    TUTTI_FLOAT32 = 12,
    TUTTI_FLOAT64 = 13,
    TUTTI_COMPLEX64 = 14,   ///< `float _Complex`
    TUTTI_COMPLEX128 = 15,  ///< `double _Complex`
    TUTTI_FLOAT8_E4M3FN = 16,
    TUTTI_FLOAT8_E5M2 = 17
};

/// The type of any other element of this size, such as a struct. Only `TUTTI_COMBINE` can reduce it.
#define TUTTI_OPAQUE(bytes) (0 - (tutti_type)(bytes))

/// No op has the number of a type, so passing one for the other is an error.
typedef int tutti_op;
enum {
    TUTTI_SUM = 101,
    TUTTI_AVERAGE = 102,
    TUTTI_PRODUCT = 103,
    TUTTI_MIN = 104,
    TUTTI_MAX = 105,
    TUTTI_BIT_AND = 106,
    TUTTI_BIT_OR = 107,
    TUTTI_BIT_XOR = 108,
    TUTTI_ADASUM = 109,
    TUTTI_COMBINE = 110  ///< The `combine` of the options.
};

/// The program's own associative reduction. For each of `count` elements it sets `out[i]` from `left[i]` and
/// `right[i]`, where `left` comes from lower ranks. `out` overlaps neither. It returns 0, or any other number to fail
/// the set. It is called on any thread, and must not call tutti.
typedef int (*tutti_combine)(const void* left, const void* right, void* out, size_t count, void* context);

/// As a time, means no limit.
#define TUTTI_FOREVER INT64_MAX

/// The current line, for the option `where`.
#define TUTTI_HERE __FILE__ ":" TUTTI_DETAIL_TEXT_OF(__LINE__)
#define TUTTI_DETAIL_TEXT_OF(macro) TUTTI_DETAIL_TEXT(macro)
#define TUTTI_DETAIL_TEXT(number) #number

/// The options of all operations.
typedef struct tutti_options {
    const char* name;    ///< Labels the operation in messages. It must be the same on all members.
    int64_t timeout_ms;  ///< Or `TUTTI_FOREVER`.
    const char* where;   ///< The place of the call, which errors cite: `TUTTI_HERE`, or any text such as "train.py:88".

    // Only reductions read these. The scales are pointers because zero is a factor too.
    const double* prescale;
    const double* postscale;
    tutti_combine combine;
    void* combine_context;  ///< It must stay valid for as long as the buffers.

    bool on_device;  ///< Whether the buffers are in the memory of an NVIDIA GPU.
    void* stream;    ///< Their `cudaStream_t`. Null is CUDA's legacy default stream.
} tutti_options;

// ---- Futures. A function that takes `tutti_future**` frees the future, and sets the handle to null.

/// Waits for the operation, writes any result, and returns the operation's status.
tutti_status tutti_wait(tutti_future** future);

/// Waits for each future that is not null, even if some fail. Returns the status of the first that has failed.
tutti_status tutti_wait_all(tutti_future** futures, size_t count);

/// Waits until one of the futures that are not null has finished. It sets `*index`, and then does what `tutti_wait`
/// does with that future alone. If all are null it sets `*index` to `count`, and returns `TUTTI_OK`.
tutti_status tutti_wait_any(tutti_future** futures, size_t count, size_t* index);

/// Says whether `tutti_wait` would return at once. The future stays, and only waiting gives its result and its status.
tutti_status tutti_test(tutti_future* future, bool* is_ready);

/// The same after waiting for at most `wait_ms`. Giving up the wait harms nothing.
tutti_status tutti_wait_for(tutti_future* future, int64_t wait_ms, bool* is_ready);

/// Is given what `tutti_wait` would return. `tutti_error_message` then describes an error. It may call tutti, and wait.
typedef void (*tutti_callback)(tutti_status status, void* context);

/// Once the operation has finished, writes any result and calls `callback`, on a thread of tutti's. A callback that has
/// got the error of a receive with `TUTTI_FOREVER` cannot listen again once its rank leaves: this function then returns
/// `TUTTI_ERROR_CLOSED`, and does not call `callback`.
tutti_status tutti_then(tutti_future** future, tutti_callback callback, void* context);

/// Withdraws a receive that nothing has matched, and says whether it did. The future stays, and then ends with
/// `TUTTI_ERROR_CANCELLED`.
tutti_status tutti_cancel(tutti_future* future, bool* is_cancelled);

/// Makes the operation end soon: it withdraws an unmatched receive, and otherwise aborts the set. The future stays.
tutti_status tutti_future_abort(tutti_future* future);

/// Withdraws an unmatched receive or a `tutti_when_failed`, and waits for any other operation. It writes no result, and
/// logs an error that nobody has seen. A null future is ignored.
void tutti_future_destroy(tutti_future** future);

// ---- Sets. Each function that gives a set makes a new handle, which must be destroyed.

/// Frees the handle, and sets it to null. The set's running operations finish. A null set is ignored.
void tutti_set_destroy(tutti_set** set);

tutti_status tutti_rank(const tutti_set* set, int* rank);
tutti_status tutti_size(const tutti_set* set, int* size);
tutti_status tutti_included(const tutti_set* set, bool* is_member);

/// `*world_ranks` has an entry for each member, and is valid until the handle is destroyed.
tutti_status tutti_members(const tutti_set* set, const int** world_ranks);

tutti_status tutti_rank_of(const tutti_set* set, int world_rank, int* rank);
tutti_status tutti_host_count(const tutti_set* set, int* count);
tutti_status tutti_host_index(const tutti_set* set, int* index);
tutti_status tutti_local_rank(const tutti_set* set, int* rank);
tutti_status tutti_local_size(const tutti_set* set, int* size);
tutti_status tutti_lanes(const tutti_set* set, int* lanes);

/// A field that is zero is inherited from the parent set.
typedef struct tutti_set_options {
    int lanes;
    tutti_switch hierarchical;
    tutti_switch reproducible;
    tutti_switch rounds_on_each_host;
    tutti_switch high_priority;
} tutti_set_options;

/// The members keep their order, however `ranks` lists them. Only they need to call.
tutti_status tutti_subset(const tutti_set* set, const int* ranks, size_t count, const tutti_set_options* options,
                          tutti_set** subset);

/// Rank i of the new set is `ranks[i]`.
tutti_status tutti_ordered_subset(const tutti_set* set, const int* ranks, size_t count,
                                  const tutti_set_options* options, tutti_set** subset);

tutti_status tutti_duplicate(const tutti_set* set, const tutti_set_options* options, tutti_set** duplicate);
tutti_status tutti_host_set(const tutti_set* set, tutti_set** host);
tutti_status tutti_cross_host_set(const tutti_set* set, tutti_set** across);

/// A collective. Each member gets the set of those with its `color`, in the order of their keys, and then of their
/// ranks.
tutti_status tutti_split(const tutti_set* set, int color, int key, tutti_set** part, const tutti_options* options,
                         tutti_future** future);

// ---- Failure and recovery.

/// Fails the set on all members, with `TUTTI_ERROR_ABORTED` and `reason`, which may be null.
tutti_status tutti_abort(const tutti_set* set, const char* reason);

/// Says whether this process has heard that the set has failed.
tutti_status tutti_failed(const tutti_set* set, bool* has_failed);

/// Returns the set's error, or `TUTTI_OK` if this process has heard of none. The error then counts as seen.
tutti_status tutti_check(const tutti_set* set);

/// Finishes, without an error, once the set has failed. It has no deadline, and refuses a `timeout_ms` other than 0
/// or `TUTTI_FOREVER`. To wait for a while, use `tutti_wait_for`.
tutti_status tutti_when_failed(const tutti_set* set, const tutti_options* options, tutti_future** future);

tutti_status tutti_shrink(const tutti_set* set, tutti_set** survivors, const tutti_options* options,
                          tutti_future** future);
tutti_status tutti_admit(const tutti_set* set, int at_least, tutti_set** grown, const tutti_options* options,
                         tutti_future** future);
tutti_status tutti_newcomers(const tutti_set* set, int* count);

// ---- Collectives. `count` is in elements. Where a buffer has a part for each member, it is the size of one part. A
// buffer that only the root needs may be null elsewhere. To work in place, pass the same buffer, or this rank's part.

tutti_status tutti_barrier(const tutti_set* set, const tutti_options* options, tutti_future** future);
tutti_status tutti_broadcast(const tutti_set* set, void* data, size_t count, tutti_type type, int root,
                             const tutti_options* options, tutti_future** future);
tutti_status tutti_allgather(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type,
                             const tutti_options* options, tutti_future** future);
tutti_status tutti_gather(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type, int root,
                          const tutti_options* options, tutti_future** future);
tutti_status tutti_scatter(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type, int root,
                           const tutti_options* options, tutti_future** future);
tutti_status tutti_alltoall(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type,
                            const tutti_options* options, tutti_future** future);

tutti_status tutti_allreduce(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type,
                             tutti_op op, const tutti_options* options, tutti_future** future);

/// An allreduce in place that crosses hosts in 8 or 4 `bits` an element, and so loses precision. `op` is `TUTTI_SUM` or
/// `TUTTI_AVERAGE`. `residual` is null, or has `count` elements for error feedback, which are zeros at first.
tutti_status tutti_allreduce_quantized(const tutti_set* set, float* data, float* residual, size_t count, int bits,
                                       tutti_op op, const tutti_options* options, tutti_future** future);

tutti_status tutti_reduce(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type, tutti_op op,
                          int root, const tutti_options* options, tutti_future** future);
tutti_status tutti_reduce_scatter(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type,
                                  tutti_op op, const tutti_options* options, tutti_future** future);
tutti_status tutti_scan(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type, tutti_op op,
                        const tutti_options* options, tutti_future** future);

/// Rank 0 gets the op's identity. With `TUTTI_COMBINE`, its `out` stays as it is.
tutti_status tutti_exclusive_scan(const tutti_set* set, const void* in, void* out, size_t count, tutti_type type,
                                  tutti_op op, const tutti_options* options, tutti_future** future);

/// Whether every member, or some member, passed true.
tutti_status tutti_all(const tutti_set* set, bool vote, bool* result, const tutti_options* options,
                       tutti_future** future);
tutti_status tutti_any(const tutti_set* set, bool vote, bool* result, const tutti_options* options,
                       tutti_future** future);

// ---- Parts of unequal size, which lie one after another. `counts[r]` is the size of rank r's part.

tutti_status tutti_allgather_ragged(const tutti_set* set, const void* in, void* out, const size_t* counts,
                                    tutti_type type, const tutti_options* options, tutti_future** future);
tutti_status tutti_reduce_scatter_ragged(const tutti_set* set, const void* in, void* out, const size_t* counts,
                                         tutti_type type, tutti_op op, const tutti_options* options,
                                         tutti_future** future);

/// `count` is the size of this member's part. Only the root needs `counts`.
tutti_status tutti_gather_ragged(const tutti_set* set, const void* in, size_t count, void* out, const size_t* counts,
                                 tutti_type type, int root, const tutti_options* options, tutti_future** future);
tutti_status tutti_scatter_ragged(const tutti_set* set, const void* in, const size_t* counts, void* out, size_t count,
                                  tutti_type type, int root, const tutti_options* options, tutti_future** future);

/// This member sends `splits[r]` elements to rank r, and gets `counts[r]` from it.
tutti_status tutti_alltoall_ragged(const tutti_set* set, const void* in, const size_t* splits, void* out,
                                   const size_t* counts, tutti_type type, const tutti_options* options,
                                   tutti_future** future);

// ---- The same where the receivers do not know the sizes. tutti allocates the output, which must be destroyed.

tutti_status tutti_allgather_allocating(const tutti_set* set, const void* in, size_t count, tutti_type type,
                                        tutti_ragged** out, const tutti_options* options, tutti_future** future);
tutti_status tutti_alltoall_allocating(const tutti_set* set, const void* in, const size_t* splits, tutti_type type,
                                       tutti_ragged** out, const tutti_options* options, tutti_future** future);
tutti_status tutti_gather_allocating(const tutti_set* set, const void* in, size_t count, tutti_type type, int root,
                                     tutti_ragged** out, const tutti_options* options, tutti_future** future);
tutti_status tutti_scatter_allocating(const tutti_set* set, const void* in, const size_t* counts, tutti_type type,
                                      int root, tutti_ragged** out, const tutti_options* options,
                                      tutti_future** future);

/// Gives the elements in rank order, how many came from each rank, and the length of `*counts`. That is the set's size,
/// but zero for a gather on a member that is not the root. The arrays are valid until `ragged` is destroyed.
tutti_status tutti_ragged_contents(tutti_ragged* ragged, void** values, const size_t** counts, size_t* parts);

/// Frees it, and sets the handle to null. A null handle is ignored.
void tutti_ragged_destroy(tutti_ragged** ragged);

// ---- A separate buffer for each rank. `ins` and `outs` have a pointer for each member, to `count` elements.

tutti_status tutti_allgather_separate(const tutti_set* set, const void* in, void* const* outs, size_t count,
                                      tutti_type type, const tutti_options* options, tutti_future** future);
tutti_status tutti_gather_separate(const tutti_set* set, const void* in, void* const* outs, size_t count,
                                   tutti_type type, int root, const tutti_options* options, tutti_future** future);
tutti_status tutti_scatter_separate(const tutti_set* set, const void* const* ins, void* out, size_t count,
                                    tutti_type type, int root, const tutti_options* options, tutti_future** future);
tutti_status tutti_alltoall_separate(const tutti_set* set, const void* const* ins, void* const* outs, size_t count,
                                     tutti_type type, const tutti_options* options, tutti_future** future);
tutti_status tutti_reduce_scatter_separate(const tutti_set* set, const void* const* ins, void* out, size_t count,
                                           tutti_type type, tutti_op op, const tutti_options* options,
                                           tutti_future** future);

// ---- Groups: one operation on `count` pairs of buffers, of any mix of types. Small buffers travel together.

/// The arguments of the plain operation.
typedef struct tutti_pair {
    const void* in;
    void* out;
    size_t count;
    tutti_type type;
} tutti_pair;

tutti_status tutti_allreduce_grouped(const tutti_set* set, const tutti_pair* pairs, size_t count, tutti_op op,
                                     const tutti_options* options, tutti_future** future);
tutti_status tutti_reduce_scatter_grouped(const tutti_set* set, const tutti_pair* pairs, size_t count, tutti_op op,
                                          const tutti_options* options, tutti_future** future);
tutti_status tutti_allgather_grouped(const tutti_set* set, const tutti_pair* pairs, size_t count,
                                     const tutti_options* options, tutti_future** future);

// ---- Messages.

/// In place of a receive's `from`, takes a message from whichever member sends one.
#define TUTTI_ANY_RANK INT32_MIN

typedef struct tutti_received {
    int from;      ///< The sender's rank in the set.
    size_t count;  ///< The elements at the start of the buffer that hold the message.
} tutti_received;

tutti_status tutti_send(const tutti_set* set, const void* data, size_t count, tutti_type type, int to, int tag,
                        const tutti_options* options, tutti_future** future);

/// The message must have exactly `count` elements.
tutti_status tutti_receive(const tutti_set* set, void* data, size_t count, tutti_type type, int from, int tag,
                           const tutti_options* options, tutti_future** future);

/// The message may have fewer than `capacity` elements.
tutti_status tutti_receive_up_to(const tutti_set* set, void* data, size_t capacity, tutti_type type, int from, int tag,
                                 tutti_received* received, const tutti_options* options, tutti_future** future);

// ---- GPUs.

/// Chooses this rank's GPU, and makes it the calling thread's current device.
tutti_status tutti_select_device(const tutti_set* set, int* device);

/// Makes the `cudaStream_t` wait for `operation`, so that the host need not. `operation` must still be waited for.
tutti_status tutti_hand_over(tutti_future* operation, void* stream, tutti_future** future);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming)

#endif
