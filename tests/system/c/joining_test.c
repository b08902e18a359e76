// Jobs whose ranks are threads of this process.
#include "cases.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct {
    pthread_mutex_t mutex;
    int count;
    struct {
        char key[128];
        char value[1024];
        size_t size;
    } entries[16];
} table = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static int set_in_table(const char* key, const void* value, size_t bytes, void* context) {
    pthread_mutex_lock(&table.mutex);
    const int index = table.count++;
    CHECK(context == &table && index < 16 && bytes <= sizeof table.entries->value);
    snprintf(table.entries[index].key, sizeof table.entries->key, "%s", key);
    memcpy(table.entries[index].value, value, bytes);
    table.entries[index].size = bytes;
    pthread_mutex_unlock(&table.mutex);
    return TUTTI_OK;
}

static int get_from_table(const char* key, int64_t wait_ms, void* value, size_t capacity, size_t* bytes,
                          void* context) {
    CHECK(context == &table);
    for (int status = TUTTI_ERROR_TIMEOUT;; --wait_ms) {
        pthread_mutex_lock(&table.mutex);
        for (int index = 0; index < table.count; ++index) {
            if (strcmp(table.entries[index].key, key) != 0) continue;
            *bytes = table.entries[index].size;
            if (*bytes <= capacity) memcpy(value, table.entries[index].value, *bytes);
            status = TUTTI_OK;
        }
        pthread_mutex_unlock(&table.mutex);
        if (status == TUTTI_OK || wait_ms <= 0) return status;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

static const tutti_store table_store = {set_in_table, get_from_table, &table};

static void* be_a_rank(void* argument) {
    const tutti_config* const config = argument;
    tutti_runtime* own = NULL;
    tutti_set* all = NULL;
    int sum = -1;
    int lanes = 0;
    OK(tutti_join(config, &own));
    OK(tutti_world(own, &all));
    OK(tutti_rank(all, &sum));
    OK(tutti_lanes(all, &lanes));
    CHECK(sum == config->rank && lanes == 2);
    OK(tutti_allreduce(all, &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL));
    CHECK(sum == 3);
    tutti_set_destroy(&all);
    OK(tutti_leave(&own));
    return NULL;
}

static void run_three_ranks(tutti_config config) {
    tutti_config configs[3];
    pthread_t threads[3];
    config.size = 3;
    config.lanes = 2;
    config.interface = "lo";
    for (config.rank = 0; config.rank < 3; ++config.rank) {
        configs[config.rank] = config;
        CHECK(pthread_create(&threads[config.rank], NULL, be_a_rank, &configs[config.rank]) == 0);
    }
    for (int index = 0; index < 3; ++index) pthread_join(threads[index], NULL);
}

static void ranks_find_each_other_through_a_store(void) { run_three_ranks((tutti_config){.store = &table_store}); }

static void ranks_find_each_other_at_an_address(void) {
    char address[32];  // of this process's own, on loopback
    snprintf(address, sizeof address, "127.77.%d.%d:29611", (int)(getpid() / 250 % 250), (int)(getpid() % 250 + 1));
    run_three_ranks((tutti_config){.coordinator = address, .key = "a secret that only this test knows"});
}

static int refuse_to_set(const char* key, const void* value, size_t bytes, void* context) {
    return key != NULL && value != NULL && bytes > 0 && context == NULL ? 42 : 1;
}

static void a_store_that_fails_or_never_answers_is_an_error(void) {
    tutti_store store = {refuse_to_set, get_from_table, NULL};
    tutti_config config = {.size = 2, .store = &store, .startup_timeout_ms = 100, .interface = "lo"};
    CHECK(tutti_join(&config, &runtime) != TUTTI_OK && has_said("`set` returned 42"));

    table.count = 0;
    store = table_store;
    config.rank = 1;
    FAILS(tutti_join(&config, &runtime), TUTTI_ERROR_TIMEOUT, "store");

    store.get = NULL;
    REFUSED(tutti_join(&config, &runtime), "`store->get`");
    CHECK(runtime == NULL);
}

static void a_bad_setting_is_an_error_that_names_it(void) {
    REFUSED(tutti_join(&(tutti_config){.store = &table_store}, &runtime), "size");
    REFUSED(tutti_join(&(tutti_config){.rank = 2, .size = 2, .store = &table_store}, &runtime), "rank");
    REFUSED(tutti_join(&(tutti_config){.timeout_ms = -1}, &runtime), "timeout");
    REFUSED(tutti_join(&(tutti_config){.algorithm = "guess"}, &runtime), "guess");
    REFUSED(tutti_join(&(tutti_config){.flight_recorder = -2}, &runtime), "flight_recorder");
    REFUSED(tutti_join(&(tutti_config){.gpu = 3}, &runtime), "3 for `gpu`");
    REFUSED(tutti_join(&(tutti_config){.encrypt = 3}, &runtime), "3 for `encrypt`");
    REFUSED(tutti_join(&(tutti_config){.log_level = 6}, &runtime), "6 for `log_level`");
}

static void count_departures(tutti_log_level level, int from, const char* message, void* count) {
    if (level == TUTTI_LOG_INFO && from <= 0 && strstr(message, "has left the job") != NULL) ++*(int*)count;
}

static void the_log_goes_to_the_sink_at_the_chosen_level(void) {
    int departures = 0;
    OK(tutti_set_log_sink(count_departures, &departures));
    join_with(&(tutti_config){.flight_recorder = -1, .log_level = TUTTI_LOG_INFO});
    OK(tutti_leave(&runtime));
    OK(tutti_set_log_sink(NULL, NULL));
    CHECK(departures == 1);
}

static void the_library_tells_its_version(void) { CHECK(strcmp(tutti_version(), PROJECT_VERSION) == 0); }

void test_joining(void) {
    RUN_ALONE(ranks_find_each_other_through_a_store);
    RUN_ALONE(ranks_find_each_other_at_an_address);
    RUN_ALONE(a_store_that_fails_or_never_answers_is_an_error);
    RUN_ALONE(a_bad_setting_is_an_error_that_names_it);
    RUN_ALONE(the_log_goes_to_the_sink_at_the_chosen_level);
    RUN_ALONE(the_library_tells_its_version);
}
