/* How long it takes to read a job file of 1 MB, and how that grows with its size. */
#include <stdio.h>

#include "base/os/clock.h"
#include "lang/jobspec/jobspec.h"

enum {
    ROUNDS = 21
};

static const char group_text[] = "  group \"web-%zu\" {\n"
                                 "    count = var.count\n"
                                 "    constraint {\n"
                                 "      attribute = \"${attr.kernel.name}\"\n"
                                 "      value     = \"linux\"\n"
                                 "    }\n"
                                 "    network {\n"
                                 "      port \"http\" { to = 8080 }\n"
                                 "    }\n"
                                 "    restart {\n"
                                 "      attempts = 2\n"
                                 "      interval = \"30m\"\n"
                                 "    }\n"
                                 "    # The application itself.\n"
                                 "    task \"app\" {\n"
                                 "      driver = \"docker\"\n"
                                 "      config {\n"
                                 "        image = \"registry.example/app:${local.version}\"\n"
                                 "        ports = [\"http\"]\n"
                                 "        args  = [for zone in var.zones : format(\"--zone=%%s\", upper(zone))]\n"
                                 "      }\n"
                                 "      env {\n"
                                 "        PORT     = \"${NOMAD_PORT_http}\"\n"
                                 "        SETTINGS = <<-EOT\n"
                                 "          workers = ${var.count * 4}\n"
                                 "          debug   = %%{ if var.count > 1 }no%%{ else }yes%%{ endif }\n"
                                 "        EOT\n"
                                 "      }\n"
                                 "      resources {\n"
                                 "        cpu    = 500\n"
                                 "        memory = 256\n"
                                 "      }\n"
                                 "    }\n"
                                 "  }\n";

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static double median_ms(const Buf *text, const JobLimits *limits)
{
    int64_t times_ns[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        Jobspec jobspec = {0};
        Error *error =
            jobspec_read(&(JobspecInput){.file = {"bench.hcl", text->data, text->size}, .limits = limits}, &jobspec);
        if (error) {
            fprintf(stderr, "%s\n", error->message);
            exit(1);
        }
        jobspec_free(&jobspec);
        times_ns[round] = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    }
    qsort(times_ns, ROUNDS, sizeof *times_ns, compare_times);
    int64_t median_ns = times_ns[ROUNDS / 2];
    return (double)median_ns / 1e6;
}

int main(void)
{
    printf("Reading a job file (processor time, median of %d)\n", ROUNDS);
    for (size_t kilobytes = 250; kilobytes <= 1000; kilobytes *= 2) {
        AUTO_BUF Buf text = {0};
        buf_add_text(
            &text,
            "variables {\n  count = 2\n  zones = [\"a\", \"b\"]\n}\nlocals {\n  version = \"1.2\"\n}\njob \"big\" {\n");
        size_t groups = 0;
        while (text.size < kilobytes * 1000)
            buf_printf(&text, group_text, groups++);
        buf_add_text(&text, "}\n");
        printf("  %4zu kB, %4zu groups: %6.1f ms, and %6.1f ms with validation\n", kilobytes, groups,
               median_ms(&text, NULL), median_ms(&text, &job_default_limits));
    }
    return 0;
}
