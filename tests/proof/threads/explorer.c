/* Stands in for ThreadSanitizer's library, and runs acl_py's threads one at a time, in an order that it chooses.
 *
 * Code compiled with -fsanitize=thread calls this file for each atomic operation, and before each the turn may pass.
 * A thread normally keeps the turn until it sleeps, and then hands it to the next. The schedules tried are all those
 * that depart from this at most `most_departures` times. No sleep times out, so a lost wake-up is a deadlock. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>

enum { MOST_THREADS = 8, MOST_STEPS = 1 << 16, MOST_LOOKS = 16 };

typedef struct {
    sem_t turn;
    const void *sleeps_on;
    const void *looks[MOST_LOOKS]; /* what it has loaded since anything changed */
    int look_count;
} thread;

static thread threads[MOST_THREADS];
static __thread thread *self;
static int thread_count, is_enlisting, is_settling;
static struct { int options, chosen; } steps[MOST_STEPS];
static int step, fixed_steps;
static long milliseconds;

static void fail(const char *why)
{
    fprintf(stderr, "%s, after departures at steps", why);
    for (int i = 0; i < step; i++)
        if (steps[i].chosen)
            fprintf(stderr, " %d", i);
    _Exit(1);
}

static int choose(int options)
{
    if (options == 1 || is_settling)
        return 0;
    if (step == MOST_STEPS)
        fail("livelock");
    if (step >= fixed_steps)
        steps[step].options = options, steps[step].chosen = 0;
    else if (steps[step].options != options)
        fail("the run did not repeat itself");
    return steps[step++].chosen;
}

static void await_turn(void)
{
    while (sem_wait(&self->turn)) continue;
}

static void pass_turn(void)
{
    thread *awake[MOST_THREADS];
    int count = 0;
    for (int i = 0; i < thread_count; i++) {
        thread *const candidate = threads + (self - threads + i) % thread_count;
        if (!candidate->sleeps_on)
            awake[count++] = candidate;
    }
    if (!count && !is_settling)
        fail("deadlock");
    thread *const next = count ? awake[choose(count)] : threads;
    if (next != self) {
        sem_post(&next->turn);
        await_turn();
    }
}

/* Looking again at what nobody has changed is spinning, and gives no new order. */
static void before_load(const void *address)
{
    if (!self)
        return;
    for (int i = 0; i < self->look_count; i++)
        if (self->looks[i] == address)
            return;
    pass_turn();
    if (self->look_count < MOST_LOOKS)
        self->looks[self->look_count++] = address;
}

static void before_change(void)
{
    if (!self)
        return;
    pass_turn();
    for (int i = 0; i < thread_count; i++) threads[i].look_count = 0;
}

#define DEFINE_ATOMICS(bits, type)                                                                           \
    type __tsan_atomic##bits##_load(type *at) { return before_load(at), __atomic_load_n(at, __ATOMIC_SEQ_CST); } \
    void __tsan_atomic##bits##_store(type *at, type x) { before_change(), __atomic_store_n(at, x, __ATOMIC_SEQ_CST); } \
    type __tsan_atomic##bits##_exchange(type *at, type x)                                                    \
    {                                                                                                        \
        return before_change(), __atomic_exchange_n(at, x, __ATOMIC_SEQ_CST);                                \
    }                                                                                                        \
    type __tsan_atomic##bits##_fetch_add(type *at, type x) { return before_change(), __sync_fetch_and_add(at, x); } \
    int __tsan_atomic##bits##_compare_exchange_strong(type *at, type *old, type x)                           \
    {                                                                                                        \
        return before_change(), __atomic_compare_exchange_n(at, old, x, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
    }
DEFINE_ATOMICS(32, int32_t) DEFINE_ATOMICS(64, int64_t)

/* Plain accesses are ThreadSanitizer's business. */
#define IGNORE(name) void __tsan_##name(void) {}
#define IGNORE_SIZES(name) IGNORE(name##1) IGNORE(name##2) IGNORE(name##4) IGNORE(name##8) IGNORE(name##16) IGNORE(name##_range)
IGNORE(init) IGNORE(func_entry) IGNORE(func_exit) IGNORE_SIZES(read) IGNORE_SIZES(write)

static void enlist(const void *word)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    self = threads + thread_count;
    self->sleeps_on = word;
    sem_init(&self->turn, 0, 0);
    __atomic_fetch_add(&thread_count, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&lock);
}

static void nap(void) { nanosleep(&(struct timespec){0, 100000}, NULL); }

static void sleep_on(const int32_t *word, int32_t value)
{
    if (self) {
        pass_turn();
        self->sleeps_on = *word == value ? word : NULL;
        pass_turn();
    } else if (__atomic_load_n(&is_enlisting, __ATOMIC_SEQ_CST) && *word == value) {
        enlist(word);
        await_turn();
    } else {
        nap();
    }
}

static void wake_all(const int32_t *word)
{
    before_change();
    for (int i = 0; self && i < thread_count; i++)
        if (threads[i].sleeps_on == word)
            threads[i].sleeps_on = NULL;
}

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number != SYS_futex)
        return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
    (int)b == FUTEX_WAIT_PRIVATE ? sleep_on((int32_t *)a, c) : wake_all((int32_t *)a);
    return 0;
}

/* Each look at the clock ends any spinning that is meant to last a moment, and no wait. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (!self)
        return syscall(SYS_clock_gettime, clock, (long)time, 0, 0, 0, 0);
    *time = (struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000};
    milliseconds++;
    return 0;
}

/* Takes over the calling thread, and a team that has that many threads and is going to sleep. */
void explorer_start(int others)
{
    enlist(NULL);
    __atomic_store_n(&is_enlisting, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&thread_count, __ATOMIC_SEQ_CST) <= others) nap();
}

/* Ends a run: lets the team go to sleep again. Returns whether there is another schedule to try. */
int explorer_next(int most_departures)
{
    is_settling = 1, self->sleeps_on = self;
    pass_turn();
    is_settling = 0, self->sleeps_on = NULL, milliseconds = 0;
    for (int i = 0; i < thread_count; i++) threads[i].look_count = 0;

    int departures = 0, last = step - 1;
    for (int i = 0; i < step; i++) departures += steps[i].chosen > 0;
    for (; last >= 0; last--) {
        departures -= steps[last].chosen > 0;
        if (departures < most_departures && ++steps[last].chosen < steps[last].options)
            break;
    }
    step = 0, fixed_steps = last + 1;
    return last >= 0;
}
