/* Every rank greets rank 0, which prints the greetings. */
#include <ferry/ferry.h>
#include <stdio.h>

enum { GREETING = 1 };

static void on_greeting(void* awaited, const ferry_message* message) {
    printf("rank %u says %.*s\n", ferry_endpoint_rank(message->source), (int)message->size,
           (const char*)message->data);
    --*(uint32_t*)awaited;
}

static int is_zero(void* awaited) {
    return *(uint32_t*)awaited == 0;
}

int main(void) {
    ferry_context* context = NULL;
    if (ferry_open(NULL, &context) != FERRY_DONE) return 1; /* Ferry has said why. */
    uint32_t awaited = ferry_rank(context) == 0 ? ferry_size(context) : 0;
    ferry_set_handler(context, GREETING, on_greeting, &awaited);

    /* A send that brings a request is queued until the connection is made. */
    ferry_endpoint* first = NULL;
    ferry_request request = {0};
    if (ferry_get_endpoint(context, NULL, 0, &first) != FERRY_DONE) return 1;
    if (ferry_send(first, GREETING, NULL, 0, "hello", 5, &request) < 0) return 1;

    ferry_wait(context, is_zero, &awaited, -1);
    return ferry_close(context) != FERRY_DONE; /* Waits until the greeting has been delivered. */
}
