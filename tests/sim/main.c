/* The simulator's command line. */
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/clock.h"
#include "sim/sim.h"

#define USAGE                                                                                                          \
    "usage: orch-sim [--from SEED] [--seeds COUNT | --for DURATION] [--story NAME] [--bound BLOCKS] [--verbose]\n"     \
    "Runs COUNT seeds (1000), or as many as there is time for, starting at SEED (a random one).\n"                     \
    "The seed picks the story, unless one is named: chaos, batch, volumes, services, stream, contention or sizes.\n"   \
    "A turn of the loop may run BLOCKS basic blocks.\n"

typedef struct {
    const char *name;
    void (*run)(uint64_t seed);
} Story;

static const Story stories[] = {{"chaos", run_chaos},    {"services", run_services},     {"stream", run_stream},
                                {"batch", run_batch},    {"contention", run_contention}, {"sizes", run_sizes},
                                {"volumes", run_volumes}};

static const Story *story_of(uint64_t seed)
{
    return &stories[seed % 20 == 0 ? 2 : seed % 4 == 3 ? 1 : seed % 4 == 1 ? 3 : seed % 8 == 2 ? 6 : 0];
}

static bool verbose;
static char replay_hint[160];

void sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n%s", replay_hint);
    fflush(stdout);
    _exit(1);
}

void sim_trace(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (verbose) {
        vprintf(format, arguments);
        putchar('\n');
    }
    va_end(arguments);
}

static void crashed(int number)
{
    signal(number, SIG_DFL);
    if (write(STDOUT_FILENO, replay_hint, strlen(replay_hint)) >= 0)
        raise(number);
}

typedef struct {
    int64_t from, seeds, time_ns, bound;
    const Story *story; /* NULL for the seed's */
} Options;

static Error *read_options(int argc, char **argv, Options *options)
{
    static const struct option known[] = {
        {"from", required_argument, NULL, 'f'},
        {"seeds", required_argument, NULL, 'n'},
        {"for", required_argument, NULL, 't'},
        {"story", required_argument, NULL, 'c'},
        {"verbose", no_argument, NULL, 'v'},
        {"bound", required_argument, NULL, 'b'},
        {0},
    };
    for (int letter; (letter = getopt_long_only(argc, argv, "", known, NULL)) != -1;) {
        if (letter == '?')
            return error_new(ERROR_INVALID, "the options are wrong");
        if (letter == 'f' || letter == 'n')
            TRY(int_parse(optarg, letter == 'f' ? &options->from : &options->seeds));
        if (letter == 'b')
            TRY(int_parse(optarg, &options->bound));
        if (letter == 't')
            TRY(duration_parse(optarg, &options->time_ns));
        for (size_t at = 0; letter == 'c' && at < COUNT_OF(stories); at++)
            options->story = text_equal(stories[at].name, optarg) ? &stories[at] : options->story;
        if (letter == 'c' && !options->story)
            return error_new(ERROR_INVALID, "there is no story \"%s\"", optarg);
        verbose = verbose || letter == 'v';
    }
    return optind < argc ? error_new(ERROR_INVALID, "\"%s\" is not an option", argv[optind]) : NULL;
}

int main(int argc, char **argv)
{
    Random random = random_seeded();
    Options options = {.from = random_below(&random, INT32_MAX), .seeds = 1000, .bound = TURN_BLOCKS};
    AUTO_ERROR Error *error = read_options(argc, argv, &options);
    if (error) {
        fprintf(stderr, "orch-sim: %s\n" USAGE, error->message);
        return 2;
    }
    work_set_bound(options.bound);
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGABRT, crashed);
    signal(SIGSEGV, crashed);
    int64_t began_ns = clock_monotonic_ns(), passed = 0;
    for (; options.time_ns ? clock_monotonic_ns() - began_ns < options.time_ns : passed < options.seeds; passed++) {
        uint64_t seed = (uint64_t)(options.from + passed);
        const Story *story = options.story ? options.story : story_of(seed);
        snprintf(replay_hint, sizeof replay_hint,
                 "Failed after %" PRId64 " seeds passed. To replay: ./dev sim --from %" PRIu64
                 " --seeds 1 --verbose --story %s\n",
                 passed, seed, story->name);
        story->run(seed);
    }
    printf("%" PRId64 " seeds passed, from %" PRId64 "; the longest turn ran %" PRId64 " basic blocks\n", passed,
           options.from, work_longest_turn());
    return 0;
}
